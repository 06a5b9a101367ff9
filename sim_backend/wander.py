"""The random processes by which an oscillator strays, as functions of a seed and the time alone."""

import math
from collections.abc import Callable

import numpy as np

from testbed.core.seeds import generator
from testbed.core.units import Array

STEP_S = 1e-3
_BLOCK = 1024
_BLOCKS_KEPT = 4
_FLICKER_TIMES_S = 2e-3 * 4.0 ** np.arange(9)

Process = Callable[[np.random.Generator, Array | None], tuple[Array, Array]]
"""The increments over one block, and what to remember of it; it starts with no memory."""


def walk(rng: np.random.Generator, _memory: Array | None) -> tuple[Array, Array]:
    """Brownian motion of unit variance per second."""
    return rng.normal(0, math.sqrt(STEP_S), _BLOCK), np.zeros(0)


def integrated(changes: Process) -> Process:
    """The integral over time of a process that needs no memory."""

    def process(rng: np.random.Generator, level: Array | None) -> tuple[Array, Array]:
        levels = (0.0 if level is None else level) + np.cumsum(changes(rng, None)[0])
        return levels * STEP_S, levels[-1]

    return process


def steps(mean_interval_s: float) -> Process:
    """Steps of +1 or -1 at the times of a Poisson process."""

    def process(rng: np.random.Generator, _memory: Array | None) -> tuple[Array, Array]:
        up, down = rng.poisson(STEP_S / mean_interval_s / 2, (2, _BLOCK))
        return (up - down).astype(float), np.zeros(0)

    return process


def flicker(rng: np.random.Generator, levels: Array | None) -> tuple[Array, Array]:
    """The integral of 1 / f noise whose Allan deviation is 1, from about 10 ms to a minute.

    It is a sum of first-order processes of unit variance, with time constants a factor of 4 apart.
    Its density is 1 / (f ln 4), and the Allan variance of h / f is 2 ln 2 h.
    """
    from scipy.signal import lfilter

    kept = np.exp(-STEP_S / _FLICKER_TIMES_S)
    levels = rng.normal(size=len(kept)) if levels is None else levels
    rows = np.array(
        [
            lfilter([math.sqrt(1 - a**2)], [1, -a], rng.normal(size=_BLOCK), zi=[a * level])[0]
            for a, level in zip(kept, levels, strict=True)
        ]
    )
    return rows.sum(axis=0) * STEP_S, rows[:, -1]


class Path:
    """One course of a process, linear between points a millisecond apart.

    The time is all the state there is. Only a window is kept; a look behind the window starts
    again from zero.
    """

    def __init__(self, process: Process, seed: int, purpose: str, index: int) -> None:
        self._process = process
        self._key = (seed, purpose, index)
        self._first_block = 0
        self._memory: Array | None = None
        self._points = np.zeros(1)

    def at(self, times_s: Array) -> Array:
        """It is 0 before time 0."""
        places = times_s / STEP_S
        low = max(int(places.item(places.argmin())), 0)
        high = max(int(places.item(places.argmax())), 0)
        self._cover(low // _BLOCK, high // _BLOCK)
        kept = self._first_block * _BLOCK
        return np.interp(
            places, np.arange(low, high + 2.0), self._points[low - kept : high + 2 - kept]
        )

    def _cover(self, first: int, last: int) -> None:
        if first < self._first_block:
            self._first_block, self._memory, self._points = 0, None, np.zeros(1)
        while (block := self._first_block + len(self._points) // _BLOCK) <= last:
            increments, self._memory = self._process(generator(*self._key, block), self._memory)
            self._points = np.concatenate([self._points, self._points[-1] + np.cumsum(increments)])
            if self._first_block < min(first, block - _BLOCKS_KEPT):
                self._first_block += 1
                self._points = self._points[_BLOCK:]
