"""Means over independent trials, with their uncertainty."""

import numpy as np
from scipy.special import stdtrit

from testbed.core.units import Array


def mean_and_interval(values: Array) -> tuple[Array, Array]:
    """The mean over the last axis, and the half-width of its 95% Student interval.

    One trial gives no interval: the half-width is then NaN.
    """
    count, mean = values.shape[-1], values.mean(axis=-1)
    if count == 1:
        return mean, np.full_like(mean, np.nan)
    return mean, stdtrit(count - 1, 0.975) * values.std(axis=-1, ddof=1) / count**0.5
