"""The best use of one or more shots of a payload, given the phases that their check pilots show.

Shot j holds the sum over m of g_jm x_m, and noise. The server takes the sum over j of w_j times
that, and for real values its real part, which makes w_j a mix of I and Q. So a shot has one complex
unknown, or two real ones, to bring every device's gain closer to 1. The w minimise the error and
the noise, and are then scaled so that the mean gain is 1: least squares alone would shrink the sum.
"""

import math
from dataclasses import dataclass

import numpy as np

from testbed.core.units import Array

_LEAST_EXPLAINED = 0.5
"""Shots that hold less of the sum than this are not scaled up further: it would be all error."""
_EVEN_SHARE = 0.25
"""A device that counts for little in the sum has to pass its check all the same."""


@dataclass(frozen=True)
class Mixer:
    shares: Array
    """Of the sum's power, ``[devices]``."""
    noise: float
    """In one shot, over the sum's power."""
    real: bool

    def weights(self, gains: Array) -> Array:
        """w ``[..., shots]`` for complex ``[..., shots, devices]``."""
        shares = (self.shares + _EVEN_SHARE / len(self.shares)) / (1 + _EVEN_SHARE)
        rows = np.concatenate([gains.real, -gains.imag], axis=-2) if self.real else gains
        ridge = (self.noise / (1 + self.real) + 1e-9) * np.eye(rows.shape[-2])
        wanted = rows.conj() @ shares
        found = np.linalg.solve((rows.conj() * shares) @ rows.mT + ridge, wanted[..., None])[..., 0]
        explained = np.sum(found * wanted.conj(), axis=-1, keepdims=True).real
        found = found / np.maximum(explained, _LEAST_EXPLAINED)
        if self.real:
            in_phase, quadrature = np.split(found, 2, axis=-1)
            return in_phase + 1j * quadrature
        return found

    def errors(self, weights: Array, gains: Array) -> Array:
        """How far each device's gain in the mix is from 1, ``[..., devices]``."""
        mixed = np.sum(weights[..., None] * gains, axis=-2)
        return np.abs((mixed.real if self.real else mixed) - 1)

    def cost(self, phases: Array) -> Array:
        """How far from 1 a gain is that is turned so far."""
        phases = np.minimum(phases, math.pi)
        return 1 - np.cos(phases) if self.real else 2 * np.sin(phases / 2)


def expected_error(variances: Array, shares: Array, real: bool) -> Array:
    """Of one shot's sum, for independent Gaussian phases of these variances ``[..., radios]``.

    A phase error e costs |exp(j e) - 1|^2, and for real values only the scatter of cos e. The
    phase that all have in common costs nothing, and among few radios the mix of I and Q removes
    much of the rest: the last factor stands for that, to within 1.5 dB from four radios on.
    """
    apart = variances * (1 - 2 * shares) + (variances @ shares**2)[..., None]
    if real:
        return (np.expm1(-apart) ** 2 / 2) @ shares * (1 - shares @ shares) ** 3
    return -2 * np.expm1(-apart / 2) @ shares
