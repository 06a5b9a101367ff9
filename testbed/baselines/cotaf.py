"""Convergent over-the-air learning, after Sery, Shlezinger, Cohen and Eldar.

The precoder grows as the updates shrink, so that the energy stays at its limit, and the server
undoes it: the noise in the model then shrinks with the updates.
"""

from testbed.baselines.inversion import Cutoff, affordable, aligned, clear_of_fades, norms_of
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Transport


class Cotaf:
    transport: Transport = "coherent"

    def __init__(self, link: LinkStatistics, cutoff: Cutoff = 0.05) -> None:
        self._link, self._cutoff = link, cutoff

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        sends = clear_of_fades(self._link, knowledge, self._cutoff)
        most = affordable(self._link, knowledge.gains, norms_of(self._link, knowledge))
        return aligned(sends, most, sends.sum(axis=-1))
