"""Summing energies, for radios whose phases do not hold from sounding to data.

Device m's energy arrives with the power gain p_m = min(|h_m|^2, c_m): it turns itself down over a
strong channel, and sends at full power over a weak one. Each cap c_m is set from the path gain so
that every p_m has the same mean, and so the estimate is unbiased over the fading.
"""

import math

import numpy as np

from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Transport
from testbed.core.units import Array
from testbed.schemes.fading_law import exceedance

_SHARE_OF_WEAKEST = 0.5
"""The common mean, over the weakest path gain. Lower is steadier, and leaves more of the noise."""


class NonCoherent:
    transport: Transport = "non-coherent"
    evens_out = True

    def __init__(self, statistics: LinkStatistics) -> None:
        gains = statistics.path_gains
        mean = _SHARE_OF_WEAKEST * gains.min()
        self._caps = gains * _cap_for(mean / gains, statistics.rician_k)
        self._postscaler = mean * len(gains)

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        """The pre-scalers are gains of energy, not of amplitude."""
        prescalers = np.minimum(knowledge.gains**2, self._caps)
        return Plan(prescalers, np.full(prescalers.shape[:-1], self._postscaler))


def _cap_for(means: Array, rician_k: float) -> Array:
    """The c with E min(|h|^2, c) = mean, for unit mean power: the integral of P(|h|^2 > t)."""
    if math.isinf(rician_k):
        return means
    caps = np.linspace(0, 2, 8001)
    chances = exceedance(np.sqrt((caps[1:] + caps[:-1]) / 2), rician_k)
    return np.interp(means, np.concatenate([[0], np.cumsum(chances * np.diff(caps))]), caps)
