"""Learning the channel from pilots: average gains at the start, and responses in each round."""

import math
from typing import Any

import numpy as np

from testbed.control import messages as m
from testbed.core.radio import OverlayLevels, Purpose
from testbed.core.units import Array, amplitude
from testbed.modem.equalizer import LEAST_FLOOR, reach_at
from testbed.modem.sounding import HEARD_SNR, Estimates
from testbed.schemes.fading_law import exceedance
from testbed.uplink import gains
from testbed.uplink.ranging import Ranger
from testbed.uplink.shots import LATE_REMEDY, Attempts, Shots
from testbed.uplink.tracking import Sounding, Tracker, tracks_frequency

_SURVEY_SYMBOLS = 16
_FADE_MARGIN = amplitude(10)
_NULL_ODDS = 0.3
"""Behind an array, a device may stand in a null for good. Six silences have it ranged again."""


class Sounder:
    def __init__(self, shots: Shots, rician_k: float) -> None:
        self._shots = shots
        self._rician_k = rician_k
        self._array = shots.job.experiment.array
        self.ranger = Ranger(shots)
        self.tracker = Tracker(shots)
        devices = len(shots.radio_of)
        self.mean_reach = np.zeros(devices)
        """Each device's amplitude on one antenna, at full power and without fading."""
        self.mean_gains = np.zeros(devices)
        """The same without pre-equalisation, which costs power under multipath."""
        self.floors: Array = np.full(devices, LEAST_FLOOR)
        """Of the equalisers at full power: 1 / SNR, which weighs a null's error against noise."""
        self.noise_power = 0.0
        self.pilot_level = 0.0
        """The amplitude at which pilots should arrive."""
        self._amplitudes: Array = np.ones(devices)
        self._faded: tuple[int, Array] = (0, np.zeros(devices, bool))
        """The latest round, and who has been silent in it."""

    def survey(self) -> None:
        """Range every radio, measure the average gains and the noise, and set the pilots' power."""
        shots = self._shots
        ranges = [self.ranger.range(radio) for radio in range(len(shots.wiring.radios))]
        if shots.wiring.channel == "overlay":
            weakest = min(one.link_gain for one in ranges)
            noise_power = float(np.median([one.noise_power for one in ranges]))
            # Silence below one step reads as no noise at all, but a signal is rounded.
            step = shots.states[m.SERVER_RADIO].capabilities.converter_step
            noise_power = max(noise_power, step**2 / 6)
            links = dict(enumerate(one.link_gain for one in ranges)) | {m.SERVER_RADIO: weakest}
            levels = {k: OverlayLevels(gain, weakest, noise_power) for k, gain in links.items()}
            shots.instruct(m.Level(levels))
        for _ in range(2):  # At full power, and again at the power that the first one suggests.
            estimates = self._measure("survey", 0, _SURVEY_SYMBOLS, bool(self._array)).estimates
            # One that stands in an array's null now need not stay there.
            least = self._audible(estimates) if self._array else 0.0
            self.noise_power = estimates.noise_power
            self.mean_gains = np.maximum(estimates.gains, least)
            self.floors = np.maximum(self.noise_power / self.mean_gains**2, LEAST_FLOOR)
            self.mean_reach = np.maximum(self._reach(estimates), least)
            wanted = math.sqrt(self.noise_power) * amplitude(shots.modem.pilot_snr_db)
            self.pilot_level = min(wanted, shots.ofdm.full_power / 2)
            self._amplitudes = np.minimum(self.pilot_level / self.mean_gains, 1.0)
        gains.rest(shots, self.mean_gains, self.noise_power)
        self.refine_frequencies()

    def refine_frequencies(self) -> None:
        """On free clocks, take the offsets from the phase slope across two soundings."""
        shots = self._shots
        if tracks_frequency(shots):
            first = self._measure("survey", 0, shots.modem.sounding_symbols)
            self.tracker.nudges = []
            second = self._measure("survey", 0, shots.modem.sounding_symbols)
            self.tracker.take_slopes(first, second)

    def sound(self, round_index: int | None, each_antenna: bool = False) -> Sounding:
        """``None`` is a survey, for which a simulated channel does not fade."""
        purpose: Purpose = "survey" if round_index is None else "sounding"
        symbols = self._shots.modem.sounding_symbols
        return self._measure(purpose, round_index or 0, symbols, each_antenna)

    def state(self) -> dict[str, Any]:
        return {
            "pilot_amplitudes": self._amplitudes.tolist(),
            "ranging_amplitudes": self.ranger.amplitudes,
            "nudges": self.tracker.nudges,
            "silence_odds": self.tracker.silence_odds.tolist(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._amplitudes = np.array(state["pilot_amplitudes"])
        self.ranger.amplitudes = state["ranging_amplitudes"]
        self.tracker.nudges = state["nudges"]
        self.tracker.silence_odds = np.array(state["silence_odds"])

    def _measure(
        self, purpose: Purpose, round_index: int, symbols: int, each_antenna: bool = False
    ) -> Sounding:
        """Sound all devices. Radios that have gone missing are ranged again first."""
        shots = self._shots
        attempts = Attempts(shots, purpose)
        found_again: set[int] = set()
        faded = purpose == "sounding" and not math.isinf(self._rician_k)
        margin = _FADE_MARGIN if faded else 1.0
        if self._array:
            margin *= _FADE_MARGIN * math.sqrt(self._array.antennas)
        while True:
            self.tracker.follow()
            for radio in sorted(shots.slipped - shots.absent):
                self.ranger.range(radio)
            slot_samples = symbols * shots.ofdm.symbol_samples
            amplitudes = np.minimum(self._amplitudes, shots.trims)
            frame = m.SoundingFrame(symbols, amplitudes, each_antenna)
            parts = [m.Part(k, k, float(amplitudes[k])) for k in shots.present_devices]
            level = margin * float(np.max(amplitudes * self.mean_gains)) or None
            bursts = shots.aligned_bursts(parts, slot_samples)
            fired = shots.fire(purpose, round_index, level, frame, bursts)
            estimates = fired.heard.estimates
            if fired.trouble:
                attempts.failed(fired.trouble, LATE_REMEDY)
            elif fired.clipped:
                self._amplitudes = amplitudes / 2
                attempts.failed([f"{fired.clipped[0]} clipped"], "lower the gains, or attenuate")
            elif lost := self._lost_radios(estimates, round_index if faded else None, found_again):
                attempts.failed(
                    [f"{shots.wiring.radios[radio].label} went missing" for radio in lost],
                    "check that radio's stream and clock, and that the link is not too weak",
                )
                for radio in lost:
                    self.ranger.range(radio)
                found_again.update(lost)
            else:
                ticks = fired.tick + slot_samples * (np.arange(len(self._amplitudes)) + 1.5)
                sounding = Sounding(estimates, ticks, self._reach(estimates))
                self.tracker.note(sounding, estimates.gains * amplitudes)
                return sounding

    def _reach(self, estimates: Estimates) -> Array:
        return estimates.heard * reach_at(estimates.responses, self.floors)

    def _lost_radios(
        self, estimates: Estimates, fading_round: int | None, found_again: set[int]
    ) -> list[int]:
        odds = None
        if self._array:
            odds = np.full(len(self._amplitudes), _NULL_ODDS)
        elif fading_round is not None:
            sent = np.minimum(self._amplitudes, self._shots.trims)
            needed = self._audible(estimates) / (sent * self.mean_reach)
            # A fade holds through its round, so a second silence in it is no further evidence.
            known = self._faded[1] & (self._faded[0] == fading_round)
            odds = np.where(known, 1.0, 1 - exceedance(needed, self._rician_k))
            self._faded = fading_round, estimates.heard == 0
        return self.tracker.lost_radios(estimates, odds, found_again)

    def _audible(self, estimates: Estimates) -> float:
        """The least amplitude at which a round's pilots are heard."""
        elements = self._shots.modem.sounding_symbols * self._shots.ofdm.width
        return math.sqrt(HEARD_SNR * estimates.noise_power / elements)
