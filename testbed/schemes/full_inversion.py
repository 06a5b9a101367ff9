"""Full channel inversion over a scheduled set, planned anew from each round's channel.

Every scheduled device arrives at gamma = sqrt(d E_s) min |h| / G_max, the most that the weakest
of them can afford, and the server divides by gamma times their number.
"""

import numpy as np

from testbed.core.errors import InputError
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Transport
from testbed.core.units import Array
from testbed.plugins.declarations import evens_out
from testbed.schemes.truncated import prescaler_per_gain


class FullInversion:
    """Schedules everyone with probability ``everyone_chance``, and else the ``interior`` alone.

    A device that was not heard is left out. With nobody left the post-scaler is infinite, so the
    estimate is zero and the model stays where it is.
    """

    transport: Transport = "coherent"

    def __init__(self, statistics: LinkStatistics, interior: Array, everyone_chance: float) -> None:
        self._per_gain = prescaler_per_gain(statistics)
        self._interior = interior
        self._everyone_chance = everyone_chance

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        everyone = np.asarray(knowledge.draw < self._everyone_chance)[..., None]
        scheduled = (everyone | self._interior) & (knowledge.gains > 0)
        weakest = np.where(scheduled, knowledge.gains, np.inf).min(axis=-1).astype(float)
        common = np.asarray(self._per_gain * weakest)
        postscaler = np.asarray(common * np.maximum(scheduled.sum(axis=-1), 1))
        return Plan(np.where(scheduled, common[..., None], 0.0), postscaler)


@evens_out
def vanilla(statistics: LinkStatistics) -> FullInversion:
    """Everyone, in every round: no bias, and the noise of the deepest fade."""
    return FullInversion(statistics, np.ones(len(statistics.path_gains), bool), 1.0)


@evens_out
def bb_interior(statistics: LinkStatistics) -> FullInversion:
    """Only the devices near the server."""
    return FullInversion(statistics, _interior(statistics), 0.0)


@evens_out
def bb_alternating(statistics: LinkStatistics) -> FullInversion:
    """Everyone or only the devices near the server, by the toss of a coin."""
    return FullInversion(statistics, _interior(statistics), 0.5)


def _interior(statistics: LinkStatistics) -> Array:
    """Who is within the interior radius; the nearest device, if that would be nobody."""
    distances_m = statistics.distances_m
    if distances_m is None:
        raise InputError(
            "bb-interior and bb-alternating schedule by distance, and no distances are known"
        )
    return distances_m <= max(statistics.interior_radius_m, distances_m.min())
