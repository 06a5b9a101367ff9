"""Broadband analog aggregation, after Zhu, Wang and Huang.

A device inverts each subcarrier whose fade |H|^2 / Lambda is above the cutoff g, and leaves the
others empty. Over many subcarriers in Rayleigh fading that drops the share 1 - exp(-g), and the
farthest device arrives with the energy Lambda E_s / E1(g). Here each round takes the mean over its
own subcarriers in place of E1, so the energy limit holds in every round and not only on average.
"""

from dataclasses import replace

import numpy as np

from testbed.baselines.inversion import Cutoff, affordable, aligned, norms_of
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Transport


class BroadbandInversion:
    transport: Transport = "coherent"
    per_subcarrier = True

    def __init__(self, link: LinkStatistics, cutoff: Cutoff = 0.02) -> None:
        self._link = link
        self._least_gains = np.sqrt(cutoff * link.path_gains)[:, None]

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        gains = knowledge.subcarrier_gains
        assert gains is not None
        used = gains > self._least_gains
        sends = np.asarray(used.any(axis=-1))
        costs = np.mean(np.where(used, gains, np.inf).astype(float) ** -2, axis=-1)
        # All devices are normalised alike, so by the largest of their norms.
        largest = norms_of(self._link, knowledge).max(axis=-1, keepdims=True)
        most = affordable(self._link, np.where(sends, costs, np.inf) ** -0.5, largest)
        return replace(aligned(sends, most, sends.shape[-1]), subcarriers=used.astype(float))
