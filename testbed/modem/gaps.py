"""What every OFDM symbol leaves empty, whatever it carries, and what has arrived there.

The guard subcarriers are empty, and so is the difference between the prefix and the samples that
it copies. Noise and interference fill both alike. An amplifier's distortion fills only the guard,
as it repeats with the prefix.
"""

from dataclasses import dataclass, replace

import numpy as np

from testbed.core.units import Array
from testbed.modem.fourier import fft
from testbed.modem.ofdm import Ofdm

_EDGE_BINS = 2
"""Left out beside the band, and twice as many around half the sample rate, where a symbol's edges
ring under a fractional delay."""
_LEAST_BINS = 8
_PREFIX_SHARE = 3 / 8
"""Its middle. A radio may be a quarter of the prefix early or late."""


@dataclass(frozen=True)
class Gaps:
    """Arrays have a mean power for each symbol. White noise reads the same in all of them."""

    band: Array
    guard: Array
    prefix: Array
    guard_bins: int
    """0 if the modem leaves too few."""
    prefix_samples: int
    at_peak: tuple[float, float, float]
    """The power of the capture's strongest sample, and the band and guard of its symbol."""

    def __len__(self) -> int:
        return len(self.band)

    def of(self, symbols: slice | Array) -> "Gaps":
        return replace(
            self, band=self.band[symbols], guard=self.guard[symbols], prefix=self.prefix[symbols]
        )


def gaps_of(ofdm: Ofdm, samples: Array) -> Gaps:
    """Of a frame ``[..., samples]``, averaged over its antennas."""
    size, prefix = ofdm.fft_size, ofdm.prefix
    symbols = samples.reshape(-1, samples.shape[-1] // ofdm.symbol_samples, ofdm.symbol_samples)
    start = prefix - prefix // 2
    spectra = fft(symbols[..., start : start + size])
    upper = np.arange(ofdm.width // 2 + 1 + _EDGE_BINS, size // 2 - 2 * _EDGE_BINS + 1)
    guard = np.r_[upper, -upper] if 2 * len(upper) >= _LEAST_BINS else upper[:0]
    count = round(_PREFIX_SHARE * prefix)
    middle = np.arange(count) + (prefix - count) // 2
    inside, outside = _powers(spectra[..., ofdm.subcarriers]), _powers(spectra[..., guard])
    peaks = np.abs(symbols).max(axis=(0, 2))
    top = peaks.argmax()
    return Gaps(
        inside,
        outside,
        _powers(symbols[..., middle] - symbols[..., middle + size]) / 2,
        len(guard),
        count,
        (float(peaks[top]) ** 2, float(inside[top]), float(outside[top])),
    )


def _powers(values: Array) -> Array:
    sums = np.sum(values.real**2 + values.imag**2, axis=(0, -1), dtype=float)
    return sums / max(len(values) * values.shape[-1], 1)
