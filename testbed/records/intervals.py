"""Means over seeds with 95% Student intervals, alone and as paired differences."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from testbed.core.units import Array


class Estimate(NamedTuple):
    mean: float
    """NaN without a sample."""
    half: float
    """The interval's half-width, t s / sqrt(n); NaN with fewer than two samples."""
    samples: int

    @property
    def ends(self) -> tuple[float, float]:
        return self.mean - self.half, self.mean + self.half

    def as_json(self) -> dict[str, float | list[float] | None]:
        return {
            "mean": self.mean if self.samples else None,
            "ci95": list(self.ends) if self.samples > 1 else None,
        }


def half_width(deviation: Array | float, count: Array | int, confidence: float = 0.95) -> Array:
    """t s / sqrt(n), of the Student interval around a mean. With n < 2 it is NaN."""
    return stdtrit(count - 1, (1 + confidence) / 2) * deviation / np.sqrt(count)


def estimate(samples: Iterable[float]) -> Estimate:
    """Equal samples give a half-width of exactly 0, which NumPy's deviation would not."""
    values = list(samples)
    count = len(values)
    if count < 2:
        return Estimate(values[0] if values else math.nan, math.nan, count)
    return Estimate(fmean(values), float(half_width(stdev(values), count)), count)


def by_seed(results: Iterable[tuple[int, float | None]]) -> dict[int, float]:
    """One value for each seed that has any. Its repeats share data and fading, so count once."""
    repeats = defaultdict(list)
    for seed, value in results:
        if value is not None and math.isfinite(value):
            repeats[seed].append(value)
    return {seed: fmean(values) for seed, values in repeats.items()}


def paired(ours: Mapping[int, float], theirs: Mapping[int, float]) -> Estimate:
    """Ours minus theirs, over the seeds that both have.

    What a seed does to both alike, such as placing a device far away, cancels.
    """
    return estimate(ours[seed] - theirs[seed] for seed in ours if seed in theirs)
