"""The beam that lifts the least gain, for many channels at once and fast enough for every round."""

import numpy as np

from testbed.core.seeds import generator
from testbed.core.units import Array

_STARTS = 16
_LEAST_STEPS, _STEPS_PER_EFFORT = 20, 40
_TEMPERATURES = 0.7, 0.01
_STEP_LENGTHS = 0.4, 0.005
_MOMENTUM = 0.5
_TINY = 1e-30


def max_min_beams(channels: Array, effort: float = 1.0) -> Array:
    """The unit q that maximises min over u of |q^H h_u|^2, as nearly as a local search finds it:
    ``[..., users, antennas]`` gives ``[..., antennas]``.

    Several starts climb a soft minimum of the gains' logarithms, which hardens as they go. The
    starts are one antenna and fixed mixtures of the channels, so a beam depends on those alone.
    """
    users, steps = channels.shape[-2], _LEAST_STEPS + round(_STEPS_PER_EFFORT * effort)
    channels = channels / (np.abs(channels).max(axis=(-2, -1), keepdims=True) + _TINY)
    powers = np.sum(np.abs(channels) ** 2, axis=-1)[..., None, :]
    mixtures = np.exp(2j * np.pi * generator(0, "beam starts").random((_STARTS, users)))
    beams = _unit((mixtures / (powers + _TINY)) @ channels + _TINY)
    beams[..., 0, :] = 0.1 * beams[..., 0, :] + np.eye(channels.shape[-1])[0]
    conjugates, heading = channels.conj().mT, np.zeros_like(beams)
    beams, unheard = _unit(beams), np.where(powers > 0, _TINY, 1e30)
    schedule = (np.geomspace(*ends, steps) for ends in (_TEMPERATURES, _STEP_LENGTHS))
    for temperature, length in zip(*schedule, strict=True):
        outputs = beams @ conjugates
        gains = outputs.real**2 + outputs.imag**2 + unheard
        weights = (gains.min(axis=-1, keepdims=True) / gains) ** (1 / temperature)
        weights /= weights.sum(axis=-1, keepdims=True)
        heading = _MOMENTUM * heading + _unit((outputs * (weights / gains)) @ channels - beams)
        beams = _unit(beams + length * heading)
    best = (np.abs(beams @ conjugates) ** 2 + unheard).min(axis=-1).argmax(axis=-1)
    return np.take_along_axis(beams, best[..., None, None], axis=-2)[..., 0, :]


def _unit(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + _TINY**2)
