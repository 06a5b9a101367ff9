"""Federated gradient descent on any bench, with whichever devices are there."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from testbed.core.errors import BenchError, InputError
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Scheme
from testbed.core.units import Array
from testbed.core.uplink import DevicesChanged, Job, Reports, Sum, Uplink
from testbed.experiment.designing import informed
from testbed.experiment.totals import Totals
from testbed.learning.objective import Objective
from testbed.learning.task import Task
from testbed.records.checkpoint import Checkpoint
from testbed.schemes.present import among

Record = dict[str, Any]

_SPARE_TRIES = 10
_DIVERGED = 1e4
"""Times the first loss. Clipped gradients keep a diverging model finite, so NaN may never come."""


class Training:
    def __init__(
        self, job: Job, task: Task, uplink: Uplink, make_scheme: Callable[[LinkStatistics], Scheme]
    ) -> None:
        learning, devices = job.experiment.learning, job.experiment.devices
        self._job = job
        self._task = task
        self._uplink = uplink
        self._make_scheme = make_scheme
        self._link = informed(uplink.statistics, Objective(task), learning.step_size)
        self._scheme = make_scheme(self._link)
        self._present: Array = np.ones(devices, bool)
        self._broken: set[int] = set()
        self._events: list[str] = []
        # What the mean gradient is a mean over: samples for the scheme that weighs them.
        by_samples = getattr(make_scheme, "steers", False)
        self._sizes = task.sample_counts if by_samples else np.ones(devices)
        self._optimizer = task.server_optimizer()
        self._earlier_s = 0.0
        self.model = task.initial_model
        self.totals = Totals(devices)

    def restore(self, checkpoint: Checkpoint) -> None:
        if len(checkpoint.record["weights"]) != len(self._present):
            raise InputError(
                "the checkpoint is of another number of devices; "
                "undo the changes to the run's experiment.toml"
            )
        self.model = self._task.adopted(checkpoint.model)
        self._earlier_s = checkpoint.record["wall_s"]
        self._optimizer.restore(checkpoint.optimizer)
        self.totals.restore(checkpoint.totals)
        self._uplink.restore(checkpoint.uplink)

    def rounds(self) -> Iterator[Checkpoint]:
        """Train, and yield each round. Its record's loss and accuracy are those after the step."""
        started = time.monotonic() - self._earlier_s
        first, last = self.totals.rounds + 1, self._job.experiment.rounds
        reports = self._prepare(first)
        for index in range(first, last + 1):
            result, reports = self._sum(index, reports)
            audited = reports.vectors if self._job.bench.audited else None
            fields = self.totals.add(result, audited, self._shares())
            fields |= {"absent": np.flatnonzero(~self._present).tolist(), "events": self._events}
            self.model = self._optimizer.step(self.model, result.estimate)
            uplink_state, self._events = self._uplink.state(), []

            reports = self._prepare(index + 1)
            record = {
                "round": index,
                "loss": self._loss(reports),
                "accuracy": self._task.accuracy(self.model)
                if self._task.accuracy_due(index)
                else None,
                "wall_s": round(time.monotonic() - started, 4),
                **fields,
            }
            yield Checkpoint(
                record, self.model, self._optimizer.state(), self.totals.state(), uplink_state
            )

    def _sum(self, index: int, reports: Reports) -> tuple[Sum, Reports]:
        """A sum whose senders are in doubt is never used: the round starts again without them."""
        if self._scheme.transport == "control-plane":
            return _exact_sum(index, self._scheme, reports), reports
        for _ in range(len(self._present) + _SPARE_TRIES):
            try:
                return self._uplink.carry(index, self._scheme), reports
            except DevicesChanged as change:
                cause = change
            self._events.append(f"round {index} was started again")
            reports = self._prepare(index)
        raise BenchError(f"round {index} keeps losing devices, at last as {cause}")

    def _prepare(self, index: int) -> Reports:
        collect = self._job.bench.audited or self._scheme.transport == "control-plane"
        reports = self._uplink.prepare(index, self.model, collect)
        self._events += reports.events
        present = ~np.isin(np.arange(len(self._present)), reports.absent)
        broken = present & ~np.isfinite(reports.losses + reports.norms)
        if not np.isfinite(self.model).all() or 2 * broken.sum() > present.sum():
            raise BenchError(_divergence(index - 1, "is no longer finite"))
        earlier, self._broken = self._broken, set(np.flatnonzero(broken).tolist())
        self._events += [
            f"left out device {device}: its gradient is not finite; check its data"
            for device in sorted(self._broken - earlier)
        ]
        present &= ~broken
        if (present != self._present).any():
            self._present = present
            self._scheme = among(self._make_scheme, self._link, present)
        loss = self._loss(reports)
        self.totals.first_loss = self.totals.first_loss or max(loss, 1.0)
        if loss > _DIVERGED * self.totals.first_loss:
            raise BenchError(_divergence(index - 1, f"has grown to {loss:.3g}"))
        return reports

    def _loss(self, reports: Reports) -> float:
        return float(self._shares() @ np.where(self._present, reports.losses, 0))

    def _shares(self) -> Array:
        sizes = self._sizes * self._present
        return sizes / sizes.sum()


def _exact_sum(index: int, scheme: Scheme, reports: Reports) -> Sum:
    assert reports.vectors is not None
    plan = scheme.plan(ChannelKnowledge(index, np.ones(len(reports.vectors)), norms=reports.norms))
    estimate = np.einsum("m,md->d", plan.weights.astype(np.float32), reports.vectors)
    return Sum(estimate, plan, airtime_s=0.0)


def _divergence(round_index: int, symptom: str) -> str:
    if round_index == 0:
        return "the first losses or gradients are not finite; check the data and the model"
    return (
        f"the model diverged in round {round_index}: its loss {symptom}; lower learning.step_size"
    )
