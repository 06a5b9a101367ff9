"""The Scheme interface: how a round is planned from what is known of the channel."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

import numpy as np

from testbed.core.coding import Coding, State
from testbed.core.seeds import generator
from testbed.core.units import Array

Transport = (
    Literal["coherent", "non-coherent", "control-plane", "orthogonal"] | Coding | type[Coding]
)

BLOCK_TRIALS = 64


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
    sample_counts: Array | None = None
    """S_u: the training samples on each device, ``[devices]``; equal if not given."""
    present: Array = field(default_factory=lambda: np.ones(0, bool))
    """A mask over every device id. A scheme's other arrays cover only those that are present."""
    values_per_symbol: int = 1

    def __post_init__(self) -> None:
        if not self.present.size:
            object.__setattr__(self, "present", np.ones(len(self.path_gains), bool))

    @property
    def noise_to_power(self) -> float:
        """sigma^2 / P, which is N0 / E_s."""
        return self.noise_psd_w_per_hz / self.symbol_energy_j

    @property
    def noise_per_value(self) -> float:
        """The variance of the noise on a real value, before the post-scaler."""
        return self.noise_psd_w_per_hz * self.values_per_symbol / 2

    def of_those_present(self) -> "LinkStatistics":
        def kept(values: Array | None) -> Array | None:
            return None if values is None else values[self.present]

        return replace(
            self,
            path_gains=self.path_gains[self.present],
            distances_m=kept(self.distances_m),
            sample_counts=kept(self.sample_counts),
            present=self.present.copy(),
        )


@dataclass(frozen=True)
class ChannelKnowledge:
    """What is known in one round. Arrays are ``[..., devices]``, with any leading batch axes."""

    round: int
    gains: Array
    """The magnitude |h| of each device's channel; 0 for a device that was not heard."""
    draw: Array = field(default_factory=lambda: np.zeros(()))
    """Uniform in [0, 1), ``[...]``: all the chance that a scheme may use."""
    norms: Array | None = None
    """The norm that each device reported for what it would send; G_max if not given."""
    state: State = field(default_factory=dict)
    """As the last finished round's plan left it; empty at first."""
    selected: Array | None = None
    """For a scheme that steers: a mask of those whom the array's solver has chosen, if it does."""
    subcarrier_gains: Array | None = None
    """For a scheme that plans ``per_subcarrier``: |H|, ``[..., devices, subcarriers]``."""


@dataclass(frozen=True)
class Trials:
    """A block of independent trials. A plain run is the first trial of block 0.

    A block takes its trials' values one after another from one generator, so a trial does not
    depend on how many follow it.
    """

    count: int = 1
    block: int = 0

    @classmethod
    def up_to(cls, trial: int) -> "Trials":
        """The part of its block that ends with this trial."""
        return cls(trial % BLOCK_TRIALS + 1, trial // BLOCK_TRIALS)

    def generator(self, seed: int, purpose: str, round_index: int) -> np.random.Generator:
        indices = (round_index, self.block) if self.block else (round_index,)
        return generator(seed, purpose, *indices)


def round_draws(seed: int, round_index: int, trials: Trials) -> Array:
    return trials.generator(seed, "scheme", round_index).random(trials.count)


def round_draw(seed: int, round_index: int, trial: int = 0) -> Array:
    return np.array(round_draws(seed, round_index, Trials.up_to(trial))[-1])


@dataclass(frozen=True)
class Plan:
    """The estimate is (sum over devices of prescaler * gradient + noise) / postscaler."""

    prescalers: Array
    """gamma, ``[..., devices]``: the amplitude at which each gradient arrives; 0 is silence."""
    postscaler: Array
    """alpha, ``[...]``. With the orthogonal access it may be ``[..., devices]``."""
    state: State = field(default_factory=dict)
    """For the next round, if this plan is carried out. Arrays start with the batch axes."""
    subcarriers: Array | None = None
    """A factor on the prescaler for each subcarrier, ``[..., devices, subcarriers]``."""
    rates: Array | None = None
    """For the digital access: bits a channel use, ``[..., devices]``."""

    @property
    def weights(self) -> Array:
        prescalers = self.prescalers
        if self.subcarriers is not None:
            prescalers = prescalers * self.subcarriers.mean(axis=-1)
        for_each = np.ndim(self.postscaler) == prescalers.ndim
        return prescalers / (self.postscaler if for_each else self.postscaler[..., None])


class Scheme(Protocol):
    """Pure arithmetic, written once for all benches. An entry point makes one from
    ``LinkStatistics``, and any options by keyword."""

    @property
    def transport(self) -> Transport: ...

    def plan(self, knowledge: ChannelKnowledge) -> Plan: ...


PlanFor = Callable[[ChannelKnowledge], Plan]
