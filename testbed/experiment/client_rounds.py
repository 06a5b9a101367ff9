"""The round loop with a user's clients, which are asked what a Flower server would ask of them.

They fit for no round beyond the last, and evaluate on their own nodes.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from testbed.core.errors import InputError
from testbed.core.reports import Assignment, Evaluation, Fit, Reports
from testbed.core.run_config import RunConfig
from testbed.core.task import Metrics
from testbed.core.units import Array
from testbed.experiment.divergence import divergence
from testbed.experiment.holdings import Holdings
from testbed.experiment.rounds import Record, Training
from testbed.experiment.thresholds import require_among
from testbed.learning.metrics import as_metrics
from testbed.learning.trainee import Trainee
from testbed.link.uplink import Uplink
from testbed.records.checkpoint import Checkpoint

_SAME_NORM = 1e-4


def training_for(
    config: RunConfig, trainee: Trainee, uplink: Uplink, holdings: Holdings
) -> Training:
    return (Training if trainee.local else ClientTraining)(config, trainee, uplink, holdings)


class ClientTraining(Training):
    _before: Array
    """The model from which the latest round started."""
    _fits: tuple[Fit, ...] = ()

    def begin(self) -> None:
        if self.totals.rounds < self._config.experiment.rounds:
            self.prepare()

    def run_round(self) -> Record:
        self._before = self.model
        return super().run_round() | {"sample_counts": self._holdings.sample_counts().tolist()}

    def test(self) -> Metrics:
        return _metrics_of(self._uplink.evaluate(self.totals.rounds, self.model))

    def restore(self, checkpoint: Checkpoint) -> None:
        if not self._config.force:
            self._require_same_round(checkpoint)
        super().restore(checkpoint)
        self.loss = {key: checkpoint.record[key] for key in ("loss", "loss_lacks")}

    def _note_loss(self, index: int, reports: Reports) -> None:
        self._fits = reports.fits

    def _assess(self, index: int) -> Metrics | None:
        """The loss is the one that ``fit`` has told in this round, or else that of ``evaluate``."""
        experiment = self._config.experiment
        if not np.isfinite(self.model).all():
            raise divergence(index, "it is no longer finite")
        due = experiment.tests_after(index)
        evaluations = self._uplink.evaluate(index, self.model) if due else ()
        tested = [one for one in evaluations if one.examples]
        counts = self._holdings.sample_counts()
        told = {fit.device: fit.loss for fit in self._fits if fit.loss is not None}
        losses = [Evaluation(k, int(counts[k]), loss, {}) for k, loss in told.items()] or tested
        known = [one for one in losses if one.loss is not None and math.isfinite(one.loss)]
        loss = _mean((one.examples, one.loss) for one in known)
        answered = {one.device for one in (evaluations if due else self._fits)}
        lacking = set(range(experiment.devices)) - answered
        lacking |= {one.device for one in losses if not math.isfinite(one.loss or 0)}
        self._adopt_loss(
            index, {"loss": loss if math.isfinite(loss) else None, "loss_lacks": sorted(lacking)}
        )
        if not due:
            return None
        metrics = _metrics_of(evaluations)
        if index == 1 < experiment.rounds and not lacking:
            require_among(experiment, metrics)
        return metrics

    def _checkpoint(self, record: Record, uplink_state: Record) -> Checkpoint:
        checkpoint = super()._checkpoint(record, uplink_state)
        return replace(checkpoint, clients={"model_before": self._before})

    def _require_same_round(self, checkpoint: Checkpoint) -> None:
        """Fit the checkpoint's round again. That shows lost state, and data that have changed."""
        record, before = checkpoint.record, checkpoint.clients["model_before"]
        again = self._uplink.prepare(Assignment(checkpoint.round, self._trainee.adopted(before)))
        counts = {
            device: count
            for holding in again.holdings
            for device, count in zip(holding.devices, holding.sample_counts, strict=True)
        }
        for device in sorted(counts.keys() - set(record["absent"])):
            norms = again.norms[device], record["norms"][device]
            same_count = counts[device] == record["sample_counts"][device]
            if not (same_count and math.isclose(*norms, rel_tol=_SAME_NORM)):
                raise InputError(
                    f"learning.client: device {device} now fits round {checkpoint.round} otherwise "
                    "than it did, so it kept state that is lost, draws at random by itself, or "
                    "has other data; start a new run, or add --force to go on with new clients"
                )
        if self._config.experiment.tests_after(checkpoint.round):
            self._uplink.evaluate(checkpoint.round, checkpoint.model)


def _metrics_of(evaluations: Iterable[Evaluation]) -> Metrics:
    tested = [one for one in evaluations if one.examples]
    names = dict.fromkeys(name for one in tested for name in one.metrics)
    means = {k: _mean((one.examples, one.metrics.get(k)) for one in tested) for k in names}
    return as_metrics(_mean((one.examples, one.loss) for one in tested), means)


def _mean(values: Iterable[tuple[int, float | None]]) -> float:
    """By their examples, of those that have a value; NaN if none has."""
    given = [(count, value) for count, value in values if value is not None]
    examples = sum(count for count, _ in given)
    return sum(count * value for count, value in given) / examples if examples else math.nan
