"""A radio's analog parts and converters: between samples and square roots of watts."""

import cmath
import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from sim_backend.analog import compress
from sim_backend.noise import NoiseStream
from testbed.core.config.simulation import DC_REFERENCE_DBFS, Simulation, given_or
from testbed.core.seeds import generator
from testbed.core.units import Array, amplitude, from_db, phasors, watts


@dataclass(frozen=True)
class Tuning:
    """One direction of a radio. Full scale is the nominal power of a unit-magnitude sample."""

    carrier_hz: float
    sample_rate_hz: float
    full_scale_dbm: float
    shift_hz: float = 0.0
    """The carrier less the local oscillator, if a digital shifter makes up a difference."""
    locks: int = 0
    """How often the synthesizer has locked anew, each time in another phase."""
    late_noise_dbfs_per_hz: float = -math.inf
    """A receiver's noise from behind its gain control."""


def quantize(samples: Array, bits: int, full_scale: float = 1.0) -> tuple[Array, bool]:
    """Round I and Q to a two's-complement converter's steps; also says if any was out of range.

    An input of 1 comes out as ``full_scale``.
    """
    steps = 2 ** (bits - 1)
    rails = np.ascontiguousarray(samples, np.complex64).view(np.float32) * steps
    peak = float(max(rails[rails.argmax()], -rails[rails.argmin()])) if rails.size else 0.0
    np.rint(rails, out=rails)
    if peak > steps - 1:
        np.clip(rails, -steps, steps - 1, out=rails)
    rails *= full_scale / steps
    return rails.view(np.complex64), peak > steps


def _line(level_db: float, degrees: float | None, drawn_turns: float) -> complex:
    radians = math.tau * drawn_turns if degrees is None else math.radians(degrees)
    return cmath.rect(amplitude(level_db), radians)


class Chain:
    """One direction's impairments: y = x + image conj(x) + dc, a gain error and a delay.

    It may add noise of its own, and a transmitter's amplifier may compress all of that.
    The phase is random after any change of carrier or rate, and each gain adds a random phase of
    its own to that. DC and the image belong to the local oscillator: a shifter moves them off the
    carrier, and out of the band if it shifts by more than half the rate.
    """

    def __init__(self, seed: int, radio: int, direction: str, simulation: Simulation) -> None:
        self._rng = rng = generator(seed, f"{direction} chain", radio)
        self.bits = simulation.converter_bits
        own = simulation.of_station(radio)
        self.gain_error_db = given_or(
            own.gain_error_db, simulation.gain_error_db * rng.uniform(-1, 1)
        )
        self.delay_samples = given_or(
            own.delay_samples, simulation.max_delay_samples * rng.random()
        )
        self.late_samples = 0.0
        """By this fraction of a sample a receiver samples after its station's ticks."""
        image_dbc = given_or(own.image_dbc, simulation.image_dbc)
        self.image = _line(image_dbc, own.image_deg, rng.random())
        dc_dbfs = given_or(own.dc_dbc, simulation.dc_dbc) + DC_REFERENCE_DBFS
        self.dc = _line(dc_dbfs, own.dc_deg, rng.random())
        self._compression_dbfs = (
            simulation.compression_dbfs if own.compression_dbfs is None else own.compression_dbfs
        )
        self._noise_power = 0.0 if own.noise_dbfs is None else from_db(own.noise_dbfs)
        self._noise = NoiseStream(generator(seed, f"{direction} noise", radio))
        self._of_gain = partial(generator, seed, f"{direction} gain", radio)
        self.phase_turns = 0.0
        self._tuned: tuple[float, float, int, float] | None = None
        """The carrier, rate and lock, and the phase without the gain's."""
        self.tuning = Tuning(carrier_hz=2.4e9, sample_rate_hz=1e6, full_scale_dbm=-200.0)

    def tune(self, tuning: Tuning) -> None:
        if self._tuned and tuning == self.tuning:
            return
        band = tuning.carrier_hz, tuning.sample_rate_hz, tuning.locks
        of_gain = self._of_gain(round(1000 * tuning.full_scale_dbm)).random()
        if self._tuned is None or self._tuned[:3] != band:
            self._tuned = (*band, self._rng.random() - of_gain)
        self.tuning, self.phase_turns = tuning, (self._tuned[3] + of_gain) % 1

    def radiate(self, samples: Array, tick: float = 0) -> tuple[Array, bool]:
        """What the antenna sends for these samples, and whether the DAC clipped."""
        scale = math.sqrt(watts(self.tuning.full_scale_dbm + self.gain_error_db))
        converted, clipped = quantize(samples, self.bits, scale)
        sent = self._with_noise(self._impair(converted, scale, tick), scale, tick)
        if self._compression_dbfs is not None:
            sent = compress(sent, scale * amplitude(self._compression_dbfs))
        return sent, clipped

    def digitize(self, field: Array, tick: float = 0) -> tuple[Array, bool]:
        """The samples for what the antenna hears, and whether the ADC clipped."""
        scale = 1 / math.sqrt(watts(self.tuning.full_scale_dbm - self.gain_error_db))
        heard = self._with_noise(self._impair(field * scale, 1.0, tick), 1.0, tick)
        return quantize(heard, self.bits)

    def _with_noise(self, samples: Array, full_scale: float, tick: float) -> Array:
        if not self._noise_power:
            return samples
        power = self._noise_power * full_scale**2
        return samples + self._noise.at(math.floor(tick), len(samples), power)

    def _impair(self, samples: Array, full_scale: float = 1.0, tick: float = 0) -> Array:
        if shift := self.tuning.shift_hz / self.tuning.sample_rate_hz:
            if abs(shift) >= 0.5:
                return samples
            oscillator = phasors(-math.tau * (shift * (tick + np.arange(len(samples))) % 1))
            return samples + oscillator * (
                self.image * oscillator * samples.conj() + self.dc * full_scale
            )
        result = samples.conj()
        result *= self.image
        result += samples
        result += self.dc * full_scale
        return result
