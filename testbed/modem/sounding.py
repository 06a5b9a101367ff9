"""What a sounding says of each device: its response, delay and frequency, and if it is there."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.core.units import Array, phasors
from testbed.modem.combs import Combs
from testbed.modem.fourier import fast_length, fft
from testbed.modem.ofdm import Ofdm
from testbed.modem.peaks import strongest_tone
from testbed.modem.smoothing import smoothed, strongest_delays

HEARD_SNR = 20.0
"""A slot's pilots together must be this far above noise; noise alone is once in 10^6 slots."""

_DISTURBED = 1.5
_OWN_PILOTS = 0.85 * HEARD_SNR
"""The same test against all that a slot holds. What is only just heard still passes it."""
_LOUD = 2.0
_CROSSTALK = 0.1
"""Of a group's mean power: images and DC put less than this on a comb."""
_NEAR_SAMPLES = 2.0
_CLEARLY_BETTER = 15.0
"""Over the noise. With less, a faint device is taken to be on time."""
_TURNING_SIGMAS = 5.0
_UNEXPLAINED = 6.0


@dataclass(frozen=True)
class Estimates:
    """Arrays have a row for each slot, and refer to its middle."""

    responses: Array
    """complex64 ``[slots, subcarriers]``: what arrives of a symbol sent at full power."""
    delays_samples: Array
    """Half the transform's length where a slot holds something other than its pilots."""
    error_powers: Array
    """The expected squared error of a response, for each subcarrier."""
    unexplained: Array
    """The part of that which is detail too fine for its comb."""
    heard: Array
    """1 where the pilots stood clear of the noise, else 0."""
    noise_power: float
    turns_per_sample: Array
    """The frequency offset that shows within a slot: coarse, but free of any ambiguity."""
    turns_errors: Array
    """Its standard deviation."""
    antennas: Array | None = None
    """complex ``[slots, antennas]``, if each was sounded; the responses are then their rms."""
    path_errors: Array | None = None
    """Otherwise, the expected squared error of the gain at any one delay."""
    bends: Array | None = None
    """``[slots, 2]``: each amplifier's bend and its variance, once ``with_bends`` has them."""

    @property
    def gains(self) -> Array:
        """The rms of each response; 0 if it was not heard."""
        return self.heard * np.sqrt(np.mean(np.abs(self.responses).astype(float) ** 2, axis=-1))


def estimate(
    ofdm: Ofdm,
    grid: Array,
    shot_id: int,
    combs: Combs,
    amplitudes: Array,
    least_noise: float = 1e-20,
) -> Estimates:
    """Estimate the channels from a whole frame, given each slot's pilot amplitude.

    A converter reads silence below one step as no noise at all; ``least_noise`` is its own.
    """
    slots = _Slots(ofdm, grid[None], shot_id, combs, least_noise)
    smooth = smoothed(ofdm, slots.centred[0], slots.errors, combs.combs)
    unexplained = smooth.residuals * (smooth.residuals > _UNEXPLAINED * slots.errors)
    responses = smooth.responses * ofdm.delay_ramp(slots.delays)
    turns, turns_errors = slots.frequencies(responses)
    return Estimates(
        responses=(responses / amplitudes[:, None]).astype(np.complex64),
        delays_samples=np.where(slots.foreign, ofdm.fft_size / 2, slots.delays),
        error_powers=(slots.errors * smooth.noise_gains + unexplained) / amplitudes**2,
        unexplained=unexplained / amplitudes**2,
        heard=(slots.own | slots.foreign).astype(float),
        noise_power=slots.noise_power,
        turns_per_sample=turns,
        turns_errors=turns_errors,
        path_errors=(slots.errors / slots.centred.shape[-1] + unexplained) / amplitudes**2,
    )


def estimate_antennas(
    ofdm: Ofdm,
    grids: Array,
    shot_id: int,
    combs: Combs,
    amplitudes: Array,
    least_noise: float = 1e-20,
) -> Estimates:
    """One gain for each slot and antenna, from ``[antennas, symbols, subcarriers]``.

    A slot has one delay, that of its strongest antenna, so its gains keep their relative phases.
    """
    slots = _Slots(ofdm, grids, shot_id, combs, least_noise)
    gains, ramps = slots.centred.mean(axis=-1), ofdm.delay_ramp(slots.delays)
    rms = np.sqrt(np.mean(np.abs(gains) ** 2, axis=0))
    turns, turns_errors = slots.frequencies(gains[slots.best][:, None] * ramps)
    return Estimates(
        responses=((rms / amplitudes)[:, None] * ramps).astype(np.complex64),
        delays_samples=np.where(slots.foreign, ofdm.fft_size / 2, slots.delays),
        error_powers=slots.errors / slots.centred.shape[-1] / amplitudes**2,
        unexplained=np.zeros(combs.slots),
        heard=(slots.own | slots.foreign).astype(float),
        noise_power=slots.noise_power,
        turns_per_sample=turns,
        turns_errors=turns_errors,
        antennas=np.ascontiguousarray((gains / amplitudes).T, complex),
    )


class _Slots:
    """Each slot's pilots on each antenna, found in frequency and in delay."""

    def __init__(
        self, ofdm: Ofdm, grids: Array, shot_id: int, combs: Combs, least_noise: float
    ) -> None:
        self._ofdm, self._columns = ofdm, combs.columns(ofdm)
        values, silence = combs.despread(ofdm, shot_id, grids)
        self.noise_power = max(silence, least_noise)
        noise = self.noise_power / combs.boost(ofdm) ** 2
        antennas, _, symbols, _ = values.shape
        self._coarse = _clear_turns(values, noise)
        from_middle = np.arange(symbols) - (symbols - 1) / 2
        values = values * phasors(-math.tau * np.outer(self._coarse, from_middle))[..., None]
        raw = values.mean(axis=-2)

        disturbances = _disturbances(values, noise)
        self.errors = disturbances / symbols
        """Of a subcarrier's mean over the symbols."""
        delays, matches = self._delays(raw)
        self.best = matches.argmax(axis=0), np.arange(combs.slots)
        self._values = values[self.best]
        powers = np.mean(np.abs(self._values) ** 2, axis=(-2, -1))
        least = np.maximum((HEARD_SNR + math.log(antennas)) * noise, _OWN_PILOTS * powers)
        self.own = matches[self.best] * symbols > least
        # Pilots that slipped by a symbol or more are louder than noise, but match at no delay.
        groups = np.arange(combs.slots) // combs.combs
        around = (np.bincount(groups, powers) / np.bincount(groups))[groups]
        self.foreign = ~self.own & (powers > np.maximum(_LOUD * noise, _CROSSTALK * around))
        self.delays = np.where(self.own, delays[self.best], 0.0)
        self.centred = raw * self._on_combs(ofdm.delay_ramp(-self.delays))
        """``[antennas, slots, teeth]``, without the delays."""

    def frequencies(self, responses: Array) -> tuple[Array, Array]:
        """The phase slope over a slot, and its Cramer-Rao deviation, in turns a sample."""
        symbols, responses = self._values.shape[-2], self._on_combs(responses)
        if symbols == 1:
            return np.zeros(len(responses)), np.ones(len(responses))
        matched = np.einsum("nsk,nk->ns", self._values, responses.conj()).astype(complex)
        snr = np.maximum(np.sum(np.abs(responses).astype(float) ** 2, axis=-1) / self.errors, 1e-9)
        deviations = np.sqrt(6 / (snr * (symbols**2 - 1))) / math.tau
        turns = self._coarse + strongest_tone(matched, min(1 / symbols, 0.5))
        return turns / self._ofdm.symbol_samples, deviations / self._ofdm.symbol_samples

    def _on_combs(self, rows: Array) -> Array:
        return rows[..., np.arange(len(self._columns))[:, None], self._columns]

    def _delays(self, raw: Array) -> tuple[Array, Array]:
        """The strongest path's, and the energy of its match; ``[antennas, slots]``."""
        ofdm, columns = self._ofdm, self._columns
        delays = np.array([strongest_delays(ofdm, raw, columns, x) for x in (_NEAR_SAMPLES, None)])
        centred = raw * self._on_combs(ofdm.delay_ramp(-delays))
        near, anywhere = np.abs(centred.sum(axis=-1)).astype(float) ** 2 / raw.shape[-1]
        far = anywhere > near + _CLEARLY_BETTER * self.errors
        return np.where(far, delays[1], delays[0]).astype(float), np.where(far, anywhere, near)


def _clear_turns(values: Array, noise: float) -> Array:
    """Each slot's turns from one symbol to the next, where they plainly weaken its mean."""
    antennas, slots, symbols, teeth = values.shape
    if symbols == 1:
        return np.zeros(slots)
    size = fast_length(4 * symbols)
    spectra = np.sum(np.abs(fft(values.mT, size)) ** 2, axis=(0, 2)) * size / symbols
    peak = spectra.argmax(axis=-1)
    before, at, after = (spectra[np.arange(slots), (peak + by) % size] for by in (-1, 0, 1))
    step = (before - after) / (2 * np.minimum(before - 2 * at + after, -1e-300))
    scatter = np.maximum((spectra.mean(axis=-1) - at / symbols) / (antennas * teeth), noise)
    least = _TURNING_SIGMAS * math.sqrt(2 * antennas * teeth) * scatter
    clear = at - spectra[:, 0] > least
    return np.where(clear, ((peak + step) / size + 0.5) % 1 - 0.5, 0.0)


def _disturbances(values: Array, noise: float) -> Array:
    """Each slot's noise, or if that is clearly more, its scatter from symbol to symbol: a strong
    device's image is no detail of its channel."""
    if values.shape[-2] == 1:
        return np.full(values.shape[1], noise)
    scatter = values.var(axis=-2, ddof=1).mean(axis=(0, -1)).astype(float)
    return np.where(scatter > _DISTURBED * noise, scatter, noise)
