"""Gaussian noise in bulk. Drawing it is the largest cost of a batched round.

Box and Muller's method vectorises where NumPy's ziggurat cannot. With 31 bits for the radius the
tails end at 6.6 deviations.
"""

import math

import numpy as np

from testbed.core.units import Array

_VALUES_IN_CACHE = 2**16


class NoiseStream:
    """Complex noise as a function of the tick: each tick has its own word of one generator."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._bits = np.random.PCG64(rng.integers(2**63, size=4))
        self._next_tick = 0

    def at(self, tick: int, count: int, power: float) -> Array:
        """complex64 ``[count]``."""
        self._bits.advance(int(tick) - self._next_tick)
        self._next_tick = int(tick + count)
        words = self._bits.random_raw(count).view(np.int32)
        samples = np.empty(count, np.complex64)
        _box_muller(words[::2], words[1::2], math.sqrt(power / 2), samples.real, samples.imag)
        return samples


def gaussian_rows(rng: np.random.Generator, rows: int, columns: int, rms: float) -> Array:
    """float32 ``[rows, columns]``; a row does not depend on how many follow it."""
    bits = np.random.SFC64(rng.integers(2**63, size=4))
    values = np.empty((rows, 2, -(-columns // 2)), np.float32)
    step = max(_VALUES_IN_CACHE // columns, 1)
    for first in range(0, rows, step):
        block = values[first : first + step]
        words = bits.random_raw(block.size // 2).view(np.int32).reshape(block.shape)
        _box_muller(words[:, 0], words[:, 1], rms, block[:, 0], block[:, 1])
    return values.reshape(rows, 2 * values.shape[-1])[:, :columns]


def _box_muller(for_radii: Array, for_angles: Array, rms: float, x: Array, y: Array) -> None:
    """Fill ``x`` and ``y`` from two arrays of random int32."""
    angles = for_angles.astype(np.float32)
    angles *= math.pi / 2**31
    radii = (for_radii & (2**31 - 1) | 1).astype(np.float32)
    radii *= 2.0**-31
    np.log(radii, out=radii)
    radii *= -2
    np.sqrt(radii, out=radii)
    radii *= rms
    np.multiply(radii, np.cos(angles), out=x)
    np.multiply(radii, np.sin(angles, out=angles), out=y)
