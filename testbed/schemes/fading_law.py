"""How often a fading channel is strong enough."""

import math

import numpy as np
from scipy.special import chndtr

from testbed.core.units import Array


def exceedance(threshold: Array, rician_k: float) -> Array:
    """P(|h| >= threshold) for a channel of unit mean power: exp(-threshold^2) if Rayleigh."""
    if rician_k == 0:
        return np.exp(-(threshold**2))
    if math.isinf(rician_k):
        return (threshold <= 1).astype(float)
    return 1 - chndtr(2 * (rician_k + 1) * threshold**2, 2, 2 * rician_k)


def best_threshold(rician_k: float) -> float:
    """The threshold u that maximises u P(|h| >= u).

    Without fading that would be 1, where the least estimation error silences a device; the
    Rayleigh value leaves 3 dB of margin.
    """
    if rician_k == 0 or math.isinf(rician_k):
        return math.sqrt(0.5)
    grid = np.linspace(0.5, 1, 5001)
    return float(grid[np.argmax(grid * exceedance(grid, rician_k))])
