"""The Uplink interface: "have the devices encode their vectors, and give me the sum".

The round loop sees a bench through this alone. A backend is an entry point that takes a
``RunConfig``, and returns a context manager around an ``Uplink``.
"""

from contextlib import AbstractContextManager
from typing import Any, Protocol

from testbed import plugins
from testbed.antenna.steering import Steering
from testbed.channels.opening import with_channel_law
from testbed.core.errors import InputError
from testbed.core.reports import Assignment, Evaluation, Reports
from testbed.core.run_config import RunConfig
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, PlanFor, Trials
from testbed.core.sums import Sum
from testbed.core.units import Array
from testbed.link.radio_uplink import RadioUplink


class Uplink(Protocol):
    @property
    def config(self) -> RunConfig: ...

    @property
    def radios(self) -> RadioUplink | None:
        """What calibration and captures need, unless the bench is only equations."""

    @property
    def steering(self) -> Steering | None:
        """If the server has an array."""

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

    def prepare(self, work: Assignment) -> Reports:
        """Have every device make its vector for a round, and encode it."""

    def evaluate(self, round_index: int, model: Array) -> tuple[Evaluation, ...]:
        """Have a user's clients test the model. Those on a lost node are left out."""

    def keep_memory(self) -> None:
        """Have the devices store what their coding would remember of the prepared round."""

    def sum(
        self, round_index: int, plan_for: PlanFor, reports: Reports, counts: Array | None = None
    ) -> Sum:
        """Sum the prepared symbols over the channel.

        An array that is steered weighs the devices by ``counts`` of samples, 0 for one left out.
        """

    def state(self) -> dict[str, Any]:
        """What a checkpoint must keep, as JSON can hold it."""

    def restore(self, state: dict[str, Any]) -> None: ...


class BatchedUplink(Uplink, Protocol):
    """That of a bench without radios, which can draw a round for many trials at once."""

    @property
    def round_airtime_s(self) -> float: ...

    def realize(self, round_index: int, trials: Trials) -> tuple[ChannelKnowledge, Array]:
        """The channel ``[trials, devices]``, and the noise before the post-scaler, float32
        ``[trials, dimension]``."""


def open_uplink(config: RunConfig) -> AbstractContextManager[Uplink]:
    return plugins.load("backends", config.bench.backend)(with_channel_law(config))


def open_batched(config: RunConfig) -> AbstractContextManager[BatchedUplink]:
    assert not config.bench.has_radios
    if not config.experiment.channel.in_blocks:
        raise InputError(
            "this command draws many trials at once, which takes channel.fading 'rayleigh', "
            "'rician' or 'none' and no speed; for another channel use `testbed run --trials`"
        )
    return plugins.load("backends", config.bench.backend)(with_channel_law(config))
