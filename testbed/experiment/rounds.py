"""Federated gradient descent on any bench, with whichever devices are there."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from testbed.core import plugins
from testbed.core.errors import BenchError, InputError
from testbed.core.scheme import ChannelKnowledge, Scheme
from testbed.core.units import Array
from testbed.core.uplink import DevicesChanged, Job, Reports, Sum, Uplink
from testbed.experiment.divergence import DIVERGED, divergence
from testbed.experiment.gradient_bound import clipped_share, fitted_bounds
from testbed.experiment.holdings import Holdings
from testbed.experiment.totals import Totals
from testbed.learning.objective import Objective
from testbed.learning.task import Task
from testbed.records.checkpoint import Checkpoint
from testbed.schemes.guarded import Guarded, make_scheme
from testbed.schemes.present import among

Record = dict[str, Any]

_SPARE_TRIES = 10


class Training:
    """Once it is made, the devices have their vectors for its first round."""

    def __init__(
        self,
        job: Job,
        task: Task,
        uplink: Uplink,
        holdings: Holdings,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        experiment = job.experiment
        self._job = job
        self._task = task
        self._uplink = uplink
        self._holdings = holdings
        objective = Objective(task)
        self._link = replace(uplink.statistics, kappa=lambda: objective.kappa)
        self._by_samples = getattr(plugins.load("schemes", experiment.scheme), "steers", False)
        self._sizes: Array = np.ones(experiment.devices)
        """What the mean gradient is a mean over: samples for the scheme that weighs them."""
        self._present: Array = np.zeros(experiment.devices, bool)
        self._broken: set[int] = set()
        self._events: list[str] = []
        self._audits = job.bench.audited
        self._exact = False
        self._optimizer = task.server_optimizer()
        self._earlier_s = 0.0
        self.model = task.initial_model
        self.totals = Totals(experiment.devices)
        self.loss: Record = {}
        """At the present model, as a round's record gives it."""
        if checkpoint:
            self._restore(checkpoint)
        self.travel_s = uplink.travel_s
        self._reports = self._prepare(self.totals.rounds + 1)

    def rounds(self) -> Iterator[Checkpoint]:
        """Train, and yield each round. Its record's loss and accuracy are those after the step."""
        started = time.monotonic() - self._earlier_s
        task = self._task
        for index in range(self.totals.rounds + 1, self._job.experiment.rounds + 1):
            result = self._sum(index)
            fields = self._count(result)
            self.model = self._optimizer.step(self.model, result.estimate)
            self.travel_s = self._uplink.travel_s
            uplink_state, self._events = self._uplink.state(), []

            self._reports = self._prepare(index + 1)
            record = {
                "round": index,
                **self.loss,
                "accuracy": task.accuracy(self.model) if task.accuracy_due(index) else None,
                "wall_s": round(time.monotonic() - started, 4),
                **fields,
            }
            yield Checkpoint(
                record, self.model, self._optimizer.state(), self.totals.state(), uplink_state
            )

    def _restore(self, checkpoint: Checkpoint) -> None:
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

    def _sum(self, index: int) -> Sum:
        """A sum whose senders are in doubt is never used: the round starts again without them."""
        if self._exact:
            return _exact_sum(index, self._scheme, self._reports)
        for _ in range(len(self._present) + _SPARE_TRIES):
            try:
                return self._uplink.carry(index, self._scheme)
            except DevicesChanged as change:
                cause = change
            self._events.append(f"round {index} was started again")
            self._reports = self._prepare(index)
        raise BenchError(f"round {index} keeps losing devices, at last as {cause}")

    def _count(self, result: Sum) -> Record:
        reports, present = self._reports, self._present
        sizes = self._sizes * present
        clipped = clipped_share(
            reports.norms[present], self._job.experiment.learning.gradient_bound
        )
        audited = reports.vectors if self._audits else None
        return self.totals.add(result, audited, sizes / sizes.sum(), clipped) | {
            "elapsed_s": self._uplink.elapsed_s,
            "norms": np.where(present, reports.norms, 0).tolist(),
            "gradient_bound": self._link.gradient_bound,
            "absent": np.flatnonzero(~present).tolist(),
            "events": self._events,
        }

    def _prepare(self, index: int) -> Reports:
        collect = self._audits or self._exact
        reports = self._uplink.prepare(index, self.model, collect)
        self._events += reports.events
        self._holdings.note(reports.holdings)
        self._plan_for(self._able(index, reports), reports.norms)
        if self._exact and not collect:
            return self._prepare(index)
        if collect and reports.vectors is None:
            self._do_without_vectors()
        self.loss = self._loss(index, reports)
        loss = self.loss["loss"]
        self.totals.first_loss = self.totals.first_loss or max(loss, 1.0)
        if loss > DIVERGED * self.totals.first_loss:
            raise divergence(index - 1, f"its loss has grown to {loss:.3g}")
        return reports

    def _able(self, index: int, reports: Reports) -> Array:
        """A mask of the devices that are there and whose gradients are finite."""
        present = ~np.isin(np.arange(len(self._present)), reports.absent)
        broken = present & ~np.isfinite(reports.losses + reports.norms)
        if not np.isfinite(self.model).all() or 2 * broken.sum() > present.sum():
            raise divergence(index - 1, "its loss is no longer finite")
        earlier, self._broken = self._broken, set(np.flatnonzero(broken).tolist())
        self._events += [
            f"left out device {device}: its gradient is not finite; check its data"
            for device in sorted(self._broken - earlier)
        ]
        return present & ~broken

    def _plan_for(self, present: Array, norms: Array) -> None:
        """Make the scheme anew if others are present, or if the gradient bound has risen."""
        experiment, totals = self._job.experiment, self.totals
        bound = totals.gradient_bound = experiment.learning.gradient_bound or float(
            fitted_bounds(totals.gradient_bound, norms[present])
        )
        if (present == self._present).all() and bound == self._link.gradient_bound:
            return
        counts, name = self._holdings.sample_counts(), experiment.scheme
        self._present = present
        self._sizes = counts if self._by_samples else self._sizes
        self._link = replace(self._link, gradient_bound=bound, sample_counts=counts)
        made = among(lambda link: make_scheme(name, link), self._link, present)
        self._scheme: Scheme = Guarded(made, name, self._link)
        self._exact = made.transport == "control-plane"

    def _do_without_vectors(self) -> None:
        """Only an audit that nobody asked for gives way."""
        experiment = self._job.experiment
        needs = {
            f"the scheme {experiment.scheme}": self._exact,
            "the bench's audit = true": self._job.bench.audit,
            "max_aggregation_nmse_db": experiment.thresholds.max_aggregation_nmse_db is not None,
        }
        for who in (who for who, needed in needs.items() if needed):
            raise BenchError(
                f"a node keeps its gradients to itself, and {who} needs them; do without that, "
                "or have the node's operator start it with --allow-gradients"
            )
        self._audits, self.totals.withheld = False, True

    def _loss(self, index: int, reports: Reports) -> Record:
        """Over all devices. A node reports for silent radios too, and the controller stands in
        for a lost one if it has the same data. Those that nobody can speak for are named."""
        losses = np.full(len(self._present), np.nan)
        for holding in reports.holdings:
            losses[holding.devices] = reports.losses[holding.devices]
        for device in set(reports.absent).difference(*(one.devices for one in reports.holdings)):
            if self._holdings.known_here(device):
                losses[device] = self._task.vector(device, index, self.model)[1]
        known = np.isfinite(losses)
        sizes = self._sizes * known
        return {
            "loss": float(sizes / sizes.sum() @ np.where(known, losses, 0)),
            "loss_lacks": np.flatnonzero(~known).tolist(),
        }


def _exact_sum(index: int, scheme: Scheme, reports: Reports) -> Sum:
    assert reports.vectors is not None
    plan = scheme.plan(ChannelKnowledge(index, np.ones(len(reports.vectors)), norms=reports.norms))
    estimate = np.einsum("m,md->d", plan.weights.astype(np.float32), reports.vectors)
    return Sum(estimate, plan, airtime_s=0.0)
