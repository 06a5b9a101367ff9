"""What a USRP does at the edges of a burst or a capture, for simulated and emulated ones alike.

Its converters run only while samples flow. The frequency shifter starts from phase 0 each time,
the half-band filters still hold the end of the last time, and the amplifier has to come up.
"""

import cmath
import math

import numpy as np

from sim_backend.front_end import Tuning
from testbed.core.units import Array

B2XX_FILTER_SAMPLES = 20
"""Two half-band filters of 47 taps, at twice and four times the rate, and the stages around."""
N210_FILTER_SAMPLES = 10
"""One of 31 taps, and one of 7."""
_AMPLIFIER_S = 5e-6
"""Its time constant, which is an assumption."""


class BurstEdges:
    """One direction of one radio. A run is a burst or a capture, and may come in pieces."""

    def __init__(self, filter_samples: int) -> None:
        self._filter_samples = filter_samples
        self._held: Array = np.zeros(filter_samples, np.complex64)

    def sent(self, samples: Array, tuning: Tuning, start_tick: float, done: int = 0) -> Array:
        """``[samples]`` of a run that began at the station's tick, and has had ``done`` before."""
        since_s = (done + 1 + np.arange(len(samples), dtype=np.float32)) / tuning.sample_rate_hz
        gains = -np.expm1(-since_s / _AMPLIFIER_S) * _restart(tuning, start_tick).conjugate()
        return (self._filtered(samples) * gains).astype(np.complex64)

    def heard(self, samples: Array, tuning: Tuning, start_tick: float) -> Array:
        """``[..., samples]``, with the same channels each time."""
        return self._filtered(samples * _restart(tuning, start_tick))

    def _filtered(self, samples: Array) -> Array:
        held = np.broadcast_to(self._held, (*samples.shape[:-1], self._filter_samples))
        stream = np.concatenate([held, samples], axis=-1)
        self._held = stream[..., samples.shape[-1] :]
        return stream[..., : samples.shape[-1]]


def _restart(tuning: Tuning, tick: float) -> complex:
    """The phase that a shifter which never stopped would have."""
    return cmath.rect(1, math.tau * (tuning.shift_hz / tuning.sample_rate_hz * tick % 1))
