"""Following each radio from one sounding to the next, and noticing when one has got away."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.core.units import Array
from testbed.modem.sounding import Estimates
from testbed.uplink.shots import Shots

_NUDGE_SAMPLES = 0.5
_NUDGE_HZ = 10.0
"""Smaller offsets are left to the phase slope across shots, which sees far finer."""
_NUDGE_SIGMAS = 4.0
_IMPLAUSIBLE = 1e-3
_IMPLAUSIBLE_FOR_ALL = 0.1
"""Shared out among a crowd, in which one device or another has such a run in every round."""


@dataclass(frozen=True)
class Sounding:
    estimates: Estimates
    ticks: Array
    """The middle of each device's slot."""
    reach: Array
    """The amplitude at which each device arrives, pre-equalised, at full power."""


def tracks_frequency(shots: Shots) -> bool:
    """On a shared clock the offset is zero, which is better than any estimate of it."""
    return shots.job.bench.clock == "free" and "frequency" in shots.modem.corrections


class Tracker:
    def __init__(self, shots: Shots) -> None:
        self._shots = shots
        self.nudges: list[tuple[int, int, float, float]] = []
        """Radio, tick, delay and frequency: held back, since a change moves the radio's phase."""
        self.silence_odds: Array = np.ones(len(shots.radio_of))
        """How likely each device's present run of silent soundings is to be only fading."""

    def note(self, sounding: Sounding, strengths: Array) -> None:
        """Each radio is to move by what its best-heard device showed."""
        shots, estimates = self._shots, sounding.estimates
        least_turns = _NUDGE_HZ / shots.sample_rate_hz
        self.nudges = []
        for index, radio in enumerate(shots.wiring.radios):
            best = max(radio.devices, key=strengths.__getitem__)
            delay, turns = estimates.delays_samples[best], estimates.turns_per_sample[best]
            delay *= abs(delay) > _NUDGE_SAMPLES and "timing" in shots.modem.corrections
            doubt = max(least_turns, _NUDGE_SIGMAS * estimates.turns_errors[best])
            turns *= abs(turns) > doubt and tracks_frequency(shots)
            if strengths[best] and (delay or turns):
                self.nudges.append((index, int(sounding.ticks[best]), float(delay), float(turns)))

    def follow(self, frequency_only: bool = False) -> None:
        """A sounding's equalisers hold its delays, so those wait until they are done with."""
        for radio, tick, delay, turns in self.nudges:
            self._shots.alignments[radio].adjust(tick, 0.0 if frequency_only else delay, turns)
        self.nudges = [(*nudge[:3], 0.0) for nudge in self.nudges] if frequency_only else []

    def take_slopes(self, first: Sounding, second: Sounding) -> None:
        """Frequency offsets, from the phase that each radio gained between two soundings."""
        shots = self._shots
        products = np.sum(second.estimates.responses * first.estimates.responses.conj(), axis=1)
        elapsed = second.ticks[0] - first.ticks[0]
        for index in shots.present_radios:
            turns = float(np.angle(products[shots.wiring.radios[index].devices].sum())) / math.tau
            shots.alignments[index].adjust(int(second.ticks[0]), turns=turns / elapsed)

    def lost_radios(self, estimates: Estimates, odds: Array | None, excused: set[int]) -> list[int]:
        """Radios that slipped far, or whose silence is too unlikely to be a run of deep fades.

        ``odds`` is each device's chance of such a fade; ``None`` if all must be heard.
        """
        shots = self._shots
        heard = estimates.heard > 0
        missing = ~heard
        if odds is not None:
            fresh = heard | np.isin(shots.radio_of, [*excused, *shots.absent])
            self.silence_odds = np.where(fresh, 1.0, self.silence_odds * odds)
            missing = self.silence_odds < min(_IMPLAUSIBLE, _IMPLAUSIBLE_FOR_ALL / len(heard))
        far = np.abs(estimates.delays_samples) > shots.echoes.slip_samples
        far &= heard & ("timing" in shots.modem.corrections)
        lost = []
        for index in shots.present_radios:
            devices = shots.wiring.radios[index].devices
            vouched_for = odds is not None and heard[devices].any()
            if far[devices].any() or (missing[devices].any() and not vouched_for):
                lost.append(index)
        return lost
