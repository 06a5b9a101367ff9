"""How often a fading channel is strong enough."""

import math

import numpy as np
from scipy.special import chndtr

from testbed.core.units import Array

_BISECTIONS = 100


def exceedance(threshold: Array, rician_k: float) -> Array:
    """P(|h| >= threshold) for a channel of unit mean power: exp(-threshold^2) if Rayleigh."""
    if rician_k == 0:
        return np.exp(-(threshold**2))
    if math.isinf(rician_k):
        return (threshold <= 1).astype(float)
    return 1 - outage(threshold, rician_k)


def outage(threshold: Array, rician_k: float) -> Array:
    """P(|h| < threshold), accurate however small it is."""
    if rician_k == 0:
        return -np.expm1(-(threshold**2))
    if math.isinf(rician_k):
        return (threshold > 1).astype(float)
    return chndtr(2 * (rician_k + 1) * threshold**2, 2, 2 * rician_k)


def best_threshold(rician_k: float) -> float:
    """The threshold u that maximises u P(|h| >= u).

    Without fading that would be 1, where the least estimation error silences a device; the
    Rayleigh value leaves 3 dB of margin.
    """
    if rician_k == 0 or math.isinf(rician_k):
        return math.sqrt(0.5)
    grid = np.linspace(0.5, 1, 5001)
    return float(grid[np.argmax(grid * exceedance(grid, rician_k))])


def threshold_for(arrivals: Array, rician_k: float) -> Array:
    """The smaller u with u P(|h| >= u) = arrival; ``best_threshold`` for one out of reach.

    Under Rayleigh fading that is the principal branch of Lambert's W. Bisection finds the same
    root for any fading, and is safe at the peak, which is W's branch point.
    """
    low, high = np.zeros(len(arrivals)), np.full(len(arrivals), best_threshold(rician_k))
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        enough = middle * exceedance(middle, rician_k) > arrivals
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return high
