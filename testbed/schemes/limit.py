"""The energy limit: on average over its vector, no device puts more than E_s on a symbol."""

import numpy as np

from testbed.core.coding import Access
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan
from testbed.core.units import Array

_ROUNDING = 1e-4
"""Gradients are clipped, and their norms taken, in single precision."""


def excesses(
    access: Access, link: LinkStatistics, knowledge: ChannelKnowledge, plan: Plan
) -> Array:
    """Each device's energy over the limit, ``[..., devices]``, and 0 for those within it.

    A coherent device spends (gamma |g| / |h|)^2 / d on a symbol. A non-coherent one's pre-scaler is
    a gain of energy, which is |h|^2 at full power. The control plane is not on the air.
    """
    if access == "exact":
        return np.zeros_like(plan.prescalers)
    arriving = plan.prescalers
    with np.errstate(all="ignore"):
        if access == "coherent":
            norms = link.gradient_bound if knowledge.norms is None else knowledge.norms
            arriving = (arriving * norms) ** 2 / (link.dimension * link.symbol_energy_j)
        shares = np.where(
            knowledge.gains > 0, arriving / knowledge.gains.astype(float) ** 2, np.inf
        )
    return np.where((plan.prescalers > 0) & (shares > 1 + _ROUNDING), shares, 0.0)
