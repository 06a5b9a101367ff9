"""The Scheme interface: how a round is planned from what is known of the channel."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from testbed.core.seeds import generator
from testbed.core.units import Array

Transport = Literal["coherent", "control-plane"]


@dataclass(frozen=True)
class LinkStatistics:
    """What the server knows before the first round."""

    dimension: int
    symbol_energy_j: float
    noise_psd_w_per_hz: float
    gradient_bound: float
    path_gains: Array
    """Average power gains, ``[devices]``."""
    rician_k: float = 0.0
    """Line-of-sight over scattered power: 0 for Rayleigh fading, infinite for no fading."""


@dataclass(frozen=True)
class ChannelKnowledge:
    """What is known in one round. Arrays are ``[..., devices]``, with any leading batch axes."""

    round: int
    gains: Array
    """The magnitude |h| of each device's channel; 0 for a device that was not heard."""
    draw: Array = field(default_factory=lambda: np.zeros(()))
    """Uniform in [0, 1), ``[...]``: all the chance that a scheme may use."""


def round_draw(seed: int, round_index: int) -> Array:
    return np.array(generator(seed, "scheme", round_index).random())


@dataclass(frozen=True)
class Plan:
    """The estimate is (sum over devices of prescaler * gradient + noise) / postscaler."""

    prescalers: Array
    """gamma, ``[..., devices]``: the amplitude at which each gradient arrives; 0 is silence."""
    postscaler: Array
    """alpha, ``[...]``."""

    @property
    def weights(self) -> Array:
        return self.prescalers / self.postscaler[..., None]


class Scheme(Protocol):
    """Pure arithmetic, written once for all benches. An entry point makes one from
    ``LinkStatistics``."""

    @property
    def transport(self) -> Transport: ...

    def plan(self, knowledge: ChannelKnowledge) -> Plan: ...
