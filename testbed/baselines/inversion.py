"""What the baselines that invert their channels have in common."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan
from testbed.core.units import Array

Cutoff = Annotated[float, Field(ge=0, le=10)]
"""The least |h|^2 at which a device sends, over its own path gain."""

_LEAST_NORM = 1e-9
"""Of the gradient bound: keeps amplitudes finite when a gradient is zero."""


def norms_of(link: LinkStatistics, knowledge: ChannelKnowledge) -> Array:
    if knowledge.norms is None:
        return np.full(knowledge.gains.shape, link.gradient_bound)
    return np.maximum(knowledge.norms, _LEAST_NORM * link.gradient_bound)


def affordable(link: LinkStatistics, gains: Array, norms: Array) -> Array:
    """sqrt(d E_s) |h| / |g|: the amplitude at which each vector arrives at full power."""
    return math.sqrt(link.dimension * link.symbol_energy_j) * gains.astype(float) / norms


def clear_of_fades(link: LinkStatistics, knowledge: ChannelKnowledge, cutoff: float) -> Array:
    return knowledge.gains > np.sqrt(cutoff * link.path_gains)


def aligned(sends: Array, most: Array, count: Array | int) -> Plan:
    """Those that send all arrive at what the weakest of them can afford, and the server divides by
    that times ``count``. With nobody to send, the estimate is zero."""
    common = np.asarray(np.where(sends, most, np.inf).min(axis=-1))
    return Plan(np.where(sends, common[..., None], 0.0), np.asarray(common * np.maximum(count, 1)))
