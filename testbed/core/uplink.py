"""The Uplink interface: "have the devices make their vectors, and give me the sum".

The round loop sees a bench through this alone. A backend is an entry point that takes a ``Job``
and returns a context manager around an ``Uplink``.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from testbed.core import deployment
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import BenchError
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Scheme, Trials
from testbed.core.units import Array

Payload = Literal["gradients", "gaussian", "given"]
"""With "given", what is sent down in place of a model is the vectors themselves."""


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
        """A gradient bound that is not set is 1 here, until it is fitted to the task."""
        experiment = self.experiment
        link, channel, learning = experiment.link, experiment.channel, experiment.learning
        return LinkStatistics(
            dimension=self.dimension,
            symbol_energy_j=link.symbol_energy_j,
            noise_psd_w_per_hz=link.noise_psd_w_per_hz,
            gradient_bound=learning.gradient_bound or 1.0,
            path_gains=path_gains,
            rician_k=rician_k,
            distances_m=self._distances_m(),
            interior_radius_m=channel.interior_share * channel.radius_m,
            step_size=learning.step_size,
            strong_convexity=learning.regularization,
        )

    def _distances_m(self) -> Array:
        """Devices that are given by their path loss alone stand where the model has that loss."""
        channel = self.experiment.channel
        if channel.distances_m or not (channel.path_loss_db and channel.path_loss_exponent):
            return deployment.distances_m(self.experiment)
        spreading_db = np.array(channel.path_loss_db) - channel.reference_loss_db
        with np.errstate(over="ignore"):
            return 10 ** (spreading_db / (10 * channel.path_loss_exponent))


@dataclass(frozen=True)
class Holding:
    """What the devices of one node learn from, as that node has read it."""

    devices: list[int]
    sample_counts: list[int]
    """How many samples each of them trains on."""
    sha256: dict[str, str]
    """Of the training split and of the user's code, by name."""


@dataclass(frozen=True)
class Reports:
    """What the devices say about their vectors over the control plane."""

    losses: Array
    """``[devices]``."""
    norms: Array
    """``[devices]``."""
    vectors: Array | None
    """``[devices, dimension]``, only when asked for, and if no node withholds its own."""
    absent: tuple[int, ...] = ()
    """Devices that cannot take part now; their rows mean nothing."""
    events: tuple[str, ...] = ()
    """Who has left or come back since the last reports, and why."""
    holdings: tuple[Holding, ...] = ()


class DevicesChanged(BenchError):
    """Someone dropped out during a round, so who was in its sum is unknown. Prepare it again."""


@dataclass(frozen=True)
class Sum:
    estimate: Array
    """float32 ``[dimension]``, post-scaled."""
    plan: Plan
    airtime_s: float
    """Everything that went on the air: pilots, prefixes and repeated shots too."""
    details: dict[str, Any] = field(default_factory=dict)
    """Further fields for the round's record."""
    noise_error: float | None = None
    """The squared error that the measured noise explains, where there are other causes too."""


class Uplink(Protocol):
    @property
    def statistics(self) -> LinkStatistics: ...

    @property
    def elapsed_s(self) -> float:
        """The bench's own time since it was opened, going on across ``restore``: virtual where the
        radios are simulated, and else the wall clock plus a simulated stage's travel."""

    @property
    def travel_s(self) -> float:
        """The stage's part of ``elapsed_s``: homing, scans and moves."""

    def describe(self) -> dict[str, Any]:
        """What carried the sums, for the run's record."""

    def prepare(self, round_index: int, model: Array, collect: bool) -> Reports:
        """Have every device make its vector for this round; ``collect`` fetches them too."""

    def carry(self, round_index: int, scheme: Scheme) -> Sum:
        """Sum the prepared vectors over the channel."""

    def state(self) -> dict[str, Any]:
        """What a checkpoint must keep, as JSON can hold it."""

    def restore(self, state: dict[str, Any]) -> None: ...


class BatchedUplink(Uplink, Protocol):
    """An uplink that is only equations, and so can draw a round for many trials at once.

    Its backend says so with the attribute ``batched = True``.
    """

    @property
    def round_airtime_s(self) -> float: ...

    def realize(self, round_index: int, trials: Trials) -> tuple[ChannelKnowledge, Array]:
        """The channel ``[trials, devices]``, and the noise before the post-scaler, float32
        ``[trials, dimension]``."""
