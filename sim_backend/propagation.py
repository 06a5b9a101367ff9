"""Band-limited delay, resampling and multipath for one burst."""

import math
from functools import lru_cache

import numpy as np
from scipy import fft

from testbed.core.units import Array, phasors

Taps = tuple[tuple[float, complex], ...]
"""Paths as (delay in samples, complex gain)."""

_TAIL = 64
_BLOCK_FFT = 2048
_FFT_LANES = 4
"""SciPy transforms this many rows in one go, and a remainder one by one."""
_SERIES_ERROR = 5e-3
"""At half the sample rate and a block's end; the rms over an OFDM signal is below -60 dB."""


def propagate(samples: Array, start: float, stretch: float, taps: Taps) -> tuple[int, Array]:
    """A burst on the receiver's sample grid, as (first tick, complex64 samples).

    Input sample n lands at tick start + stretch n + delay, once for each tap. The burst is cut
    into blocks, whose transforms run side by side, and added up again. Within a block the delay at
    its middle is a phase ramp, and the drift around it a Taylor series in time. Sinc tails are cut
    64 samples from a block's ends, which leaves an error near -58 dB.
    """
    spill = 2 * _TAIL + math.ceil(max(delay for delay, _ in taps))
    length = len(samples)
    if length > (longest := max(_BLOCK_FFT - spill, spill)):
        length = math.ceil(length / _FFT_LANES / math.ceil(length / _FFT_LANES / longest))
    size = fft.next_fast_len(length + spill, real=True)
    whole, rest = divmod(len(samples), length)
    blocks = np.zeros((whole + bool(rest), size), np.complex64)
    blocks[:whole, _TAIL : _TAIL + length] = samples[: whole * length].reshape(whole, length)
    blocks[whole:, _TAIL : _TAIL + rest] = samples[whole * length :]

    first = math.floor(start)
    starts = start - first + length * stretch * np.arange(len(blocks))
    offsets = starts.astype(int)
    shifts = (starts - offsets + (stretch - 1) * length / 2).astype(np.float32)
    omega, response = _response(size, taps)
    steady = np.ptp(shifts) < 1e-6
    spectra = fft.fft(blocks, overwrite_x=True)
    ramps = phasors(np.multiply.outer(-shifts[: 1 if steady else None], omega))
    ramps *= response
    spectra *= ramps
    blocks = fft.ifft(spectra)

    reach = math.pi * abs(stretch - 1) * length / 2
    order = 1
    power: Array | float = 1.0
    while reach**order / math.factorial(order) > _SERIES_ERROR:
        drift = np.arange(size, dtype=np.float32) - (_TAIL + 0.5 + length / 2)
        power = power * drift * np.float32((1 / stretch - 1) / order)
        spectra *= 1j * omega
        term = fft.ifft(spectra)
        term *= power
        blocks += term
        order += 1

    result = np.zeros(offsets[-1] + size, np.complex64)
    for offset, block in zip(offsets.tolist(), blocks, strict=True):
        result[offset : offset + size] += block
    return first - _TAIL, result[: math.ceil(len(samples) * stretch) + spill]


@lru_cache(maxsize=256)
def _response(size: int, taps: Taps) -> tuple[Array, Array]:
    """Angular frequencies, and the taps' response at them."""
    omega = (2 * np.pi * fft.fftfreq(size)).astype(np.float32)
    return omega, np.sum([gain * phasors(omega * -delay) for delay, gain in taps], axis=0)
