"""Values as differences of energies, which add up over the air whatever the carriers' phases.

A value v takes two neighbouring resources, with the energies max(v, 0) and max(-v, 0). The noise
is the same on both, so the difference of what arrives has the sum of the values as its mean.

The link cannot scramble energies, and a single large one would clip. So the vector is spread first.
"""

import math
from functools import lru_cache

import numpy as np

from testbed.core.coding import Access, CodingContext, Encoded, Sender
from testbed.core.units import Array, energy
from testbed.modem.payload import Scrambler


class EnergyPairs:
    access: Access = "energy"

    def encode(self, vector: Array, sender: Sender, context: CodingContext) -> Encoded:
        values = _spreading(context).scramble(vector).ravel().view(np.float32)
        energies = np.maximum(np.stack([values, -values], axis=-1), 0).ravel()
        # A mean magnitude is at most the rms, so the vector's norm bounds the energies' sum.
        most = math.sqrt(energy(vector) * len(energies)) / 2
        return Encoded(energies, norm=math.sqrt(most))

    def decode(self, received: Array, weights: Array, context: CodingContext) -> Array:
        differences = received[0::2] - received[1::2]
        return _spreading(context).read(differences.view(np.complex64))[0]


@lru_cache(maxsize=1)
def _spreading(context: CodingContext) -> Scrambler:
    return Scrambler(context.subcarriers, context.dimension, 2, context.round)
