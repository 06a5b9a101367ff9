"""How the radios' phases move from one loop to the next, and how long a loop takes."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from testbed.core.units import Array
from testbed.modem.ofdm import Ofdm
from testbed.tools.calibration.readings import Reading, Record


@dataclass(frozen=True)
class Steps:
    """Between neighbouring readings of one stretch, ``[readings - 1, radios]``."""

    turns: Array
    samples: Array

    @classmethod
    def of(cls, stretch: list[Reading], ofdm: Ofdm) -> "Steps":
        """Phases give the fractions of a turn, and the slots' frequencies the whole turns."""
        ticks = np.array([reading.ticks for reading in stretch])
        samples = np.diff(ticks, axis=0)
        frequencies = _smoothed_frequencies(stretch, ticks, ofdm)
        expected = (frequencies[:-1] + frequencies[1:]) / 2 * samples
        seen = np.diff([reading.phases_turns for reading in stretch], axis=0)
        return cls(expected + wrapped(seen - expected), samples)

    def surprises_rad(self, tracked: bool) -> Array:
        """The phase gained over a loop: all of it, or what the frequency that two soundings gave
        just before does not explain."""
        if not tracked:
            return math.tau * wrapped(self.turns)
        expected = (self.turns / self.samples)[:-2] * self.samples[2:]
        return math.tau * wrapped(self.turns[2:] - expected)


def wrapped(turns: Array) -> Array:
    return (turns + 0.5) % 1 - 0.5


def noise_variances(record: Record, ofdm: Ofdm, tracked: bool) -> Array:
    """The part of a surprise that is the readings' own noise, in rad^2 ``[radios]``."""
    each = np.mean([one.phase_variances(ofdm) for stretch in record for one in stretch], axis=0)
    return each * (4 if tracked else 2)


def latencies_s(record: Record, sample_rate_hz: float) -> Array:
    """From the end of each shot to the start of the one that was planned from it."""
    pairs = [pair for stretch in record for pair in pairwise(stretch)]
    return np.array([after.span[0] - before.span[1] for before, after in pairs]) / sample_rate_hz


def _smoothed_frequencies(stretch: list[Reading], ticks: Array, ofdm: Ofdm) -> Array:
    """Each slot's frequency, drawn towards a straight line by as much as is noise."""
    seen = np.array([reading.turns_per_sample for reading in stretch])
    times = ticks - ticks.mean(axis=0)
    line = seen.mean(axis=0) + times * np.sum(times * seen, axis=0) / np.sum(times**2, axis=0)
    noise = np.mean([reading.frequency_errors(ofdm) ** 2 for reading in stretch], axis=0)
    return line + (seen - line) * (1 - noise / np.maximum(np.var(seen - line, axis=0), noise))
