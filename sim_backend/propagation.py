"""Band-limited delay, resampling and multipath for one burst."""

import math
from functools import lru_cache
from itertools import count, pairwise

import numpy as np
from scipy import fft, fftpack

from testbed.core.units import Array, phasors

Taps = tuple[tuple[float, complex], ...]
"""Paths as (delay in samples, complex gain)."""

_TAIL = 64
_BLOCK_FFT = 2048
_FFT_LANES = 4
"""SciPy transforms this many rows in one go, and a remainder one by one."""
_FFT_GRAIN = 128
"""Multiples of this transform a fifth faster than other lengths with small factors."""
_SERIES_ERROR = 5e-3
"""At half the sample rate and a block's end; the rms over an OFDM signal is below -60 dB."""


def propagate(samples: Array, start: float, stretch: float, taps: Taps) -> tuple[int, Array]:
    """A burst on the receiver's sample grid, as (first tick, complex64 samples).

    Input sample n lands at tick start + stretch n + delay, once for each tap. The burst is cut
    into blocks, whose transforms run side by side, and added up again. Within a block the delay at
    its middle is a phase ramp, and the drift around it a Taylor series in time. Sinc tails are cut
    64 samples from a block's ends, which leaves an error near -58 dB.
    """
    length, spill, size = _layout(len(samples), taps)
    whole, rest = divmod(len(samples), length)
    blocks = np.zeros((whole + bool(rest), size), np.complex64)
    blocks[:whole, _TAIL : _TAIL + length] = samples[: whole * length].reshape(whole, length)
    blocks[whole:, _TAIL : _TAIL + rest] = samples[whole * length :]

    first = math.floor(start)
    pitch = length * stretch
    offsets = [int(start - first + pitch * block) for block in range(len(blocks))]
    omega, response = _frequencies(size), _response(size, taps)
    # These are the transforms of scipy.fft without its dispatch, which costs a tenth of their time.
    spectra = fftpack.fft(blocks, overwrite_x=True)
    ramp = response * phasors(omega * (first - start - (pitch - length) / 2))
    spectra[0] *= ramp
    # From block to block the fractional delay takes one of two steps, so few ramps are computed.
    hops = [after - before for before, after in pairwise(offsets)]
    steps = {hop: _advance(size, round(hop - pitch, 7)) for hop in set(hops)}
    for spectrum, hop in zip(spectra[1:], hops, strict=True):
        if (step := steps[hop]) is not None:
            ramp *= step
        spectrum *= ramp

    reach = math.pi * abs(stretch - 1) * length / 2
    terms = next(n for n in count(1) if reach**n / math.factorial(n) <= _SERIES_ERROR)
    blocks = fftpack.ifft(spectra, overwrite_x=terms == 1)
    for order in range(1, terms):
        spectra *= omega * np.complex64(1j * (1 / stretch - 1) / order)
        term = fftpack.ifft(spectra, overwrite_x=order == terms - 1)
        term *= _time_powers(size, length, order)
        blocks += term

    result = np.zeros(offsets[-1] + size, np.complex64)
    for offset, block in zip(offsets, blocks, strict=True):
        result[offset : offset + size] += block
    return first - _TAIL, result[: math.ceil(len(samples) * stretch) + spill]


@lru_cache(maxsize=256)
def _layout(length: int, taps: Taps) -> tuple[int, int, int]:
    """A block's samples, what tails and echoes add to them, and the size of its transform."""
    spill = 2 * _TAIL + math.ceil(max(delay for delay, _ in taps))
    if length > (longest := max(_BLOCK_FFT - spill, spill)):
        length = math.ceil(length / _FFT_LANES / math.ceil(length / _FFT_LANES / longest))
    return length, spill, _FFT_GRAIN * fft.next_fast_len(math.ceil((length + spill) / _FFT_GRAIN))


@lru_cache(maxsize=256)
def _advance(size: int, samples: float) -> Array | None:
    """The phase ramp of a shift in time, if any. A steady link asks for the same ones again."""
    return phasors(_frequencies(size) * samples) if samples else None


@lru_cache(maxsize=256)
def _time_powers(size: int, length: int, order: int) -> Array:
    """Each sample's distance from the middle of its block, to a power."""
    return ((np.arange(size) - (_TAIL + 0.5 + length / 2)) ** order).astype(np.complex64)


@lru_cache(maxsize=256)
def _frequencies(size: int) -> Array:
    """In radians per sample."""
    return (2 * np.pi * fft.fftfreq(size)).astype(np.float32)


@lru_cache(maxsize=256)
def _response(size: int, taps: Taps) -> Array:
    return np.sum([gain * phasors(_frequencies(size) * -delay) for delay, gain in taps], axis=0)
