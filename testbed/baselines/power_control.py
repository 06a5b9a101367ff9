"""The power control of least squared error, after Cao, Zhu, Xu and Huang (static channels).

For K independent vectors with mean squares v_k, and noise sigma^2 on a value, it minimises

    sum of v_k (gamma_k / a - 1)^2 + sigma^2 / a^2,    with each gamma_k at most c_k,

and divides by K a. The weakest devices send at full power, and the others invert their channels to
arrive at a. With the c_k in ascending order, a is the least over i of

    (sigma^2 + sum over k <= i of v_k c_k^2) / (sum over k <= i of v_k c_k).
"""

import numpy as np

from testbed.baselines.inversion import affordable, norms_of
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Transport


class PowerControl:
    transport: Transport = "coherent"

    def __init__(self, link: LinkStatistics) -> None:
        self._link = link

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        link, norms = self._link, norms_of(self._link, knowledge)
        most = affordable(link, knowledge.gains, norms)
        order = np.argsort(most, axis=-1)
        c, v = (np.take_along_axis(x, order, axis=-1) for x in (most, norms**2 / link.dimension))
        with np.errstate(divide="ignore"):
            levels = (link.noise_per_value + np.cumsum(v * c**2, -1)) / np.cumsum(v * c, -1)
        level = np.asarray(levels.min(axis=-1))
        return Plan(np.minimum(most, level[..., None]), np.asarray(level * most.shape[-1]))
