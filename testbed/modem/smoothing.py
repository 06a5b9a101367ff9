"""From noisy responses on some subcarriers to smooth ones on all."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from testbed.core.units import Array, energy
from testbed.modem.combs import teeth
from testbed.modem.fourier import fft
from testbed.modem.ofdm import Ofdm
from testbed.modem.peaks import strongest_tone

_DELAY_SPREADS = (0.0, 0.02, 0.25, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
_ORDER_PENALTY = 2.5
_NARROW_ORDER = 8
_MOST_PATHS = 8
_PATH_SNR = 14.0
_AROUND_A_PATH = np.array([-0.4, 0.0, 0.4])


@dataclass(frozen=True)
class Smoothed:
    responses: Array
    """``[rows, subcarriers]``."""
    noise_gains: Array
    """The share of a raw value's error that is left."""
    residuals: Array
    """The power that the fit leaves in a raw value, for each degree of freedom that it leaves."""


def in_band(ofdm: Ofdm, values: Array, columns: Array | None = None) -> Array:
    """``[..., rows, teeth]`` at their places among all subcarriers and DC, with zeros between."""
    band = np.zeros((*values.shape[:-1], ofdm.width + 1), np.complex64)
    places = (ofdm.subcarriers + ofdm.width // 2)[slice(None) if columns is None else columns]
    np.put_along_axis(band, np.broadcast_to(places, values.shape), values, axis=-1)
    return band


def strongest_delays(
    ofdm: Ofdm, raw: Array, columns: Array | None = None, within: float | None = None
) -> Array:
    """Of responses ``[..., subcarriers]``, or on these columns alone; in samples."""
    reach = 0.5 if within is None else within / ofdm.fft_size
    return -strongest_tone(in_band(ofdm, raw, columns), reach) * ofdm.fft_size


def smoothed(ofdm: Ofdm, centred: Array, errors: Array, combs: int) -> Smoothed:
    """Project each row on the narrowest delay spread, or the fewest paths, that explain it (Cp).

    A flat channel keeps one coefficient; multipath keeps what it needs. Row k is on comb k % combs,
    and a fit may spend half of a comb's teeth, since it has to hold between them too.
    """
    rows, count = np.arange(len(centred)), centred.shape[1]
    columns = teeth(ofdm.width, combs)[rows % combs]
    fits, orders, gains = [], [], []
    for spread in (spread for spread in _DELAY_SPREADS if spread <= ofdm.prefix):
        basis = _basis(ofdm.fft_size, ofdm.width, spread)
        if combs == 1 or 2 * basis.shape[1] <= count:
            inverses = _inverses(ofdm.fft_size, ofdm.width, spread, combs)
            fits.append((inverses[rows % combs] @ centred[..., None])[..., 0] @ basis.T)
            orders.append(basis.shape[1])
            gains.append(np.sum(inverses**2, axis=(1, 2))[rows % combs] / ofdm.width)
    if combs == 1:
        fits, orders, gains = [*fits, centred], [*orders, count], [*gains, np.ones(len(rows))]
    left = centred - np.array(fits)[:, rows[:, None], columns]
    costs = np.sum(np.abs(left) ** 2, axis=-1) + _ORDER_PENALTY * np.outer(orders, errors)
    best = np.argmin(costs, axis=0), rows
    smooth, chosen, gain = np.array(fits)[best], np.array(orders)[best[0]], np.array(gains)[best]

    peaks = np.max(np.abs(fft(in_band(ofdm, left[best], columns), 2 * ofdm.width)) ** 2, axis=-1)
    echoing = 2 * peaks * ofdm.width / count > 0.8 * _PATH_SNR * errors
    for row in np.flatnonzero((chosen > _NARROW_ORDER) | echoing):
        fit, order, own_gain = _fit_paths(ofdm, centred[row], columns[row], errors[row])
        cost = energy(fit[columns[row]] - centred[row]) + _ORDER_PENALTY * errors[row] * order
        if cost < costs[best][row]:
            smooth[row], chosen[row], gain[row] = fit, order, own_gain
    residuals = np.sum(np.abs(centred - smooth[rows[:, None], columns]) ** 2, axis=-1)
    return Smoothed(smooth, gain + 0.5 / count, residuals / np.maximum(count - chosen, 1))


def _fit_paths(
    ofdm: Ofdm, centred: Array, columns: Array, error: float
) -> tuple[Array, int, float]:
    """Add the strongest path that is left, for as long as it stands clear of the noise."""
    fit, delays, gain = np.zeros(ofdm.width, np.complex64), list[float](), 0.0
    for _ in range(min(_MOST_PATHS, len(columns) // (2 * len(_AROUND_A_PATH)))):
        left = centred - fit[columns]
        delay = float(strongest_delays(ofdm, left, columns))
        strength = abs(np.vdot(ofdm.delay_ramp(delay)[columns], left)) ** 2 / len(columns)
        if delays and strength < _PATH_SNR * error:
            break
        delays += list(delay + _AROUND_A_PATH)
        basis = np.linalg.qr(ofdm.delay_ramp(np.array(delays)).T)[0]
        inverse = np.linalg.pinv(basis[columns])
        fit, gain = basis @ (inverse @ centred), energy(inverse) / ofdm.width
    return fit, len(delays), gain


@cache
def _basis(fft_size: int, width: int, spread_samples: float) -> Array:
    """Orthonormal columns that span the responses of all delays within +-spread."""
    subcarriers = np.r_[-width // 2 : 0, 1 : width // 2 + 1]
    gaps = np.subtract.outer(subcarriers, subcarriers)
    values, vectors = np.linalg.eigh(np.sinc(2 * spread_samples * gaps / fft_size))
    return vectors[:, values > 1e-5 * values[-1]].astype(np.float32)


@cache
def _inverses(fft_size: int, width: int, spread_samples: float, combs: int) -> Array:
    """From each comb's values to that basis' least-squares coefficients."""
    return np.linalg.pinv(_basis(fft_size, width, spread_samples)[teeth(width, combs)])
