"""Analog vectors, one device at a time and each at full power. The server takes their mean."""

import numpy as np

from testbed.baselines.inversion import Cutoff, affordable, clear_of_fades, norms_of
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Transport


class Orthogonal:
    transport: Transport = "orthogonal"

    def __init__(self, link: LinkStatistics, cutoff: Cutoff = 0.02) -> None:
        self._link, self._cutoff = link, cutoff

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        sends = clear_of_fades(self._link, knowledge, self._cutoff)
        most = affordable(self._link, knowledge.gains, norms_of(self._link, knowledge))
        postscalers = np.where(sends, most * sends.sum(axis=-1, keepdims=True), np.inf)
        return Plan(np.where(sends, most, 0.0), postscalers)
