"""Any scheme under ``learning.weighting``.

The mean that is weighted by samples S_m is the plain mean of the vectors c_m g_m, with
c_m = S_m / mean(S). So a scheme plans a plain mean, and each of its pre-scalers is then multiplied
by c_m, which also weighs signs. For that to keep the energy limit, the scheme is told

- the gains |h_m| / c_m, if it evens out unequal channels: each device then pays for its own weight;
- or else the norms and the bound of the c_m g_m, so that it still picks devices by their channels.

Energies have no norm to tell, so in the second case the smaller devices are turned down instead.

A scheme that takes the mean of some devices, or favours some, would now take a longer or shorter
step according to their sizes. So its post-scaler is multiplied by their mean c_m.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from testbed.core.coding import Access
from testbed.core.config.learning import Weighting
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan
from testbed.core.units import Array
from testbed.plugins.declarations import declared_by

_ROUNDING = 1e-6


class Weighing(NamedTuple):
    weighting: Weighting | None = None
    steers: bool = False
    """Such a scheme weighs by the counts that it is told."""
    evens_out: bool = False

    @classmethod
    def of(cls, weighting: Weighting | None, scheme: str) -> "Weighing":
        declared = declared_by(scheme)
        return cls(weighting, declared.steers, declared.evens_out)


AS_THE_SCHEME_HAS_IT = Weighing()


class Weighted:
    """Over the devices that are present. ``link`` is what the scheme is made from."""

    def __init__(self, link: LinkStatistics, weighing: Weighing, access: Access) -> None:
        self.link = link
        self._factors: Array | None = None
        counts, weighting = link.sample_counts, weighing.weighting
        if weighting is None or counts is None or not np.ptp(counts):
            return
        if weighting == "samples" and weighing.steers:
            return
        link = self.link = replace(link, sample_counts=np.full_like(counts, round(counts.mean())))
        if weighting == "equal":
            return
        factors = self._factors = counts / counts.mean()
        self._gains, self._norms, self._down = np.ones(len(counts)), np.ones(len(counts)), 1.0
        if weighing.evens_out:
            self._gains = factors ** (-0.5 if access == "energy" else -1)
        elif access == "energy":
            self._down = float(factors.max())
        else:
            self._norms = factors
        self.link = replace(
            link,
            path_gains=link.path_gains * self._gains**2,
            gradient_bound=link.gradient_bound * float(self._norms.max()),
        )

    def told(self, known: ChannelKnowledge) -> ChannelKnowledge:
        if self._factors is None:
            return known
        norms, each = known.norms, known.subcarrier_gains
        return replace(
            known,
            gains=known.gains * self._gains,
            norms=None if norms is None else norms * self._norms,
            subcarrier_gains=None if each is None else each * self._gains[:, None],
        )

    def applied(self, plan: Plan, participation: Array | None) -> Plan:
        """``participation`` is the scheme's mean weights, if it declares them."""
        if self._factors is None:
            return plan
        weights = plan.weights if participation is None else participation
        is_a_mean = np.isclose(weights.sum(axis=-1), 1, rtol=0, atol=_ROUNDING)
        size = np.where(is_a_mean, weights @ self._factors, 1)
        for_each = np.ndim(plan.postscaler) == plan.prescalers.ndim
        postscaler = plan.postscaler * (size[..., None] if for_each else size) / self._down
        prescalers = plan.prescalers * self._factors / self._down
        return replace(plan, prescalers=prescalers, postscaler=np.asarray(postscaler))
