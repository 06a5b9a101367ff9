"""How far each device's amplifier bends its pilots, measured far below the noise.

An amplifier turns Gaussian samples x of power P into g (x - b (|x|^2 / P - 2) x + ...), where the
terms are orthogonal. The pilots are known, so the second term is too, and a matched filter finds
the *bend* b. It leaves a distortion of 2 b^2, and the gain has fallen by b to 2 b.
"""

from dataclasses import replace

import numpy as np

from testbed.core.units import Array
from testbed.modem.combs import Combs
from testbed.modem.fourier import fft, ifft
from testbed.modem.ofdm import Ofdm
from testbed.modem.sounding import Estimates


def with_bends(
    ofdm: Ofdm, grid: Array, shot_id: int, combs: Combs, amplitudes: Array, estimates: Estimates
) -> Estimates:
    """``estimates`` are those of this whole frame. A device that was not heard has no bend."""
    sent = np.array([combs.grid(ofdm, shot_id, slot) for slot in range(combs.slots)])
    size = 2 * ofdm.fft_size  # So that no product folds into the band.
    bins = np.zeros((*sent.shape[:-1], size), np.complex64)
    bins[..., ofdm.subcarriers] = sent
    samples = ifft(bins)
    drive = (samples.real**2 + samples.imag**2) * (size / ofdm.width)
    cubes = fft(drive * samples)[..., ofdm.subcarriers]
    cubes -= sent * (_inner(sent, cubes) / _inner(sent, sent))[:, None, None]

    arriving = estimates.responses * (amplitudes * estimates.heard).astype(np.float32)[:, None]
    starts, groups = np.arange(0, combs.slots, combs.combs), np.arange(combs.slots) // combs.combs
    left = grid[combs.silent :].reshape(combs.groups, combs.symbols, ofdm.width)
    left = left - np.add.reduceat(sent * arriving[:, None], starts)
    cubes *= arriving[:, None]
    energies = np.maximum(_inner(cubes, cubes).astype(float), 1e-36)
    # Element by element, as a DC puts all of its error on a few subcarriers.
    products = cubes * left[groups] / np.sqrt(energies).astype(np.float32)[:, None, None]
    scatter = _inner(products, products).astype(float)
    bends = -_inner(cubes, left[groups]) / energies
    return replace(estimates, bends=np.array([bends, scatter / energies / 2]).T)


def _inner(first: Array, second: Array) -> Array:
    return np.sum(first.real * second.real + first.imag * second.imag, axis=(-2, -1))
