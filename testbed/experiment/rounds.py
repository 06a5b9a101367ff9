"""The round loop: federated gradient descent on any bench, with whichever devices are there."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from testbed.core.coding import IN_TURNS
from testbed.core.errors import InputError
from testbed.core.reports import Reports
from testbed.core.run_config import RunConfig
from testbed.core.sums import Sum, weighted_sum, without_noise
from testbed.core.task import Metrics
from testbed.core.units import Array, energy, levels_db
from testbed.experiment.cohort import Cohort
from testbed.experiment.divergence import DIVERGED, divergence
from testbed.experiment.exchange import exchange
from testbed.experiment.holdings import Holdings
from testbed.experiment.planning import Planning
from testbed.experiment.totals import Audit, Totals, rounded
from testbed.learning.convex_loss import ConvexLoss
from testbed.learning.trainee import Trainee
from testbed.link.uplink import Uplink
from testbed.modem.payload import shaped_sum
from testbed.records.checkpoint import Checkpoint
from testbed.schemes.gradient_bound import clipped_share

Record = dict[str, Any]


class Training:
    def __init__(
        self, config: RunConfig, trainee: Trainee, uplink: Uplink, holdings: Holdings
    ) -> None:
        experiment = config.experiment
        link = replace(
            uplink.statistics, step_size=experiment.learning.step_size, kappa=_kappa_of(trainee)
        )
        self._config = config
        self._trainee = trainee
        self._uplink = uplink
        self._holdings = holdings
        self._planning = Planning(experiment, link)
        self._coding = self._planning.coding
        self._cohort = Cohort(config, trainee, uplink, holdings, self._coding)
        self._optimizer = trainee.server_optimizer(experiment.learning)
        self._prepared: Reports | None = None
        self._earlier_s = 0.0
        self.model = trainee.initial_model
        self.totals = Totals(experiment.devices)
        self.travel_s = uplink.travel_s
        self.responses: Array | None = None
        """The channel of the latest round, if that used the air."""
        self.spectrum: Record | None = None
        """The server's, in the latest round that had a data shot."""
        self.loss: Record = {}
        """At the model that was last prepared, as a round's record gives it."""

    def run_round(self) -> Record:
        """One round. Nothing of it lasts before the commit, so it may be started again."""
        index = self.totals.rounds + 1
        reports, result = exchange(self._uplink, index, self._ready, self._planning.plan)
        weights, self.responses = result.plan.weights, result.responses
        estimate = self._coding.decode(result.received, weights, self._config.context(index))
        stepped = self._optimizer.step(self.model, estimate, self._coding.signs_only)
        shares = self._cohort.shares(self._cohort.present)
        self.model = self._trainee.settled(self.model, stepped, reports.fits, shares)
        fields = self._count(index, reports, result, estimate)
        self._planning.commit(result.plan)
        self._cohort.commit(index, reports, weights)
        return fields

    def begin(self) -> None:
        """Before the first round, or after ``restore``: learn what the devices hold."""
        self.prepare()

    def prepare(self) -> Reports:
        """Have the devices encode the next round's vectors. That gives the model's loss."""
        index, cohort, totals = self.totals.rounds + 1, self._cohort, self.totals
        reports = self._prepared = cohort.prepare(index, self.model)
        counts = self._holdings.sample_counts()
        self._planning.adapt(reports, cohort.present, counts, totals.gradient_bound)
        totals.gradient_bound = self._planning.link.gradient_bound
        totals.withheld |= self._config.bench.audited and not cohort.audited
        self._note_loss(index, reports)
        return reports

    def checkpoints(self) -> Iterator[Checkpoint]:
        """Train to the end. A record's loss and metrics are those after its round's step.

        Each must be stored before the next is asked for: the nodes then drop older memory.
        """
        started = time.monotonic() - self._earlier_s
        for index in range(self.totals.rounds + 1, self._config.experiment.rounds + 1):
            fields = self.run_round()
            self.travel_s, uplink_state = self._uplink.travel_s, self._uplink.state()
            metrics = self._assess(index)
            record = {
                "round": index,
                **self.loss,
                "accuracy": metrics and metrics.get("accuracy"),
                "metrics": metrics,
                "wall_s": round(time.monotonic() - started, 4),
                **fields,
            }
            yield self._checkpoint(record, uplink_state)

    def test(self) -> Metrics:
        assert self._trainee.local
        return self._trainee.local.test(self.model)

    def restore(self, checkpoint: Checkpoint) -> None:
        if len(checkpoint.record["weights"]) != self._config.experiment.devices:
            raise InputError(
                "the checkpoint is of another number of devices; "
                "undo the changes to the run's experiment.toml"
            )
        if checkpoint.planned and not self._config.force:
            self._planning.require_same_plan(checkpoint.planned)
        self.model = self._trainee.adopted(checkpoint.model)
        self._earlier_s = checkpoint.record["wall_s"]
        self._optimizer.restore(checkpoint.optimizer)
        self._planning.state = checkpoint.scheme
        self._cohort.restore(checkpoint.outcome)
        self.totals.restore(checkpoint.totals)
        self._uplink.restore(checkpoint.uplink)
        self.travel_s = self._uplink.travel_s

    def _assess(self, index: int) -> Metrics | None:
        """Of the model after this round: its loss, and its metrics if they are due."""
        self.prepare()
        return self.test() if self._config.experiment.tests_after(index) else None

    def _note_loss(self, index: int, reports: Reports) -> None:
        self._adopt_loss(index - 1, self._cohort.loss(index, self.model, reports))

    def _adopt_loss(self, after_round: int, loss: Record) -> None:
        self.loss, totals = loss, self.totals
        if loss["loss"] is not None:
            totals.first_loss = totals.first_loss or max(loss["loss"], 1.0)
            if loss["loss"] > DIVERGED * totals.first_loss:
                raise divergence(after_round, f"its loss has grown to {loss['loss']:.3g}")

    def _checkpoint(self, record: Record, uplink_state: Record) -> Checkpoint:
        arrays = self.model, self._optimizer.state(), self._planning.state, self._planning.planned
        return Checkpoint(record, *arrays, self.totals.state(), uplink_state, self._cohort.state())

    def _ready(self, again: bool) -> tuple[Reports, Array]:
        if again:
            self._cohort.events.append(f"round {self.totals.rounds + 1} was started again")
        reports, self._prepared = self._prepared or self.prepare(), None
        return reports, self._cohort.sizes(self._cohort.present)

    def _count(self, index: int, reports: Reports, result: Sum, estimate: Array) -> Record:
        cohort, present = self._cohort, self._cohort.present
        bound = self._config.experiment.learning.gradient_bound
        audit = self._audit(index, reports, result, estimate) if cohort.audited else None
        clipped = clipped_share(reports.norms[present], bound)
        return self.totals.add(result, audit, present, clipped) | {
            **self._gauged(index, result),
            "power_shares": rounded(self._planning.power_shares),
            "elapsed_s": self._uplink.elapsed_s,
            "norms": np.where(present, reports.norms, 0).tolist(),
            "gradient_bound": self._planning.link.gradient_bound,
            "absent": np.flatnonzero(~present).tolist(),
            "events": cohort.events,
        }

    def _gauged(self, index: int, result: Sum) -> Record:
        """Each device's SNR at full power in this round's fade, as its scheme was told it."""
        if result.spectrum is not None:
            rate_hz, powers_db = self._config.sample_rate_hz, levels_db(result.spectrum)
            self.spectrum = {"round": index, "sample_rate_hz": rate_hz, "power_db": powers_db}
        if result.responses is None:
            return {}
        gains = np.mean(np.abs(result.responses).astype(float) ** 2, axis=-1)
        return {"level_db": levels_db(gains / self._planning.link.noise_to_power)}

    def _audit(self, index: int, reports: Reports, result: Sum, estimate: Array) -> Audit:
        """What a coding loses is part of the plan, and the noise keeps its share of the rest."""
        assert reports.vectors is not None
        weights, noise = result.plan.weights, result.noise_error
        mean = weighted_sum(self._cohort.shares(self._cohort.present), reports.vectors)
        factors, in_turns = result.plan.subcarriers, reports.access in IN_TURNS
        if factors is None:
            sent = without_noise(reports.access, weights, reports.collected)
        else:
            per_symbol = self._config.experiment.link.values_per_symbol
            sent = shaped_sum(weights[:, None] * factors, reports.collected, per_symbol, index)
        floor = noise or self._coherent_noise(reports, result)
        if reports.symbols is None and not in_turns:
            return Audit(estimate, mean, sent, noise, floor)
        planned = self._coding.decode(sent, weights, self._config.context(index), twice=False)
        if floor:
            floor *= energy(estimate - planned) / max(energy(result.received - sent), floor)
        return Audit(estimate, mean, planned, noise and floor, floor)

    def _coherent_noise(self, reports: Reports, result: Sum) -> float | None:
        """Of a bench that does not measure it."""
        if reports.access != "coherent" or result.responses is None:
            return None
        per_value = self._planning.link.noise_per_value / float(result.plan.postscaler) ** 2
        return reports.length * per_value


def _kappa_of(trainee: Trainee) -> Callable[[], float]:
    objective = ConvexLoss(trainee.local) if trainee.local else None

    def kappa() -> float:
        if objective is None:
            raise InputError(
                f"scheme {trainee.experiment.scheme} needs the convergence bound's constants, "
                "which learning.client does not give; run 'zero-bias' or 'min-variance'"
            )
        return objective.kappa

    return kappa
