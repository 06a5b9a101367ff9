"""Sounding: each device sends pilots in a time slot of its own, after one silent slot."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from testbed.core.units import Array
from testbed.modem.ofdm import Ofdm, pilots
from testbed.modem.peaks import strongest_tone

HEARD_SNR = 20.0
"""A slot's pilots together must be this far above noise; noise alone is once in 10^6 slots."""

_DELAY_SPREADS = (0.0, 0.02, 0.25, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
_ORDER_PENALTY = 2.5


@dataclass(frozen=True)
class Estimates:
    """Arrays have a row for each slot."""

    responses: Array
    """complex64 ``[slots, subcarriers]``: what arrives of a symbol sent at full power."""
    delays_samples: Array
    error_powers: Array
    """The expected squared error of a response, for each subcarrier."""
    heard: Array
    """1 where the pilots stood clear of the noise, else 0."""
    noise_power: float

    @property
    def reach(self) -> Array:
        """The amplitude at which a device arrives, pre-equalised, at full power.

        It is the harmonic mean over subcarriers, which keeps the energy limit under multipath.
        """
        powers = np.maximum(np.abs(self.responses).astype(float) ** 2, 1e-60)
        return self.heard / np.sqrt(np.mean(1 / powers, axis=-1))


def slot_pilots(ofdm: Ofdm, shot_id: int, slot: int, symbols: int) -> Array:
    return pilots("sounding", shot_id, (symbols, ofdm.width), slot)


def estimate(
    ofdm: Ofdm, grid: Array, shot_id: int, amplitudes: Array, least_noise: float = 1e-20
) -> Estimates:
    """Estimate the channels from a whole frame, given each slot's pilot amplitude.

    A converter reads silence below one step as no noise at all; ``least_noise`` is its own.
    """
    silence, *slots = grid.reshape(len(amplitudes) + 1, -1, ofdm.width)
    symbols = len(silence)
    noise_power = max(float(np.mean(np.abs(silence) ** 2)), least_noise)
    raw = np.array(
        [
            (values * slot_pilots(ofdm, shot_id, slot, symbols).conj()).mean(axis=0)
            for slot, values in enumerate(slots)
        ]
    )
    raw_error = noise_power / symbols

    band = np.zeros((len(raw), ofdm.width + 1), np.complex64)
    band[:, ofdm.subcarriers + ofdm.width // 2] = raw
    delays = -strongest_tone(band) * ofdm.fft_size
    ramps = ofdm.delay_ramp(delays)
    centred = raw * ramps.conj()
    heard = np.abs(centred.mean(axis=1)) ** 2 * ofdm.width > HEARD_SNR * raw_error
    smooth, orders = _smooth(ofdm, centred, raw_error)
    return Estimates(
        responses=(smooth * ramps / amplitudes[:, None]).astype(np.complex64),
        delays_samples=delays.astype(float),
        error_powers=raw_error * (orders + 0.5) / ofdm.width / amplitudes**2,
        heard=heard.astype(float),
        noise_power=noise_power,
    )


def _smooth(ofdm: Ofdm, centred: Array, raw_error: float) -> tuple[Array, Array]:
    """Project each row on the narrowest delay spread that explains it (Mallows' Cp).

    A flat channel keeps one coefficient and so 1/192 of the noise; multipath keeps what it needs.
    """
    bases = [
        _basis(ofdm.fft_size, ofdm.width, spread)
        for spread in _DELAY_SPREADS
        if spread <= ofdm.prefix
    ]
    fits = np.array([(centred @ basis) @ basis.T for basis in bases] + [centred])
    orders = np.array([basis.shape[1] for basis in bases] + [ofdm.width])
    residuals = np.sum(np.abs(fits - centred) ** 2, axis=-1)
    best = np.argmin(residuals + _ORDER_PENALTY * raw_error * orders[:, None], axis=0)
    return fits[best, np.arange(len(centred))], orders[best]


@cache
def _basis(fft_size: int, width: int, spread_samples: float) -> Array:
    """Orthonormal columns that span the responses of all delays within +-spread."""
    subcarriers = np.r_[-width // 2 : 0, 1 : width // 2 + 1]
    gaps = np.subtract.outer(subcarriers, subcarriers)
    values, vectors = np.linalg.eigh(np.sinc(2 * spread_samples * gaps / fft_size))
    return vectors[:, values > 1e-5 * values[-1]].astype(np.complex64)
