"""Band-limited delay, resampling and multipath for one burst."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import fft

from testbed.core.units import Array, phasors

Taps = Sequence[tuple[float, complex]]
"""Paths as (delay in samples, complex gain)."""

_TAIL = 64
_SERIES_ERROR = 1e-4
_MAX_DRIFT_SAMPLES = 0.5


def propagate(samples: Array, start: float, stretch: float, taps: Taps) -> tuple[int, Array]:
    """A burst on the receiver's sample grid, as (first tick, complex64 samples).

    Input sample n lands at tick start + stretch n + delay, once for each tap. Sinc tails are cut
    64 samples from the burst's ends.
    """
    pieces = math.ceil(abs(stretch - 1) * len(samples) / _MAX_DRIFT_SAMPLES)
    if pieces <= 1:
        return _propagate_piece(samples, start, stretch, taps)
    size = math.ceil(len(samples) / pieces)
    parts = [
        _propagate_piece(samples[at : at + size], start + at * stretch, stretch, taps)
        for at in range(0, len(samples), size)
    ]
    first = parts[0][0]
    result = np.zeros(max(tick + len(part) for tick, part in parts) - first, np.complex64)
    for tick, part in parts:
        result[tick - first : tick - first + len(part)] += part
    return first, result


def _propagate_piece(samples: Array, start: float, stretch: float, taps: Taps) -> tuple[int, Array]:
    """The delay at the middle is a phase ramp; the drift around it, a Taylor series in time."""
    first = math.floor(start) - _TAIL
    count = len(samples) + 2 * _TAIL + math.ceil(max(delay for delay, _ in taps))
    middle = len(samples) / 2
    shift = start - first - _TAIL + (stretch - 1) * middle
    padded = np.zeros(fft.next_fast_len(count, real=True), np.complex64)
    padded[_TAIL : _TAIL + len(samples)] = samples
    omega = _angular_frequencies(len(padded))
    spectrum = fft.fft(padded, overwrite_x=True)
    spectrum *= sum(gain * phasors(omega * -(shift + delay)) for delay, gain in taps)
    result = fft.ifft(spectrum)[:count]

    reach = math.pi * abs(stretch - 1) * middle
    order = 1
    power: Array | float = 1.0
    while reach**order / math.factorial(order) > _SERIES_ERROR:
        drift = np.arange(count, dtype=np.float32) - (_TAIL + shift + middle)
        power = power * drift * ((1 / stretch - 1) / order)
        spectrum *= 1j * omega
        result += power * fft.ifft(spectrum)[:count]
        order += 1
    return first, result


@lru_cache(maxsize=16)
def _angular_frequencies(size: int) -> Array:
    return (2 * np.pi * fft.fftfreq(size)).astype(np.float32)
