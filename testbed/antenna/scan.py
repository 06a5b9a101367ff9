"""A scan: the first antenna stays parked while the others cross the rail together.

A scan takes seconds, over which a device's oscillator drifts by turns, and a steady drift looks
just like an angle of arrival. The parked antenna sees the drift alone.
"""

import math
from dataclasses import dataclass

import numpy as np

from testbed.antenna.problem import slack_m
from testbed.core.array_rig import ArrayRig
from testbed.core.stage import Rail
from testbed.core.units import Array


@dataclass(frozen=True)
class Scan:
    positions_m: Array
    """As read back, ``[soundings, antennas]``."""
    channels: Array
    """complex ``[devices, soundings, antennas]``."""
    error_powers: Array
    """``[devices]``."""


def stops_m(rail: Rail, longest_step_m: float) -> Array:
    """``[stops, antennas]``. The step divides the spacing, so each antenna stops where the next
    one stood, which compares their receive chains."""
    step_m = rail.min_spacing_m / math.ceil(rail.min_spacing_m / longest_step_m - 1e-9)
    count = math.ceil(slack_m(rail) / step_m - 1e-6) + 1
    advances_m = np.minimum(step_m * np.arange(count), slack_m(rail))
    antennas = np.arange(rail.carriages)
    return rail.min_spacing_m * antennas + np.outer(advances_m, antennas > 0)


def scan(rig: ArrayRig, stops: Array, soundings_per_stop: int) -> Scan:
    positions_m, soundings = [], []
    for stop in stops:
        positions_m += [rig.move_to(stop)] * soundings_per_stop
        soundings += [rig.sound(None) for _ in range(soundings_per_stop)]
    return Scan(
        np.array(positions_m),
        np.stack([one.channels for one in soundings], axis=1).astype(complex),
        np.mean([one.error_powers for one in soundings], axis=0),
    )
