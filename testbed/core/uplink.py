"""The Uplink interface: "have the devices make their vectors, and give me the sum".

The round loop sees a bench through this alone. A backend is an entry point that takes a ``Job``
and returns a context manager around an ``Uplink``.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.scheme import LinkStatistics, Plan, Scheme
from testbed.core.units import Array

Payload = Literal["gradients", "gaussian"]


@dataclass(frozen=True)
class Job:
    experiment: Experiment
    bench: Bench
    dimension: int
    payload: Payload = "gradients"
    keep_failed_shots: bool = False
    """Use a shot that fails its checks on every repeat, as a measurement of the link must."""

    @property
    def carrier_hz(self) -> float:
        return self.bench.carrier_hz or self.experiment.link.carrier_hz

    @property
    def sample_rate_hz(self) -> float:
        return self.bench.sample_rate_hz or self.experiment.link.bandwidth_hz

    @property
    def symbols(self) -> int:
        """How many channel uses one vector takes."""
        return -(-self.dimension // self.experiment.link.values_per_symbol)

    def statistics(self, path_gains: Array, rician_k: float) -> LinkStatistics:
        link = self.experiment.link
        return LinkStatistics(
            dimension=self.dimension,
            symbol_energy_j=link.symbol_energy_j,
            noise_psd_w_per_hz=link.noise_psd_w_per_hz,
            gradient_bound=self.experiment.learning.gradient_bound,
            path_gains=path_gains,
            rician_k=rician_k,
        )


@dataclass(frozen=True)
class Reports:
    """What the devices say about their vectors over the control plane."""

    losses: Array
    """``[devices]``."""
    norms: Array
    """``[devices]``."""
    vectors: Array | None
    """``[devices, dimension]``, only when asked for."""


@dataclass(frozen=True)
class Sum:
    estimate: Array
    """float32 ``[dimension]``, post-scaled."""
    plan: Plan
    airtime_s: float
    """Everything that went on the air: pilots, prefixes and repeated shots too."""
    details: dict[str, Any] = field(default_factory=dict)
    """Further fields for the round's record."""


class Uplink(Protocol):
    @property
    def statistics(self) -> LinkStatistics: ...

    def describe(self) -> dict[str, Any]:
        """What carried the sums, for the run's record."""

    def prepare(self, round_index: int, model: Array, collect: bool) -> Reports:
        """Have every device make its vector for this round; ``collect`` fetches them too."""

    def carry(self, round_index: int, scheme: Scheme) -> Sum:
        """Sum the prepared vectors over the channel."""
