"""Pre-equalisation that does not spend a device's power on the nulls of its channel.

A response H is met with w = conj(H) / (|H|^2 + floor mean |H|^2), scaled to make w H 1 on average.
A floor of 0 inverts H, and a high one matches it; on a flat channel all floors are alike. What w H
lacks in a null, the scrambler spreads over the whole vector, as an error of zero mean.

A plan may give each device a ``shape``, a factor on w for each subcarrier.
"""

from dataclasses import dataclass

import numpy as np

from testbed.core.units import Array

LEAST_FLOOR = 3e-4
"""In a full null this costs 13 dB of power. More would only lift the radio's image by as much."""
_FLOORS = np.geomspace(LEAST_FLOOR, 10, 10)


@dataclass(frozen=True)
class Equalizers:
    """Arrays have a row for each device."""

    weights: Array
    """w, complex64 ``[devices, subcarriers]``."""
    reach: Array
    """The amplitude at which a device arrives at full power."""
    ripple: Array
    """The mean of |w H - 1|^2."""


def reach_at(responses: Array, floors: Array, shapes: Array | None = None) -> Array:
    """For ``[devices, subcarriers]`` and ``[devices]``."""
    return _figures(_powers(responses), floors, shapes)[1]


def equalizers_for(
    responses: Array, needed: Array, floors: Array, shapes: Array | None = None
) -> Equalizers:
    """The flattest with which each device can arrive at its ``needed`` amplitude.

    ``floors`` are those at which its reach was promised. Power to spare goes into the nulls.
    """
    powers = _powers(responses)
    choices = np.sort([floors, *(np.full(len(floors), floor) for floor in _FLOORS)], axis=0)
    short = _figures(powers, choices, shapes)[1] < needed * (1 - 1e-6)
    floors = choices[np.minimum(short.sum(axis=0), len(choices) - 1), np.arange(len(floors))]
    scales, reach = _figures(powers, floors, shapes)
    ripple = np.var(scales * powers, axis=-1)
    return Equalizers((responses.conj() * scales).astype(np.complex64), reach, ripple)


def _powers(responses: Array) -> Array:
    return np.maximum(np.abs(responses).astype(float) ** 2, 1e-60)


def _figures(powers: Array, floors: Array, shapes: Array | None) -> tuple[Array, Array]:
    """w / conj(H), and the reach."""
    scales = 1 / (powers + (floors * powers.mean(axis=-1))[..., None])
    if shapes is not None:
        scales *= shapes
    scales /= np.mean(scales * powers, axis=-1, keepdims=True)
    return scales, 1 / np.sqrt(np.mean(scales**2 * powers, axis=-1))
