"""Means over independent trials, with their uncertainty."""

import numpy as np

from testbed.core.units import Array
from testbed.records.intervals import half_width


def mean_and_interval(values: Array, confidence: float = 0.95) -> tuple[Array, Array]:
    """The mean over the last axis, and the half-width of its Student interval.

    One trial gives no interval: the half-width is then NaN.
    """
    count, mean = values.shape[-1], values.mean(axis=-1)
    if count == 1:
        return mean, np.full_like(mean, np.nan)
    return mean, half_width(values.std(axis=-1, ddof=1), count, confidence)
