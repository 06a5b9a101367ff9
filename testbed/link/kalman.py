"""An oscillator's phase, frequency and drift, and a Kalman filter's belief about them.

They are in rad, rad/s and rad/s^2. Each of the three is a random walk on top of the next one's
integral, and a ``levels`` array ``[..., 3]`` has the variance that each walk gains in a second.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from testbed.core.units import Array

PHASE, FREQUENCY, DRIFT = range(3)
AMBIGUOUS_RAD2 = 1.5
"""A phase of more variance may have gained whole turns, so it says nothing of the frequency."""

_UNKNOWN_RAD2 = 100.0
_LATER = np.arange(3) - np.arange(3)[:, None]
_FACTORIALS = np.array([1, 1, 2])
_MOVES = np.triu(1 / _FACTORIALS[np.abs(_LATER)])
_POWERS = np.maximum(_LATER.T[:, :, None] + _LATER.T[:, None, :] + 1, 1)
_SPREADS = _MOVES.T[:, :, None] * _MOVES.T[:, None, :] / _POWERS
"""Walk k adds its level times ``_SPREADS[k]`` times the time to the ``_POWERS[k]``."""


def movement(seconds: Array | float) -> Array:
    """``[..., 3, 3]``, from a state to the state so much later."""
    return _MOVES * np.asarray(seconds)[..., None, None] ** np.abs(_LATER)


def wander(levels: Array, seconds: Array | float) -> Array:
    """The covariance ``[..., 3, 3]`` that so much time adds."""
    unit = _SPREADS * np.abs(seconds)[..., None, None, None] ** _POWERS
    return np.einsum("...k,...kij->...ij", levels, unit)


def blur(levels: Array, span_s: Array | float) -> Array:
    """The variance that wander adds to a frequency which is read over so much time."""
    return levels[..., PHASE] / span_s + levels[..., FREQUENCY] * span_s / 12


@dataclass(frozen=True)
class Belief:
    mean: Array
    """``[..., 3]``."""
    spread: Array
    """Its covariance, ``[..., 3, 3]``."""

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.mean[index], self.spread[index])

    def variance(self, which: int) -> Array:
        return self.spread[..., which, which]

    def after(self, seconds: Array | float, levels: Array) -> Self:
        move = movement(seconds)
        spread = move @ self.spread @ move.mT + wander(levels, seconds)
        return type(self)((move @ self.mean[..., None])[..., 0], spread)

    def surprised(self, which: int, by: Array | float, noise: Array) -> Self:
        """After a reading, with noise of that variance, that was so much more than expected."""
        shared = self.spread[..., which]
        gain = shared / (self.variance(which) + noise)[..., None]
        spread = self.spread - gain[..., :, None] * shared[..., None, :]
        return type(self)(self.mean + gain * np.asarray(by)[..., None], spread)

    def given(self, reading: "Reading", levels: Array) -> Self:
        noise = reading.frequency_noise + blur(levels, reading.span_s)
        belief = self.surprised(FREQUENCY, reading.frequency - self.mean[..., FREQUENCY], noise)
        return belief.given_phase(reading.phase, reading.phase_noise)

    def given_phase(self, phase: Array, noise: Array, jumped: Array | bool = False) -> Self:
        surprise = wrapped(phase - self.mean[..., PHASE])
        lost = (self.variance(PHASE) + noise > AMBIGUOUS_RAD2) | jumped
        belief = self.afresh(self.mean[..., PHASE] + surprise, _UNKNOWN_RAD2, lost)
        return belief.surprised(PHASE, surprise * ~lost, noise)

    def afresh(
        self, phase: Array | float, noise: Array | float, where: Array | bool = True
    ) -> Self:
        """With a phase that owes nothing to the earlier ones."""
        mean, spread = self.mean.copy(), self.spread.copy()
        mean[..., PHASE] = np.where(where, phase, mean[..., PHASE])
        kept = ~np.asarray(where)[..., None]
        spread[..., PHASE, :] *= kept
        spread[..., :, PHASE] *= kept
        spread[..., PHASE, PHASE] += noise * where
        return type(self)(mean, spread)


@dataclass(frozen=True)
class Reading:
    """Of a shot's pilots, at their middle. The noises are variances, without any wander."""

    frequency: Array
    frequency_noise: Array
    span_s: Array | float
    """Over which the frequency was taken."""
    phase: Array
    phase_noise: Array

    @classmethod
    def of_ends(cls, head: Array, tail: Array, noise: Array, span_s: Array | float) -> Self:
        """From two phases that far apart, each with that noise."""
        turn = wrapped(tail - head)
        return cls(turn / span_s, 2 * noise / span_s**2, span_s, head + turn / 2, noise / 2)


def wrapped(radians: Array) -> Array:
    return (radians + np.pi) % (2 * np.pi) - np.pi
