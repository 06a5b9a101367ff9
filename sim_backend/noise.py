"""Gaussian noise in bulk. Drawing it is the largest cost of a batched round."""

import math

import numpy as np

from testbed.core.units import Array

_VALUES_IN_CACHE = 2**16


def gaussian_rows(rng: np.random.Generator, rows: int, columns: int, rms: float) -> Array:
    """float32 ``[rows, columns]``; a row does not depend on how many follow it.

    Box and Muller's method vectorises where NumPy's ziggurat cannot. With 31 bits for the radius
    the tails end at 6.6 deviations.
    """
    bits = np.random.SFC64(rng.integers(2**63, size=4))
    values = np.empty((rows, 2, -(-columns // 2)), np.float32)
    step = max(_VALUES_IN_CACHE // columns, 1)
    for first in range(0, rows, step):
        block = values[first : first + step]
        words = bits.random_raw(block.size // 2).view(np.int32).reshape(block.shape)
        angles = words[:, 1].astype(np.float32)
        angles *= math.pi / 2**31
        radii = (words[:, 0] & (2**31 - 1) | 1).astype(np.float32)
        radii *= 2.0**-31
        np.log(radii, out=radii)
        radii *= -2
        np.sqrt(radii, out=radii)
        radii *= rms
        np.multiply(radii, np.cos(angles), out=block[:, 0])
        np.multiply(radii, np.sin(angles, out=angles), out=block[:, 1])
    return values.reshape(rows, -1)[:, :columns]
