"""OFDM with a cyclic prefix and an empty DC subcarrier."""

from copy import copy
from typing import NamedTuple

import numpy as np

from testbed.core.config.bench import Modem
from testbed.core.seeds import generator
from testbed.core.units import Array, amplitude, phasors
from testbed.modem.fourier import fft, ifft

_QPSK = np.exp(1j * np.pi * (np.arange(4) + 0.5) / 2).astype(np.complex64)


class Placement(NamedTuple):
    """Where a radio starts a burst, and how it bends it so that it lands on the server's grid."""

    tick: int
    delay_samples: float = 0.0
    drift: float = 0.0
    """Further delay for each sample sent: how much faster the radio's clock runs."""
    phase_turns: float = 0.0
    turns_per_sample: float = 0.0


class Ofdm:
    """Transforms are unitary, and a symbol of magnitude 1 stands for a device's full power."""

    def __init__(self, modem: Modem) -> None:
        self.fft_size = modem.fft_size
        self.prefix = modem.cyclic_prefix
        self.width = modem.subcarriers
        self.full_power = amplitude(-modem.backoff_db)
        half = modem.subcarriers // 2
        self.subcarriers = np.r_[-half:0, 1 : half + 1]

    @property
    def symbol_samples(self) -> int:
        return self.fft_size + self.prefix

    def with_prefix(self, prefix: int | None) -> "Ofdm":
        other = copy(self)
        other.prefix = prefix or self.prefix
        return other

    def delay_ramp(self, delay_samples: Array | float) -> Array:
        """The frequency response of a delay, ``[..., subcarriers]``."""
        radians = -2 * np.pi / self.fft_size * self.subcarriers
        return phasors(np.multiply.outer(delay_samples, radians))

    def modulate(self, grid: Array, placement: Placement) -> Array:
        """``[..., symbols, subcarriers]`` to ``[..., samples]``."""
        middles = (np.arange(grid.shape[-2]) + 0.5) * self.symbol_samples
        delays = placement.delay_samples + placement.drift * middles if placement.drift else None
        ramp = self.delay_ramp(placement.delay_samples if delays is None else delays)
        bins = np.zeros((*grid.shape[:-1], self.fft_size), np.complex64)
        bins[..., self.subcarriers] = grid * (ramp * self.full_power)
        bodies = ifft(bins, out=bins)
        symbols = np.concatenate([bodies[..., -self.prefix :], bodies], axis=-1)
        samples = symbols.reshape(*grid.shape[:-2], -1)
        if placement.turns_per_sample or placement.phase_turns:
            turns = placement.turns_per_sample * np.arange(samples.shape[-1])
            samples *= phasors(2 * np.pi * ((turns + placement.phase_turns) % 1))
        return samples

    def demodulate(self, samples: Array) -> Array:
        """``[samples]`` to ``[symbols, subcarriers]``, in units of the receiver's full scale.

        The window starts in the middle of the prefix, so a signal may be early as well as late.
        """
        early = self.prefix // 2
        start = self.prefix - early
        bodies = samples.reshape(-1, self.symbol_samples)[:, start : start + self.fft_size]
        return fft(bodies)[:, self.subcarriers] * self.delay_ramp(-early)


def pilots(purpose: str, shot_id: int, shape: tuple[int, ...], *indices: int) -> Array:
    """QPSK values that only this shot has, so that a stale capture matches nothing."""
    return _QPSK[generator(shot_id, purpose, *indices).integers(4, size=shape)]
