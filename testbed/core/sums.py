"""What a bench gives back."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from testbed.core.errors import BenchError
from testbed.core.scheme import Plan
from testbed.core.units import Array


class DevicesChanged(BenchError):
    """Someone dropped out during a round, so who was in its sum is unknown. Prepare it again."""


@dataclass(frozen=True)
class Sum:
    received: Array
    """The weighted sum of the devices' symbols, float32 ``[length]``."""
    plan: Plan
    airtime_s: float
    """Everything that went on the air: pilots, prefixes and repeated shots too."""
    details: dict[str, Any] = field(default_factory=dict)
    """Further fields for the round's record."""
    noise_error: float | None = None
    """The squared error that the measured noise explains, where there are other causes too."""


def weighted_sum(weights: Array, rows: Array) -> Array:
    return np.einsum("m,md->d", weights.astype(np.float32), rows)
