"""A majority vote by frequency-shift keying, after Şahin, Everette and Hoque.

Each entry has two neighbouring subcarriers, and a device puts all its energy on the one that
stands for its sign. The server compares the two energies. Nobody needs a phase, and no device's
power follows its fade. With K+ and K- voters that arrive at a mean SNR xi in Rayleigh fading, minus
wins with the chance (K- + 1 / xi) / (K+ + K- + 2 / xi).
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from testbed.baselines.votes import Magnitude, majority, votes
from testbed.core.coding import Access, CodingContext, Encoded, Sender
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan
from testbed.core.units import Array

Compensation = Annotated[float, Field(ge=0, le=1)]
"""The share of its lead in path gain, in dB, by which a device turns its power down."""


@dataclass(frozen=True)
class Tones:
    magnitude: Magnitude = 0.135
    signs_only = True

    @property
    def access(self) -> Access:
        return "energy"

    def encode(self, vector: Array, sender: Sender, context: CodingContext) -> Encoded:
        signs = votes(vector, sender, context)
        return Encoded(np.stack([1 + signs, 1 - signs], axis=-1).ravel())

    def decode(self, received: Array, weights: Array, context: CodingContext) -> Array:
        return majority(received[0::2] - received[1::2], weights, self.magnitude)


class MajorityVote:
    transport = Tones

    def __init__(self, link: LinkStatistics, compensation: Compensation = 1.0) -> None:
        self._powers = (link.path_gains.min() / link.path_gains) ** compensation
        self._postscaler = float(self._powers @ link.path_gains)

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        """A device's energy arrives with whatever gain its channel has."""
        prescalers = self._powers * knowledge.gains.astype(float) ** 2
        return Plan(prescalers, np.full(prescalers.shape[:-1], self._postscaler))
