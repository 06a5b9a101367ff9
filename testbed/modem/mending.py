"""Taking bursts out of captures that are too long ever to fall between them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from testbed.core.units import Array
from testbed.modem.combs import Combs
from testbed.modem.fourier import fft
from testbed.modem.gaps import Gaps
from testbed.modem.hits import Lookout, usual
from testbed.modem.ofdm import Ofdm

_LEAST_SYMBOLS = 8
"""Fewer show no floor of their own to hold a symbol against."""
_OVER_FLOOR = 10.0
_FLAT = 0.3
"""Of the band's power. A burst leaves about 0.7 in the emptiest stretch of the spectrum, and a
preamble that clips under 0.25."""
_STEP_OF_12_BITS = 2.0**-11
"""Rounding a signal of about one step whitens it."""
_LEAST_BINS = 16
_NEGLIGIBLE = 0.05
"""Of a capture's energy. A radio's own clicks at the ends of a burst are less."""


def stretches_of(combs: Combs) -> list[slice]:
    """The silence, and then each group."""
    starts = range(combs.silent, combs.length, combs.symbols)
    return [slice(0, combs.silent), *(slice(start, start + combs.symbols) for start in starts)]


def mend_pilots(
    ofdm: Ofdm, grids: Array, gaps: Gaps, shot_id: int, combs: Combs, least_noise: float
) -> tuple[Array, Gaps]:
    """A survey ``[..., symbols, subcarriers]``, in which each symbol that was hit is replaced by
    one that was not. A stretch that has lost more than half is left as it is."""
    if combs.combs > 1 or min(combs.silent, combs.symbols) < _LEAST_SYMBOLS:
        return grids, gaps
    stretches = stretches_of(combs)
    noise = max(usual(gaps.band[stretches[0]], ofdm.width), least_noise)
    hits, sources = (
        Lookout(noise, echoes=True, astray=True).hits(gaps, stretches),
        np.arange(len(gaps)),
    )
    if not hits.any():
        return grids, gaps
    sent = np.ones((len(gaps), ofdm.width), np.complex64)
    for slot, part in enumerate(stretches, -1):
        if slot >= 0:
            sent[part] = combs.grid(ofdm, shot_id, slot)
        lost, kept = sources[part][hits[part]], sources[part][~hits[part]]
        if len(lost) <= len(kept):
            for symbol in lost:
                nearest = np.abs(kept - symbol).argmin()
                sources[symbol], kept = kept[nearest], np.delete(kept, nearest)
    mended = grids[..., sources, :] * (sent * sent[sources].conj())
    return mended, gaps.of(sources)


def burst_samples(ofdm: Ofdm, samples: Array, converter_step: float) -> Array:
    """bool ``[samples]``: where a ranging capture holds something louder than the noise that is
    wider than a preamble, wherever in the spectrum that may lie."""
    size, hop = ofdm.fft_size, ofdm.fft_size // 2
    empty = (size - ofdm.width) * 3 // 4
    if empty < _LEAST_BINS:
        return np.zeros(len(samples), bool)
    padded = np.pad(samples - samples.mean(), (hop, size))
    window = np.hanning(size + 1)[:-1].astype(np.float32)
    window /= np.sqrt(np.mean(window**2))
    powers = np.abs(fft(sliding_window_view(padded, size)[::hop] * window)) ** 2
    running = np.cumsum(np.concatenate([powers, powers[:, :empty]], axis=1), axis=1, dtype=float)
    emptiest = (running[:, empty:] - running[:, :-empty]).min(axis=1) / empty
    floor = np.sort(emptiest)[len(emptiest) // 10]
    least = max(_OVER_FLOOR * floor, max(converter_step, _STEP_OF_12_BITS) ** 2)
    wide = emptiest > np.maximum(least, _FLAT * powers.mean(axis=1))
    totals = powers.sum(axis=1)
    wide &= totals[wide].sum() > _NEGLIGIBLE * totals.sum()
    return np.repeat(wide[:-1] | wide[1:], hop)[: len(samples)]


def blanked(samples: Array, bursts: Array) -> Array:
    """``[channels, samples]``, with each channel's DC in place of the bursts."""
    if not bursts.any():
        return samples
    return np.where(bursts, samples[:, ~bursts].mean(axis=1, keepdims=True), samples)
