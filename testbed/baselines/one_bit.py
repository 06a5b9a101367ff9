"""One-bit broadband digital aggregation, after Zhu, Du, Gündüz and Huang.

Devices send the signs of their entries under truncated channel inversion. The sign of what arrives
is their majority vote, which noise of variance sigma^2 overturns with the chance Q(margin / sigma).
"""

from dataclasses import dataclass

from testbed.baselines.inversion import Cutoff
from testbed.baselines.truncated_inversion import BroadbandInversion
from testbed.baselines.votes import Magnitude, majority, votes
from testbed.core.coding import Access, CodingContext, Encoded, Sender
from testbed.core.scheme import LinkStatistics
from testbed.core.units import Array


@dataclass(frozen=True)
class Signs:
    magnitude: Magnitude = 0.045
    signs_only = True

    @property
    def access(self) -> Access:
        return "coherent"

    def encode(self, vector: Array, sender: Sender, context: CodingContext) -> Encoded:
        return Encoded(votes(vector, sender, context))

    def decode(self, received: Array, weights: Array, context: CodingContext) -> Array:
        return majority(received, weights, self.magnitude)


class OneBit(BroadbandInversion):
    transport = Signs

    def __init__(self, link: LinkStatistics, cutoff: Cutoff = 0.3) -> None:
        super().__init__(link, cutoff)
