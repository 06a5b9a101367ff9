"""The Scheme interface: how a round is planned from what is known of the channel."""

from collections.abc import Callable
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
    distances_m: Array | None = None
    """From the server, ``[devices]``."""
    interior_radius_m: float = 0.0
    step_size: float = 0.0
    strong_convexity: float = 0.0
    """mu, the same for every device's loss."""
    kappa: Callable[[], float] | None = None
    """The rms of the devices' gradient norms at the optimum. A call, as it takes a solve."""


@dataclass(frozen=True)
class ChannelKnowledge:
    """What is known in one round. Arrays are ``[..., devices]``, with any leading batch axes."""

    round: int
    gains: Array
    """The magnitude |h| of each device's channel; 0 for a device that was not heard."""
    draw: Array = field(default_factory=lambda: np.zeros(()))
    """Uniform in [0, 1), ``[...]``: all the chance that a scheme may use."""


@dataclass(frozen=True)
class Trials:
    """A block of independent trials. A plain run is the first trial of block 0.

    A block takes its trials' values one after another from one generator, so a trial does not
    depend on how many follow it.
    """

    count: int = 1
    block: int = 0

    def generator(self, seed: int, purpose: str, round_index: int) -> np.random.Generator:
        indices = (round_index, self.block) if self.block else (round_index,)
        return generator(seed, purpose, *indices)


def round_draws(seed: int, round_index: int, trials: Trials) -> Array:
    return trials.generator(seed, "scheme", round_index).random(trials.count)


def round_draw(seed: int, round_index: int) -> Array:
    return round_draws(seed, round_index, Trials()).reshape(())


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
