"""Each entry is its own symbol."""

from dataclasses import dataclass

from testbed.core.coding import IN_TURNS, Access, CodingContext, Encoded, Sender
from testbed.core.sums import weighted_sum
from testbed.core.units import Array


@dataclass(frozen=True)
class Analog:
    access: Access = "coherent"

    def encode(self, vector: Array, sender: Sender, context: CodingContext) -> Encoded:
        return Encoded(vector)

    def decode(self, received: Array, weights: Array, context: CodingContext) -> Array:
        return weighted_sum(weights, received) if self.access in IN_TURNS else received
