"""Means over independent trials, with their uncertainty."""

import numpy as np
from scipy.special import stdtrit

from testbed.core.units import Array


def mean_and_interval(values: Array, confidence: float = 0.95) -> tuple[Array, Array]:
    """The mean over the last axis, and the half-width of its Student interval.

    One trial gives no interval: the half-width is then NaN.
    """
    count, mean = values.shape[-1], values.mean(axis=-1)
    if count == 1:
        return mean, np.full_like(mean, np.nan)
    quantile = stdtrit(count - 1, (1 + confidence) / 2)
    return mean, quantile * values.std(axis=-1, ddof=1) / count**0.5
