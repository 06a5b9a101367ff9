"""Whether a move is worth its travel, on a fading channel."""

import math

from testbed.core.config.array import AntennaArray


def worth_moving(
    array: AntennaArray, rician_k: float, travel_s: float, gain: float, lasting: float
) -> bool:
    """The move divides r by ``gain`` in this fade, and by ``lasting`` without fading.

    Spent on repeating the sums, the travel time would cut their noise in proportion. So a
    move must cut r by the share that it adds to the time for which it stays good. Of a gain
    from this fade, it keeps as much as the channel on arrival is like this one. A gain from
    the steady part of a Rician channel is kept whole, and counts for K times as long.
    """
    rounds, round_s = array.coherence_rounds, array.round_s
    share = travel_s / (max(rounds / 2, 1) * round_s)
    turn = math.pi / 2 * min(travel_s / (rounds * round_s), 1)
    likeness = ((rician_k + math.cos(turn)) / (rician_k + 1)) ** 2
    return gain**likeness > 1 + share or rician_k * (min(gain, lasting) - 1) > share
