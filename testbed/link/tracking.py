"""Following each radio from one shot to the next, and noticing when one has got away."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from testbed.core.units import Array
from testbed.link.carriers import Carriers
from testbed.link.kalman import FREQUENCY, Belief, Reading
from testbed.link.shots import Fired, Shots
from testbed.modem.combs import Combs
from testbed.modem.preamble import PREAMBLE_SAMPLES
from testbed.modem.sounding import Estimates
from testbed.net import messages as m

_NUDGE_SAMPLES = 0.5
_PREAMBLE_ERROR_HZ = 15.0
_IMPLAUSIBLE = 1e-3
_IMPLAUSIBLE_FOR_ALL = 0.1
"""Shared out among a crowd, in which one device or another has such a run in every round."""
_MOST_SUBCARRIERS = 0.2
"""A sounding cannot tell a greater offset from one that is a turn a symbol further off."""
_SURE_SIGMAS = 5.0
_LOOPS_KEPT = 64


@dataclass(frozen=True)
class Sounding:
    estimates: Estimates
    ticks: Array
    """The middle of each device's slot."""
    reach: Array
    """The amplitude at which each device arrives, pre-equalised, at full power."""


class Tracker:
    def __init__(self, shots: Shots) -> None:
        self._shots = shots
        self._link = link = shots.link
        self._radio_of = np.array(link.radio_of)
        self._follows = "frequency" in link.modem.corrections
        carrier_hz = link.states[m.SERVER_RADIO].settings.carrier_hz
        self.carriers = Carriers(len(link.alignments), carrier_hz, link.declares_free)
        self.loops_s: deque[float] = deque(maxlen=_LOOPS_KEPT)
        """The latest, from a shot to one that depends on it."""
        self.nudges: list[tuple[int, int, float]] = []
        """Radio, tick and delay: held back while a sounding's equalisers hold that delay."""
        self.silence_odds: Array = np.ones(len(link.radio_of))
        """How likely each device's present run of silent soundings is to be only fading."""

    def state(self) -> dict[str, Any]:
        return {
            "nudges": self.nudges,
            "silence_odds": self.silence_odds.tolist(),
            "carriers": self.carriers.state(),
            "loops_s": list(self.loops_s),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """A checkpoint without carriers has its frequencies in the alignments."""
        self.nudges = [(radio, tick, delay) for radio, tick, delay, *_ in state["nudges"]]
        self.silence_odds = np.array(state["silence_odds"])
        self.loops_s = deque(state.get("loops_s", self.loops_s), _LOOPS_KEPT)
        if "carriers" in state:
            self.carriers.restore(state["carriers"])
        else:
            self.carriers.forget_time()

    @property
    def steers(self) -> bool:
        """Whether check pilots correct the phases that a sounding found."""
        return self._follows and "channel" in self._link.modem.corrections

    @property
    def free(self) -> bool:
        """Whether any radio's frequency has to be followed, whatever the bench declares."""
        return self._follows and not self.carriers.locked[self._link.present_radios].all()

    @property
    def likely_loops_s(self) -> Array:
        """The latest ones, but none shorter than the lead is now."""
        return np.maximum(self.loops_s or [0.0], self._shots.lead_s)

    @property
    def offsets_hz(self) -> Array:
        """Of each device's carrier from the server's, before any correction; NaN if left out."""
        link = self._link
        taken_out = link.sample_rate_hz * np.array([x.turns_per_sample for x in link.alignments])
        offsets = taken_out + self.carriers.latest.mean[:, FREQUENCY] / math.tau
        offsets[list(link.absent)] = np.nan
        return offsets[self._radio_of]

    # Before a shot.

    def bursts(
        self, parts: Sequence[m.Part], symbols: int, combs: Combs | None = None
    ) -> Callable[[int], list[m.Burst]]:
        """Aligned for the middle of a shot of so many symbols, once its tick is known."""
        place = self._shots.aligned_bursts(parts, combs)

        def bursts_at(tick: int) -> list[m.Burst]:
            self.steer(tick + symbols * self._link.ofdm.symbol_samples // 2)
            return place(tick)

        return bursts_at

    def steer(self, tick: int) -> None:
        if not self._follows:
            return
        link = self._link
        phases, frequencies = self.carriers.steer(tick / link.sample_rate_hz)
        for radio in np.flatnonzero((phases != 0) | (frequencies != 0)).tolist():
            turns = float(frequencies[radio]) / math.tau / link.sample_rate_hz
            link.adjust(radio, tick, turns=turns, phase_turns=float(phases[radio]) / math.tau)

    def follow_delays(self) -> None:
        for radio, tick, delay in self.nudges:
            self._link.adjust(radio, tick, delay_samples=delay)
        self.nudges = []

    def expected(self, tick: float) -> Belief:
        return self.carriers.expected(tick / self._link.sample_rate_hz)

    # After a shot.

    def note_preamble(self, radio: int, tick: int, turns_per_sample: float) -> None:
        """It was sent without any correction."""
        link = self._link
        left = (
            math.tau
            * link.sample_rate_hz
            * (turns_per_sample - link.alignments[radio].turns_per_sample)
        )
        noise, nothing = np.array([math.tau * _PREAMBLE_ERROR_HZ]) ** 2, np.zeros(1)
        reading = Reading(
            np.array([left]), noise, PREAMBLE_SAMPLES / link.sample_rate_hz, nothing, nothing
        )
        self.carriers.read(np.array([radio]), np.array([tick / link.sample_rate_hz]), reading, True)
        self.steer(tick)

    def note_sounding(self, sounding: Sounding, symbols: int, lost: Sequence[int] = ()) -> None:
        """Each radio is read by its best-heard device."""
        link, estimates = self._link, sounding.estimates
        snrs = estimates.gains**2 / estimates.error_powers
        best = np.array([max(radio.devices, key=snrs.__getitem__) for radio in link.wiring.radios])
        best = best[(snrs[best] > 0) & ~np.isin(self._radio_of[best], lost)]
        radios, delays = self._radio_of[best], estimates.delays_samples[best]
        late = (np.abs(delays) > _NUDGE_SAMPLES) & ("timing" in link.modem.corrections)
        ticks = sounding.ticks[best].astype(int)
        self.nudges = list(zip(*(x[late].tolist() for x in (radios, ticks, delays)), strict=True))

        per_turn = math.tau * link.sample_rate_hz
        turns, unsure = estimates.turns_per_sample[best], estimates.turns_errors[best]
        span_s = symbols * link.symbol_s
        frequency = per_turn * turns, (per_turn * unsure) ** 2
        reading = Reading(*frequency, span_s, np.zeros(len(best)), 1 / (2 * snrs[best]))
        self.carriers.read(radios, ticks / link.sample_rate_hz, reading, afresh=True)

    def note_checks(self, fired: Fired, frame: m.DataFrame, devices: Array, snrs: Array) -> None:
        """``snrs`` are those of each sender's check at one end, and 0 where it failed."""
        link, checks = self._link, fired.heard.checks
        if not self.steers:
            return
        radios, index = np.unique(self._radio_of[devices[snrs > 0]], return_inverse=True)
        ends = np.zeros((len(radios), 2), complex)
        np.add.at(ends, index, (np.exp(1j * np.angle(checks)) * snrs).T[snrs > 0])
        head, tail = np.angle(ends).T
        noise = 1 / (2 * np.bincount(index, snrs[snrs > 0]))
        reading = Reading.of_ends(
            head, tail, noise, (frame.symbols + frame.check_symbols) * link.symbol_s
        )
        middle_s = (
            fired.tick / link.sample_rate_hz
            + (frame.symbols / 2 + frame.check_symbols) * link.symbol_s
        )
        self.carriers.read(radios, np.full(len(radios), middle_s), reading)

    def lost_radios(self, estimates: Estimates, odds: Array | None, excused: set[int]) -> list[int]:
        """Radios that slipped far, or whose silence is too unlikely to be a run of deep fades.

        ``odds`` is each device's chance of such a fade; ``None`` if all must be heard.
        """
        link = self._link
        heard = estimates.heard > 0
        missing = ~heard
        if odds is not None:
            fresh = heard | np.isin(link.radio_of, [*excused, *link.absent])
            self.silence_odds = np.where(fresh, 1.0, self.silence_odds * odds)
            missing = self.silence_odds < min(_IMPLAUSIBLE, _IMPLAUSIBLE_FOR_ALL / len(heard))
        far = np.abs(estimates.delays_samples) > link.echoes.slip_samples
        far &= heard & ("timing" in link.modem.corrections)
        offsets = np.abs(estimates.turns_per_sample) - _SURE_SIGMAS * estimates.turns_errors
        far |= heard & self._follows & (offsets * link.ofdm.fft_size > _MOST_SUBCARRIERS)
        lost = []
        for index in link.present_radios:
            devices = link.wiring.radios[index].devices
            vouched_for = odds is not None and heard[devices].any()
            if far[devices].any() or (missing[devices].any() and not vouched_for):
                lost.append(index)
        return lost
