"""Federated gradient descent on any bench."""

import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from testbed.core import plugins
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import BenchError
from testbed.core.scheme import ChannelKnowledge, Scheme
from testbed.core.units import Array
from testbed.core.uplink import Job, Reports, Sum, Uplink
from testbed.experiment.designing import informed
from testbed.experiment.totals import Totals
from testbed.learning.objective import Objective
from testbed.learning.task import Task
from testbed.records.run_folder import RunFolder, model_sha256, require_unused, versions
from testbed.records.run_plot import plot_run

Record = dict[str, Any]


class Training:
    def __init__(self, job: Job, task: Task, uplink: Uplink, scheme: Scheme) -> None:
        self._job = job
        self._task = task
        self._uplink = uplink
        self._scheme = scheme
        self.model = task.initial_model
        self.totals = Totals(job.experiment.devices)

    def rounds(self) -> Iterator[Record]:
        """Train, and yield each round's record. Its loss and accuracy are those after the step."""
        experiment, audited = self._job.experiment, self._job.bench.audited
        started = time.monotonic()
        reports = self._prepare(1)
        for index in range(1, experiment.rounds + 1):
            if self._scheme.transport == "control-plane":
                result = _exact_sum(index, self._scheme, reports)
            else:
                result = self._uplink.carry(index, self._scheme)
            fields = self.totals.add(result, reports.vectors if audited else None)
            self.model = self.model - experiment.learning.step_size * result.estimate
            reports = self._prepare(index + 1)
            yield {
                "round": index,
                "loss": float(reports.losses.mean()),
                "accuracy": self._task.accuracy(self.model),
                "wall_s": round(time.monotonic() - started, 4),
                **fields,
            }

    def _prepare(self, index: int) -> Reports:
        collect = self._job.bench.audited or self._scheme.transport == "control-plane"
        reports = self._uplink.prepare(index, self.model, collect)
        if not np.isfinite(reports.losses + reports.norms).all():
            raise BenchError(
                f"the model diverged in round {index - 1}: a loss is no longer finite; "
                "lower learning.step_size"
            )
        return reports


def _exact_sum(index: int, scheme: Scheme, reports: Reports) -> Sum:
    assert reports.vectors is not None
    plan = scheme.plan(ChannelKnowledge(index, np.ones(len(reports.vectors))))
    shares: Array = (plan.weights * len(reports.vectors)).astype(np.float32)
    return Sum((reports.vectors * shares[:, None]).mean(axis=0), plan, airtime_s=0.0)


def describe_run(task: Task, bench: Bench, uplink: Uplink) -> Record:
    return {
        "experiment": task.experiment.name,
        "bench": bench.name,
        "scheme": task.experiment.scheme,
        "seed": task.experiment.seed,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(),
        "data": task.dataset.provenance,
        "link": uplink.describe(),
    }


def run_experiment(
    experiment: Experiment, bench: Bench, out: Path, on_round: Callable[[Record], None]
) -> Record:
    """Train, fill the run folder, and return the summary.

    The folder is made once the data and the bench are known to be good.
    """
    require_unused(out)
    task = Task(experiment)
    job = Job(experiment, bench, len(task.initial_model))
    folder = RunFolder(out)
    with plugins.load("backends", bench.backend)(job) as uplink:
        statistics = informed(uplink.statistics, Objective(task), experiment.learning.step_size)
        scheme = plugins.load("schemes", experiment.scheme)(statistics)
        description = describe_run(task, bench, uplink)
        folder.start(experiment, bench, description)
        training = Training(job, task, uplink, scheme)
        for record in training.rounds():
            folder.add_round(record)
            on_round(record)
    results = {
        "rounds": training.totals.rounds,
        "final_loss": record["loss"],
        "final_accuracy": record["accuracy"],
        "model_sha256": model_sha256(training.model),
        "wall_s": record["wall_s"],
    }
    parameters = task.named_parameters(training.model)
    summary = folder.finish(parameters, results | training.totals.summary() | description)
    title = f"{experiment.name}: {experiment.scheme} on {bench.name}, seed {experiment.seed}"
    plot_run(folder, title, summary["participation"])
    return summary
