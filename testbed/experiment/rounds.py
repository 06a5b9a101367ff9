"""The round loop: federated gradient descent on any bench, with whichever devices are there."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from testbed.core.coding import IN_TURNS
from testbed.core.errors import BenchError, InputError
from testbed.core.reports import Reports
from testbed.core.run_config import RunConfig
from testbed.core.scheme import ChannelKnowledge, round_draw
from testbed.core.sums import DevicesChanged, Sum, weighted_sum, without_noise
from testbed.core.units import Array, energy
from testbed.experiment.cohort import Cohort
from testbed.experiment.divergence import DIVERGED, divergence
from testbed.experiment.holdings import Holdings
from testbed.experiment.planning import Planning
from testbed.experiment.totals import Audit, Totals, rounded
from testbed.learning.convex_loss import ConvexLoss
from testbed.learning.learner import Learner
from testbed.link.uplink import Uplink
from testbed.modem.payload import shaped_sum
from testbed.records.checkpoint import Checkpoint
from testbed.schemes.gradient_bound import clipped_share

Record = dict[str, Any]

_SPARE_TRIES = 10


class Training:
    def __init__(
        self, config: RunConfig, learner: Learner, uplink: Uplink, holdings: Holdings
    ) -> None:
        experiment, objective = config.experiment, ConvexLoss(learner)
        link = replace(
            uplink.statistics,
            step_size=experiment.learning.step_size,
            kappa=lambda: objective.kappa,
        )
        self._config = config
        self._learner = learner
        self._uplink = uplink
        self._holdings = holdings
        self._planning = Planning(experiment, link)
        self._coding = self._planning.coding
        self._cohort = Cohort(config, learner, uplink, holdings, self._coding)
        self._optimizer = learner.server_optimizer(experiment.learning)
        self._prepared: Reports | None = None
        self._earlier_s = 0.0
        self.model = learner.initial_model
        self.totals = Totals(experiment.devices)
        self.travel_s = uplink.travel_s
        self.responses: Array | None = None
        """The channel of the latest round, if that used the air."""
        self.loss: Record = {}
        """At the model that was last prepared, as a round's record gives it."""

    def run_round(self) -> Record:
        """One round. Nothing of it lasts before the commit, so it may be started again."""
        index = self.totals.rounds + 1
        for _ in range(self._config.experiment.devices + _SPARE_TRIES):
            reports, self._prepared = self._prepared or self.prepare(), None
            try:
                result = self._sum(index, reports)
                break
            except DevicesChanged as change:  # A sum whose senders are in doubt is never used.
                cause = change
                self._cohort.events.append(f"round {index} was started again")
        else:
            raise BenchError(f"round {index} keeps losing devices, at last as {cause}")
        weights, self.responses = result.plan.weights, result.responses
        estimate = self._coding.decode(result.received, weights, self._config.context(index))
        self.model = self._optimizer.step(self.model, estimate, self._coding.signs_only)
        fields = self._count(index, reports, result, estimate)
        self._planning.commit(result.plan)
        self._cohort.commit(index, reports, weights)
        return fields

    def prepare(self) -> Reports:
        """Have the devices encode the next round's vectors. That gives the model's loss."""
        index, cohort, totals = self.totals.rounds + 1, self._cohort, self.totals
        reports = self._prepared = cohort.prepare(index, self.model)
        counts = self._holdings.sample_counts()
        self._planning.adapt(reports, cohort.present, counts, totals.gradient_bound)
        totals.gradient_bound = self._planning.link.gradient_bound
        totals.withheld |= self._config.bench.audited and not cohort.audited
        self.loss = cohort.loss(index, self.model, reports)
        totals.first_loss = totals.first_loss or max(self.loss["loss"], 1.0)
        if self.loss["loss"] > DIVERGED * totals.first_loss:
            raise divergence(index - 1, f"its loss has grown to {self.loss['loss']:.3g}")
        return reports

    def checkpoints(self) -> Iterator[Checkpoint]:
        """Train to the end. A record's loss and metrics are those after its round's step.

        Each must be stored before the next is asked for: the nodes then drop older memory.
        """
        started, learner, planning = (
            time.monotonic() - self._earlier_s,
            self._learner,
            self._planning,
        )
        for index in range(self.totals.rounds + 1, self._config.experiment.rounds + 1):
            fields = self.run_round()
            self.travel_s, uplink_state = self._uplink.travel_s, self._uplink.state()
            self.prepare()
            metrics = learner.test(self.model) if learner.experiment.tests_after(index) else None
            record = {
                "round": index,
                **self.loss,
                "accuracy": metrics and metrics.get("accuracy"),
                "metrics": metrics,
                "wall_s": round(time.monotonic() - started, 4),
                **fields,
            }
            arrays = self.model, self._optimizer.state(), planning.state, planning.planned
            yield Checkpoint(
                record, *arrays, self.totals.state(), uplink_state, self._cohort.state()
            )

    def restore(self, checkpoint: Checkpoint) -> None:
        if len(checkpoint.record["weights"]) != self._config.experiment.devices:
            raise InputError(
                "the checkpoint is of another number of devices; "
                "undo the changes to the run's experiment.toml"
            )
        if checkpoint.planned and not self._config.force:
            self._planning.require_same_plan(checkpoint.planned)
        self.model = self._learner.adopted(checkpoint.model)
        self._earlier_s = checkpoint.record["wall_s"]
        self._optimizer.restore(checkpoint.optimizer)
        self._planning.state = checkpoint.scheme
        self._cohort.restore(checkpoint.outcome)
        self.totals.restore(checkpoint.totals)
        self._uplink.restore(checkpoint.uplink)
        self.travel_s = self._uplink.travel_s

    def _sum(self, index: int, reports: Reports) -> Sum:
        planning = self._planning
        if reports.remembering:
            self._uplink.keep_memory()
        if reports.access != "exact":
            counts = self._cohort.sizes(self._cohort.present)
            return self._uplink.sum(index, planning.plan, reports, counts)
        draw = round_draw(self._config.experiment.seed, index, self._config.trial)
        gains = np.ones(len(reports.norms))
        plan = planning.plan(ChannelKnowledge(index, gains, draw, reports.planning_norms))
        return Sum(weighted_sum(plan.weights, reports.collected), plan, airtime_s=0.0)

    def _count(self, index: int, reports: Reports, result: Sum, estimate: Array) -> Record:
        cohort, present = self._cohort, self._cohort.present
        bound = self._config.experiment.learning.gradient_bound
        audit = self._audit(index, reports, result, estimate) if cohort.audited else None
        clipped = clipped_share(reports.norms[present], bound)
        return self.totals.add(result, audit, present, clipped) | {
            "power_shares": rounded(self._planning.power_shares),
            "elapsed_s": self._uplink.elapsed_s,
            "norms": np.where(present, reports.norms, 0).tolist(),
            "gradient_bound": self._planning.link.gradient_bound,
            "absent": np.flatnonzero(~present).tolist(),
            "events": cohort.events,
        }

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
        if reports.symbols is None and not in_turns:
            return Audit(estimate, mean, sent, noise)
        planned = self._coding.decode(sent, weights, self._config.context(index), twice=False)
        if noise:
            noise *= energy(estimate - planned) / max(energy(result.received - sent), noise)
        return Audit(estimate, mean, planned, noise)
