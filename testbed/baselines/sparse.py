"""Analog distributed descent with compressed sensing, after Amiri and Gündüz.

A device adds what it still owes to its vector, keeps the largest entries, and sends a random
projection of them. The air adds the projections, and the server recovers the sparse sum.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field

from testbed.baselines.amp import Projection, recover
from testbed.baselines.inversion import Cutoff, affordable, aligned, clear_of_fades, norms_of
from testbed.core.coding import Access, CodingContext, Encoded, Sender
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan
from testbed.core.units import Array

Share = Annotated[float, Field(gt=0, le=1)]


@dataclass(frozen=True)
class Compressed:
    measurements: Share = 0.5
    """Symbols for each entry of the vector."""
    kept: Share = 0.1
    """The share of its entries that a device keeps."""
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 200
    """The most that the server takes."""

    @property
    def access(self) -> Access:
        return "coherent"

    def encode(self, vector: Array, sender: Sender, context: CodingContext) -> Encoded:
        if sender.memory:  # A device that stayed silent still owes what it meant to send.
            vector = vector + sender.memory["rest"]
            if not sender.last_weight:
                vector[sender.memory["places"]] += sender.memory["values"]
        count = math.ceil(self.kept * len(vector))
        places = np.argpartition(np.abs(vector), -count)[-count:]
        largest = np.zeros_like(vector)
        largest[places] = vector[places]
        memory = {"rest": vector - largest, "places": places, "values": vector[places]}
        return Encoded(_projection(context, self.measurements)(largest), memory)

    def decode(self, received: Array, weights: Array, context: CodingContext) -> Array:
        return recover(_projection(context, self.measurements), received, self.iterations)


@lru_cache(maxsize=1)
def _projection(context: CodingContext, share: float) -> Projection:
    return Projection(math.ceil(share * context.dimension), context.dimension, context.generator())


class Sparse:
    """The server divides by all devices, since a silent one makes up for it later."""

    transport = Compressed

    def __init__(self, link: LinkStatistics, cutoff: Cutoff = 0.05) -> None:
        self._link, self._cutoff = link, cutoff

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        sends = clear_of_fades(self._link, knowledge, self._cutoff)
        most = affordable(self._link, knowledge.gains, norms_of(self._link, knowledge))
        return aligned(sends, most, sends.shape[-1])
