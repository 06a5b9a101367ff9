"""What a bench gives back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from testbed.core.coding import IN_TURNS, Access
from testbed.core.errors import BenchError
from testbed.core.scheme import Plan
from testbed.core.units import Array


class DevicesChanged(BenchError):
    """Someone dropped out during a round, so who was in its sum is unknown. Prepare it again."""


@dataclass(frozen=True)
class Sum:
    received: Array
    """The weighted sum of the devices' symbols, float32 ``[length]``; or if they took turns,
    each one's own, ``[devices, length]``."""
    plan: Plan
    airtime_s: float
    """Everything that went on the air: pilots, prefixes and repeated shots too."""
    details: dict[str, Any] = field(default_factory=dict)
    """Further fields for the round's record."""
    noise_error: float | None = None
    """The squared error that the measured noise explains, where there are other causes too."""
    energies_j: Array | None = None
    """What each device sent in that airtime; ``None`` if the sum did not use the air."""
    responses: Array | None = None
    """The channel on which it was planned, complex ``[devices, subcarriers or 1]``."""
    spectrum: Array | None = None
    """What the server heard of its first data shot, over the noise, across the sample rate."""


def weighted_sum(weights: Array, rows: Array) -> Array:
    return np.einsum("m,md->d", weights.astype(np.float32), rows)


def without_noise(access: Access, weights: Array, symbols: Array) -> Array:
    """What a perfect link with this access would give."""
    if access in IN_TURNS:
        return np.where(weights[:, None] > 0, symbols, 0)
    return weighted_sum(weights, symbols)


def channel_uses(bits: Array | None, plan: Plan) -> Array:
    """Of each device's digital slot; 0 for one that is silent."""
    assert bits is not None and plan.rates is not None
    sends = plan.weights > 0
    return np.ceil(np.divide(bits, plan.rates, out=np.zeros(len(bits)), where=sends))
