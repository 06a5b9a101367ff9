"""What one frame of pilots says about each radio, and about the loop."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from testbed.core.radio import Ticks
from testbed.core.units import Array, phasors
from testbed.link.compression import in_pilots
from testbed.modem import sounding
from testbed.modem.bending import with_bends
from testbed.modem.combs import Combs
from testbed.modem.ofdm import Ofdm
from testbed.modem.peaks import strongest_tone
from testbed.modem.smoothing import strongest_delays


@dataclass(frozen=True)
class RawCapture:
    samples: Array
    """``[channels, samples]``."""
    sent_at: Array
    """When each was sent, in samples from the burst's start."""
    ticks: Ticks
    """At which the burst and the capture started."""


@dataclass(frozen=True)
class Reading:
    """Arrays have a value for each radio. Everything is relative to the server's radio."""

    span: tuple[int, int]
    """The server's ticks at the shot's start and end."""
    ticks: Array
    """The middle of each radio's slot, to which the other values refer."""
    gains: Array
    """Amplitude gains, from full scale to full scale."""
    snrs: Array
    """On one subcarrier."""
    delays_samples: Array
    """The server's tick at which a sample arrives, less the radio's at which it was sent."""
    turns_per_sample: Array
    phases_turns: Array
    """Known up to whole turns."""
    distortions: Array
    """``[radios, subcarriers]``: the power that neither the pilots nor the noise explain, as a
    share of the pilots'."""
    channels: Array
    """complex ``[receive channels, radios]``: each channel's response over the first one's."""
    compression: float
    """The distortion by that in all radios together, as a share of their pilots."""
    symbols: int
    """In each slot."""
    shapes: Array
    """complex ``[radios, subcarriers]``: each response without its delay and its phase."""
    raw_shapes: Array
    """The same as it was read, without smoothing."""

    def phase_variances(self, ofdm: Ofdm) -> Array:
        """What noise leaves in a phase, in rad^2: 1 / (2 E), with E the whole slot's SNR."""
        return 1 / (2 * self.snrs * self.symbols * ofdm.width)

    def frequency_errors(self, ofdm: Ofdm) -> Array:
        """The standard error of a slope through those phases, in turns per sample."""
        slot_samples = self.symbols * ofdm.symbol_samples
        return np.sqrt(12 * self.phase_variances(ofdm)) / (math.tau * slot_samples)


Record = list[list[Reading]]
"""Readings in stretches. Within a stretch no radio lost its count, so phases can be compared."""


def read_slots(
    ofdm: Ofdm,
    samples: Array,
    key: int,
    amplitudes: Array,
    span: tuple[int, int],
    shapes: Array | None = None,
) -> Reading:
    """Read ``[channels, samples]``: a silent slot, then each radio's pilots.

    Delay, frequency and phase are those that the radios' own corrections left. The SNR of a radio
    that was not heard is 0. With an earlier reading's ``shapes``, delay and phase are of the whole
    response against those, and not of whichever of two equal paths seems the stronger.
    """
    count = len(amplitudes)
    grids = np.array([ofdm.demodulate(row) for row in samples])
    grids = grids.reshape(len(samples), count + 1, -1, ofdm.width)
    symbols = grids.shape[2]
    in_turn = Combs(count, symbols, 1, symbols)
    pilots = np.array([in_turn.grid(ofdm, key, slot) for slot in range(count)])
    turns_per_symbol = _rotation(ofdm, grids[0, 1:] * pilots.conj())
    from_middle = np.arange(symbols) - (symbols - 1) / 2
    grids[:, 1:] *= phasors(-math.tau * np.outer(turns_per_symbol, from_middle))[..., None]

    frame = grids[0].reshape(-1, ofdm.width)
    found = sounding.estimate(ofdm, frame, key, in_turn, amplitudes)
    delays, against = found.delays_samples, 1 if shapes is None else shapes.conj()
    if shapes is not None:
        shifts = strongest_delays(ofdm, found.responses * against)
        delays = np.where(delays == ofdm.fft_size / 2, delays, shifts)
    centred = found.responses * ofdm.delay_ramp(delays).conj()
    phases_rad = np.angle(np.sum(centred * against, axis=1)).astype(float)
    powers = np.maximum(np.mean(np.abs(centred) ** 2, axis=1) - found.error_powers, 1e-30)
    arriving = powers * amplitudes**2
    raw = grids[:, 1:] * pilots.conj()
    matched = np.sum(raw.mean(axis=2) * found.responses.conj(), axis=-1)
    return Reading(
        span=span,
        ticks=span[0] + symbols * ofdm.symbol_samples * (np.arange(count) + 1.5),
        gains=np.sqrt(powers) / ofdm.full_power,
        snrs=found.heard * arriving / found.noise_power,
        delays_samples=delays,
        turns_per_sample=turns_per_symbol / ofdm.symbol_samples,
        phases_turns=phases_rad / math.tau,
        distortions=(raw[0].var(axis=1, ddof=1) - found.noise_power) / arriving[:, None],
        channels=matched / np.where(matched[0] == 0, 1, matched[0]),
        compression=in_pilots(
            with_bends(ofdm, frame, key, in_turn, amplitudes, found), found.heard
        ),
        symbols=symbols,
        shapes=centred * phasors(-phases_rad)[:, None],
        raw_shapes=raw[0].mean(axis=1) * ofdm.delay_ramp(-delays) * phasors(-phases_rad)[:, None],
    )


def _rotation(ofdm: Ofdm, raw: Array) -> Array:
    """Turns from one symbol to the next of each slot's strongest path, ``[slots]``."""
    band = np.zeros((*raw.shape[:2], ofdm.width + 1), np.complex64)
    band[..., ofdm.subcarriers + ofdm.width // 2] = raw
    paths = fft.fft(band, 2 * ofdm.fft_size)
    strongest = np.sum(np.abs(paths) ** 2, axis=1).argmax(axis=-1)
    return strongest_tone(paths[np.arange(len(raw)), :, strongest]).astype(float)
