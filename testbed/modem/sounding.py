"""Sounding: each device sends pilots in a time slot of its own, after one silent slot."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from testbed.core.units import Array, energy
from testbed.modem.fourier import fft
from testbed.modem.ofdm import Ofdm, pilots
from testbed.modem.peaks import strongest_tone

HEARD_SNR = 20.0
"""A slot's pilots together must be this far above noise; noise alone is once in 10^6 slots."""

_DELAY_SPREADS = (0.0, 0.02, 0.25, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
_ORDER_PENALTY = 2.5
_NARROW_ORDER = 8
_MOST_PATHS = 8
_PATH_SNR = 14.0
_AROUND_A_PATH = np.array([-0.4, 0.0, 0.4])
_DISTURBED = 1.5
_OWN_PILOTS = 0.85 * HEARD_SNR
"""The same test against all that a slot holds. What is only just heard still passes it."""


@dataclass(frozen=True)
class Estimates:
    """Arrays have a row for each slot."""

    responses: Array
    """complex64 ``[slots, subcarriers]``: what arrives of a symbol sent at full power."""
    delays_samples: Array
    """Half the transform's length where a slot holds something other than its pilots."""
    error_powers: Array
    """The expected squared error of a response, for each subcarrier."""
    heard: Array
    """1 where the pilots stood clear of the noise, else 0."""
    noise_power: float
    turns_per_sample: Array
    """The frequency offset that shows within a slot: coarse, but free of any ambiguity."""
    turns_errors: Array
    """Its standard deviation."""
    antennas: Array | None = None
    """complex ``[slots, antennas]``, if each was sounded; the responses are then their rms."""

    @property
    def gains(self) -> Array:
        """The rms of each response; 0 if it was not heard."""
        return self.heard * np.sqrt(np.mean(np.abs(self.responses).astype(float) ** 2, axis=-1))


def slot_pilots(ofdm: Ofdm, shot_id: int, slot: int, symbols: int) -> Array:
    return pilots("sounding", shot_id, (symbols, ofdm.width), slot)


def estimate(
    ofdm: Ofdm, grid: Array, shot_id: int, amplitudes: Array, least_noise: float = 1e-20
) -> Estimates:
    """Estimate the channels from a whole frame, given each slot's pilot amplitude.

    A converter reads silence below one step as no noise at all; ``least_noise`` is its own.
    """
    values, noise_power = _despread(ofdm, grid, shot_id, len(amplitudes), least_noise)
    symbols = values.shape[-2]
    raw, raw_error = values.mean(axis=-2), noise_power / symbols
    delays = strongest_delays(ofdm, raw)
    ramps = ofdm.delay_ramp(delays)
    centred = raw * ramps.conj()
    heard = np.abs(centred.mean(axis=1)) ** 2 * ofdm.width > HEARD_SNR * raw_error
    errors = _disturbances(values, noise_power) / symbols
    smooth, orders = _smooth(ofdm, centred, errors)
    turns, turns_errors = _frequencies(ofdm, values, smooth * ramps, raw_error)
    return Estimates(
        responses=(smooth * ramps / amplitudes[:, None]).astype(np.complex64),
        delays_samples=_trusted(ofdm, delays, heard, values * ramps.conj()[:, None]),
        error_powers=errors * (orders + 0.5) / ofdm.width / amplitudes**2,
        heard=heard.astype(float),
        noise_power=noise_power,
        turns_per_sample=turns,
        turns_errors=turns_errors,
    )


def estimate_antennas(
    ofdm: Ofdm, grids: Array, shot_id: int, amplitudes: Array, least_noise: float = 1e-20
) -> Estimates:
    """One gain for each slot and antenna, from ``[antennas, symbols, subcarriers]``.

    A slot has one delay, that of its strongest antenna, so its gains keep their relative phases.
    """
    values, noise_power = _despread(ofdm, grids, shot_id, len(amplitudes), least_noise)
    raw, error = values.mean(axis=-2), noise_power / values.shape[-2] / ofdm.width
    own_delays = strongest_delays(ofdm, raw)
    peaks = np.abs((raw * ofdm.delay_ramp(-own_delays)).mean(axis=-1)) ** 2
    best = peaks.argmax(axis=0), np.arange(len(amplitudes))
    heard = peaks[best] > (HEARD_SNR + math.log(len(grids))) * error
    delays = np.where(heard, own_delays[best], 0.0)
    ramps = ofdm.delay_ramp(delays)
    gains = (raw * ramps.conj()).mean(axis=-1)
    rms = np.sqrt(np.mean(np.abs(gains) ** 2, axis=0))
    strongest = gains[best][:, None] * ramps
    turns, turns_errors = _frequencies(ofdm, values[best], strongest, error * ofdm.width)
    return Estimates(
        responses=((rms / amplitudes)[:, None] * ramps).astype(np.complex64),
        delays_samples=_trusted(ofdm, delays, heard, values[best] * ramps.conj()[:, None]),
        error_powers=error / amplitudes**2,
        heard=heard.astype(float),
        noise_power=noise_power,
        turns_per_sample=turns,
        turns_errors=turns_errors,
        antennas=np.ascontiguousarray((gains / amplitudes).T, complex),
    )


def _despread(
    ofdm: Ofdm, grid: Array, shot_id: int, slots: int, least_noise: float
) -> tuple[Array, float]:
    """``[..., slots, symbols, subcarriers]`` less their pilots, and the silent slot's power."""
    frame = grid.reshape(*grid.shape[:-2], slots + 1, -1, ofdm.width)
    sent = np.array([slot_pilots(ofdm, shot_id, slot, frame.shape[-2]) for slot in range(slots)])
    noise_power = float(np.mean(np.abs(frame[..., 0, :, :]) ** 2))
    return frame[..., 1:, :, :] * sent.conj(), max(noise_power, least_noise)


def _disturbances(values: Array, noise_power: float) -> Array:
    """Each slot's noise, or if that is clearly more, its scatter from symbol to symbol: a strong
    device's image is no detail of its channel."""
    if values.shape[-2] == 1:
        return np.full(len(values), noise_power)
    scatter = values.var(axis=-2, ddof=1).mean(axis=-1).astype(float)
    return np.where(scatter > _DISTURBED * noise_power, scatter, noise_power)


def strongest_delays(ofdm: Ofdm, raw: Array) -> Array:
    """Of responses ``[..., subcarriers]``, in samples."""
    band = np.zeros((*raw.shape[:-1], ofdm.width + 1), np.complex64)
    band[..., ofdm.subcarriers + ofdm.width // 2] = raw
    return -strongest_tone(band) * ofdm.fft_size


def _trusted(ofdm: Ofdm, delays: Array, heard: Array, centred: Array) -> Array:
    """Pilots that slipped by a symbol or more are louder than noise, but match at no delay.

    Their best match falls anywhere, also where it looks like a faint device that is on time.
    ``centred`` is ``[slots, symbols, subcarriers]``; any frequency offset may give the match.
    """
    match = np.max(np.abs(fft(centred.mean(axis=-1))) ** 2, axis=-1) * ofdm.width
    foreign = match < _OWN_PILOTS * np.mean(np.abs(centred) ** 2, axis=(-2, -1))
    return np.where(heard & foreign, ofdm.fft_size / 2, delays).astype(float)


def _frequencies(
    ofdm: Ofdm, values: Array, responses: Array, raw_error: float
) -> tuple[Array, Array]:
    """The phase slope over a slot's symbols, and its Cramer-Rao deviation, in turns a sample."""
    symbols = values.shape[-2]
    if symbols == 1:
        return np.zeros(len(values)), np.ones(len(values))
    matched = np.einsum("nsk,nk->ns", values, responses.conj()).astype(complex)
    snr = np.maximum(np.sum(np.abs(responses).astype(float) ** 2, axis=-1) / raw_error, 1e-9)
    deviations = np.sqrt(6 / (snr * (symbols**2 - 1))) / math.tau
    return strongest_tone(matched) / ofdm.symbol_samples, deviations / ofdm.symbol_samples


def _smooth(ofdm: Ofdm, centred: Array, errors: Array) -> tuple[Array, Array]:
    """Project each row on the narrowest delay spread, or the fewest paths, that explain it (Cp).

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
    costs = residuals + _ORDER_PENALTY * errors * orders[:, None]
    best = np.argmin(costs, axis=0), np.arange(len(centred))
    smooth, chosen = fits[best], orders[best[0]]
    band = np.insert(centred - smooth, ofdm.width // 2, 0, axis=-1)
    left = 2 * np.max(np.abs(fft(band, 2 * ofdm.width)) ** 2, axis=-1)
    for row in np.flatnonzero((chosen > _NARROW_ORDER) | (left > 0.8 * _PATH_SNR * errors)):
        fit, order = _fit_paths(ofdm, centred[row], errors[row])
        if energy(fit - centred[row]) + _ORDER_PENALTY * errors[row] * order < costs[best][row]:
            smooth[row], chosen[row] = fit, order
    return smooth, chosen


def _fit_paths(ofdm: Ofdm, centred: Array, error: float) -> tuple[Array, int]:
    """Add the strongest path that is left, for as long as it stands clear of the noise."""
    fit, delays = np.zeros_like(centred), list[float]()
    for _ in range(_MOST_PATHS):
        delay = float(strongest_delays(ofdm, centred - fit))
        strength = abs(np.vdot(ofdm.delay_ramp(delay), centred - fit)) ** 2 / ofdm.width
        if delays and strength < _PATH_SNR * error:
            break
        delays += list(delay + _AROUND_A_PATH)
        basis = np.linalg.qr(ofdm.delay_ramp(np.array(delays)).T)[0]
        fit = basis @ (centred @ basis.conj())
    return fit, len(delays)


@cache
def _basis(fft_size: int, width: int, spread_samples: float) -> Array:
    """Orthonormal columns that span the responses of all delays within +-spread."""
    subcarriers = np.r_[-width // 2 : 0, 1 : width // 2 + 1]
    gaps = np.subtract.outer(subcarriers, subcarriers)
    values, vectors = np.linalg.eigh(np.sinc(2 * spread_samples * gaps / fft_size))
    return vectors[:, values > 1e-5 * values[-1]].astype(np.complex64)
