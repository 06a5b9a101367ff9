"""Bursts and captures for a radio whose converters run only while samples flow, as a USRP's do.

Its filters hold the end of one run back for the start of the next, and its amplifier starts with
the burst, so each gets a guard. Its frequency shifter starts from phase 0 with every run, so each
is turned by the phase that a shifter which never stopped would have.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from testbed.core.units import Array, phasors

_FILTER_SAMPLES = 64
_AMPLIFIER_S = 50e-6


def shifter_phasors(turns_per_sample: float, tick: int, after: Array) -> Array:
    """exp(2 pi j turns (tick + after)). A tick may be too large for a float to do that."""
    start = float(Fraction(turns_per_sample) * int(tick) % 1)
    return phasors(math.tau * ((start + turns_per_sample * after) % 1))


@dataclass(frozen=True)
class Framing:
    guard: int
    shift_turns: tuple[float, float]

    @classmethod
    def of(cls, rate_hz: float, shift_turns: tuple[float, float]) -> Self:
        return cls(_FILTER_SAMPLES + math.ceil(_AMPLIFIER_S * rate_hz), shift_turns)

    def burst(self, tick: int, samples: Array) -> tuple[int, Array]:
        """What to give the radio, for ``[channels, samples]`` to go out at a tick."""
        start = tick - self.guard
        turned = samples * shifter_phasors(self.shift_turns[0], start, np.zeros(1))
        return start, np.pad(turned.astype(np.complex64), ((0, 0), (self.guard, _FILTER_SAMPLES)))

    def window(self, tick: int, count: int) -> tuple[int, int]:
        """What to ask of the radio."""
        return tick - self.guard, count + self.guard

    def capture(self, tick: int, heard: Array) -> Array:
        """What was wanted, from what the radio gave for its ``window``."""
        turn = shifter_phasors(-self.shift_turns[1], tick - self.guard, np.zeros(1))
        return heard[:, self.guard :] * turn
