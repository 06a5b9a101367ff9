"""Compressed sensing: a random projection, and approximate message passing to undo it."""

import math
from functools import lru_cache

import numpy as np
from scipy.fft import dct, idct, next_fast_len
from scipy.special import ndtr

from testbed.core.units import Array

_PATIENCE = 4
_PROGRESS = 0.99
"""It ends once so many iterations have not cut the residual to this share of its least."""


class Projection:
    """Random rows of a cosine transform, after random signs and a shuffle.

    They are scaled to the singular values of a Gaussian matrix with columns of norm 1, and message
    passing then behaves as on that. It is never formed, so it takes d log d operations and not d^2.
    """

    def __init__(self, rows: int, columns: int, rng: np.random.Generator) -> None:
        self.rows, self.columns = rows, columns
        self._size = size = next_fast_len(columns, real=True)
        self._places = rng.permutation(size)[:columns]
        self._signs = rng.choice(np.array([-1, 1], np.float32), columns) * math.sqrt(size / rows)
        self._kept = rng.permutation(size)[:rows]
        self._scales = _singular_values(rows, rows / columns)

    def __call__(self, vector: Array) -> Array:
        spectrum = dct(self._padded(self._places, vector * self._signs), norm="ortho")
        return spectrum[self._kept] * self._scales

    def transposed(self, values: Array) -> Array:
        spectrum = self._padded(self._kept, values * self._scales)
        return idct(spectrum, norm="ortho")[self._places] * self._signs

    def _padded(self, places: Array, values: Array) -> Array:
        whole = np.zeros(self._size, np.float32)
        whole[places] = values
        return whole


def recover(projection: Projection, measured: Array, most_iterations: int) -> Array:
    """The sparse x of y = A x + noise, by the iteration of Donoho, Maleki and Montanari:

    x = soft(x + A^T z, alpha rms(z)),    z = y - A x + z |x|_0 / rows
    """
    if not (scale := float(np.abs(measured).max())):
        return np.zeros(projection.columns, np.float32)
    measured = residual = (measured / scale).astype(np.float32)
    estimate: Array = np.zeros(projection.columns, np.float32)
    per_norm = _best_threshold(projection.rows / projection.columns) / math.sqrt(projection.rows)
    least, stalled = math.inf, 0
    for _ in range(most_iterations):
        left, noisy = float(np.linalg.norm(residual)), estimate + projection.transposed(residual)
        estimate = noisy - np.clip(noisy, -per_norm * left, per_norm * left)
        least, stalled = (left, 0) if left < _PROGRESS * least else (least, stalled + 1)
        if stalled == _PATIENCE:
            break
        onsager = float(np.count_nonzero(estimate)) / projection.rows
        residual = measured - projection(estimate) + onsager * residual
    return estimate * scale


@lru_cache(maxsize=8)
def _singular_values(count: int, share: float) -> Array:
    """The roots of the quantiles of Marchenko and Pastur's law, whose mean is 1."""
    angles = np.pi * (np.arange(2000) + 0.5) / 2000
    squares = 1 + share - 2 * math.sqrt(share) * np.cos(angles)
    below = np.cumsum(np.sin(angles) ** 2 / squares)
    quantiles = np.interp((np.arange(count) + 0.5) / count, below / below[-1], squares)
    return np.sqrt(quantiles / quantiles.mean()).astype(np.float32)


@lru_cache(maxsize=8)
def _best_threshold(share: float) -> float:
    """The alpha that recovers the most entries from this share of measurements."""
    z = np.linspace(0.3, 5, 471)
    tail = (1 + z**2) * ndtr(-z) - z * np.exp(-(z**2) / 2) / math.sqrt(math.tau)
    return float(z[np.argmax((1 - 2 * tail / share) / (1 + z**2 - 2 * tail))])
