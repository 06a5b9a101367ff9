"""The reference: exact gradients, fetched over the control plane, and no airtime."""

import numpy as np

from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Transport


class ErrorFree:
    transport: Transport = "control-plane"

    def __init__(self, statistics: LinkStatistics) -> None:
        self._devices = len(statistics.path_gains)

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        shape = knowledge.gains.shape
        return Plan(np.ones(shape), np.full(shape[:-1], float(self._devices)))
