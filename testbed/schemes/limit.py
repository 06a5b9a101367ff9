"""The energy limit: on average over its vector, no device puts more than E_s on a symbol."""

import numpy as np

from testbed.core.coding import Access
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan
from testbed.core.units import Array

MOST_SHARE = 1 + 1e-4
"""Gradients are clipped, and their norms taken, in single precision."""


def power_shares(
    access: Access, link: LinkStatistics, knowledge: ChannelKnowledge, plan: Plan
) -> Array:
    """The energy that each device needs for a symbol, over E_s: ``[..., devices]``.

    A device that inverts its channel spends (gamma |g| / |h|)^2 / d on a symbol. A non-coherent
    one's pre-scaler is a gain of energy, which is |h|^2 at full power. A digital one needs the SNR
    2^rate - 1. The control plane is not on the air.
    """
    if access == "exact":
        return np.zeros_like(plan.prescalers)
    arriving = plan.prescalers
    with np.errstate(all="ignore"):
        if access == "digital":
            assert plan.rates is not None
            arriving = np.expm1(np.log(2) * plan.rates) * link.noise_to_power
        elif access != "energy":
            norms = link.gradient_bound if knowledge.norms is None else knowledge.norms
            arriving = (arriving * norms) ** 2 / (link.dimension * link.symbol_energy_j)
        costs = 1 / knowledge.gains.astype(float) ** 2
        if (factors := plan.subcarriers) is not None:
            assert knowledge.subcarrier_gains is not None
            inverses = factors / knowledge.subcarrier_gains.astype(float)
            costs = np.mean(np.where(factors > 0, inverses, 0) ** 2, axis=-1)
        shares = np.where(np.isfinite(costs), arriving * costs, np.inf)
    return np.where(plan.prescalers > 0, shares, 0.0)
