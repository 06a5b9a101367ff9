"""Following each radio from one sounding to the next, and noticing when one has got away."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from testbed.core.units import Array
from testbed.link.state import LinkState
from testbed.modem.sounding import Estimates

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


def tracks_frequency(link: LinkState) -> bool:
    """On a shared clock the offset is zero, which is better than any estimate of it."""
    return link.config.bench.clock == "free" and "frequency" in link.modem.corrections


class Tracker:
    def __init__(self, link: LinkState) -> None:
        self._link = link
        self.nudges: list[tuple[int, int, float, float]] = []
        """Radio, tick, delay and frequency: held back, since a change moves the radio's phase."""
        self.silence_odds: Array = np.ones(len(link.radio_of))
        """How likely each device's present run of silent soundings is to be only fading."""

    def state(self) -> dict[str, Any]:
        return {"nudges": self.nudges, "silence_odds": self.silence_odds.tolist()}

    def restore(self, state: dict[str, Any]) -> None:
        self.nudges, self.silence_odds = state["nudges"], np.array(state["silence_odds"])

    def note(self, sounding: Sounding, strengths: Array) -> None:
        """Each radio is to move by what its best-heard device showed."""
        link, estimates = self._link, sounding.estimates
        least_turns = _NUDGE_HZ / link.sample_rate_hz
        self.nudges = []
        for index, radio in enumerate(link.wiring.radios):
            best = max(radio.devices, key=strengths.__getitem__)
            delay, turns = estimates.delays_samples[best], estimates.turns_per_sample[best]
            delay *= abs(delay) > _NUDGE_SAMPLES and "timing" in link.modem.corrections
            doubt = max(least_turns, _NUDGE_SIGMAS * estimates.turns_errors[best])
            turns *= abs(turns) > doubt and tracks_frequency(link)
            if strengths[best] and (delay or turns):
                self.nudges.append((index, int(sounding.ticks[best]), float(delay), float(turns)))

    def forget_nudges(self) -> None:
        self.nudges = []

    def follow(self, frequency_only: bool = False) -> None:
        """A sounding's equalisers hold its delays, so those wait until they are done with."""
        for radio, tick, delay, turns in self.nudges:
            self._link.adjust(radio, tick, 0.0 if frequency_only else delay, turns)
        self.nudges = [(*nudge[:3], 0.0) for nudge in self.nudges] if frequency_only else []

    def take_slopes(self, first: Sounding, second: Sounding) -> None:
        """Frequency offsets, from the phase that each radio gained between two soundings."""
        link = self._link
        products = np.sum(second.estimates.responses * first.estimates.responses.conj(), axis=1)
        elapsed = second.ticks[0] - first.ticks[0]
        for index in link.present_radios:
            turns = float(np.angle(products[link.wiring.radios[index].devices].sum())) / math.tau
            link.adjust(index, int(second.ticks[0]), turns=turns / elapsed)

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
        lost = []
        for index in link.present_radios:
            devices = link.wiring.radios[index].devices
            vouched_for = odds is not None and heard[devices].any()
            if far[devices].any() or (missing[devices].any() and not vouched_for):
                lost.append(index)
        return lost
