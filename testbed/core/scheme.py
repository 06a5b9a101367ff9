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
"""How a scheme's vectors travel: added in phase, added as energies, exactly over the control plane,
in turns, or by a coding of its own. With ``"non-coherent"`` the pre-scalers are gains of energy, at
most |h|^2."""

BLOCK_TRIALS = 64


@dataclass(frozen=True)
class LinkStatistics:
    """What a scheme is told when it is made, before the first round."""

    dimension: int
    """The length of what each device sends: its gradient, or a coding's symbols."""
    symbol_energy_j: float
    """E_s: the most energy that a device may put on a symbol, on average."""
    noise_psd_w_per_hz: float
    """N0, at the server."""
    gradient_bound: float
    """G_max: no device's gradient has a larger norm."""
    path_gains: Array
    """Average power gains, ``[devices]``."""
    rician_k: float = 0.0
    """Line-of-sight over scattered power: 0 for Rayleigh fading, infinite for no fading."""
    distances_m: Array | None = None
    """Each device's distance from the server, ``[devices]``."""
    interior_radius_m: float = 0.0
    """``channel.interior_share`` of the radius, for schemes that schedule by distance."""
    step_size: float = 0.0
    """eta, the experiment's ``learning.step_size``."""
    strong_convexity: float = 0.0
    """The strong convexity mu, the same for every device's loss."""
    kappa: Callable[[], float] | None = None
    """The rms of the devices' gradient norms at the optimum. A call, as it takes a solve."""
    sample_counts: Array | None = None
    """S_u: the training samples on each device, ``[devices]``; equal if not given."""
    present: Array = field(default_factory=lambda: np.ones(0, bool))
    """A mask over every device id. A scheme's other arrays cover only those that are present."""
    values_per_symbol: int = 1
    """How many real values share a complex symbol: 1 or 2."""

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
        """A copy without the absent devices. A scheme is given one like it already."""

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
    """Counted from 1."""
    gains: Array
    """The magnitude |h| of each device's channel; 0 for a device that was not heard."""
    draw: Array = field(default_factory=lambda: np.zeros(()))
    """Uniform in [0, 1), ``[...]``. A scheme takes all its randomness from this."""
    norms: Array | None = None
    """The norm that each device reported for what it would send. Every run gives them; where no
    gradient exists they are ``None``, and a scheme takes ``gradient_bound`` instead."""
    state: State = field(default_factory=dict)
    """The scheme's state, as the last finished round's plan left it; empty at first."""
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
    """A scheme's decision for one round.

    The estimate is (sum over devices of prescaler * gradient + noise) / postscaler. The energy
    limit holds each pre-scaler within |h| sqrt(``dimension`` * ``symbol_energy_j``) / norm.
    """

    prescalers: Array
    """gamma, ``[..., devices]``: the amplitude at which each gradient arrives; 0 is silence."""
    postscaler: Array
    """alpha, ``[...]``: what the server divides by. If devices take turns, it may be
    ``[..., devices]``."""
    state: State = field(default_factory=dict)
    """The state for the next round, if this plan is carried out. Its arrays start with the batch
    axes."""
    subcarriers: Array | None = None
    """A factor on the prescaler for each subcarrier, ``[..., devices, subcarriers]``."""
    rates: Array | None = None
    """For the digital access: bits a channel use, ``[..., devices]``."""

    @property
    def weights(self) -> Array:
        """Each device's weight in the estimate, ``[..., devices]``."""
        prescalers = self.prescalers
        if self.subcarriers is not None:
            prescalers = prescalers * self.subcarriers.mean(axis=-1)
        for_each = np.ndim(self.postscaler) == prescalers.ndim
        return prescalers / (self.postscaler if for_each else self.postscaler[..., None])


class Scheme(Protocol):
    """Decides who sends in each round, how strongly, and what the server divides by.

    A run makes it as ``Scheme(link, **scheme_options)``, where ``link`` is a ``LinkStatistics``.
    It may be made anew at any time, so its state goes through ``Plan.state``. It may also declare:

    - ``per_subcarrier = True``, to be told each subcarrier's gain and to plan for each;
    - ``steers = True``, to have an array aimed in every round and to weigh the devices by their
      samples itself;
    - ``evens_out = True``, if its senders get the same mean weight over any channels;
    - ``participation``, an array of each device's mean weight, if that is fixed in advance.
    """

    @property
    def transport(self) -> Transport:
        """How the vectors travel. Give it as a class attribute."""

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        """Plan one round. It may be called more than once, and must then give the same plan."""


PlanFor = Callable[[ChannelKnowledge], Plan]
