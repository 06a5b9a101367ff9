"""One experiment, many times over: means with confidence intervals.

Trials share the seed's data and deployment. They differ in the fading, the receiver's noise and
the draws of the scheme and its coding. Trial 0 has those of a plain run.
"""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.reports import Assignment
from testbed.core.run_config import RunConfig
from testbed.core.units import Array
from testbed.experiment.confidence import mean_and_interval
from testbed.experiment.ensembles import BatchedEnsemble, Ensemble, OnProgress, PlainEnsemble
from testbed.experiment.fast_path import (
    NotBatched,
    open_trial_setup,
    require_equations,
    why_not_batched,
)
from testbed.experiment.holdings import Holdings
from testbed.experiment.inputs import input_digests
from testbed.experiment.run import Record, describe_run
from testbed.experiment.thresholds import (
    failed_thresholds,
    require_known_metrics,
    require_measurable,
)
from testbed.experiment.totals import NOTHING_SENT
from testbed.learning.trainee import Trainee, open_trainee
from testbed.link.uplink import Uplink, open_uplink
from testbed.plugins import imports
from testbed.plugins.declarations import declared_by
from testbed.records.board import board_of, require_tensorboard
from testbed.records.run_folder import RunFolder, model_sha256, require_unused
from testbed.records.run_plot import plot_run
from testbed.records.tables import write_csv

_SUMMED = "weights", "clipped_share", "energy_j", "modelled_airtime_s"


def run_trials(
    experiment: Experiment,
    bench: Bench,
    trials: int,
    out: Path,
    on_progress: OnProgress,
    tensorboard: bool = False,
) -> Record:
    """As ``run_experiment``, with means for results. The model that is kept is trial 0's."""
    require_unused(out)
    require_measurable(experiment, bench, trials=True)
    require_equations(bench)
    require_tensorboard(tensorboard)
    with closing(RunFolder(out)) as folder, folder.noting_failure(), imports.pinned():
        trainee = open_trainee(experiment)
        require_known_metrics(trainee)
        if learner := trainee.local:
            learner.dataset.require_apart()
        holdings, inputs = Holdings(trainee), input_digests(trainee)
        with _open_ensemble(trainee, bench, trials) as (ensemble, uplink):
            if learner:
                holdings.note(learner.holdings(range(experiment.devices)))
            else:  # Clients tell their examples only as they fit.
                holdings.note(uplink.prepare(Assignment(1, trainee.initial_model)).holdings)
            description = describe_run(trainee, bench, uplink, holdings, inputs) | {
                "trials": trials
            }
            description["fast_path"] = isinstance(ensemble, BatchedEnsemble)
            folder.start(experiment, bench, description)
            with board_of(folder, tensorboard) as to_board:
                results = _train(trainee, ensemble, folder, on_progress, to_board)
        results["thresholds_failed"] = failed_thresholds(experiment.thresholds, results)
        title = (
            f"{experiment.name}: {experiment.scheme} on {bench.label}, seed {experiment.seed}, "
            f"mean of {trials} trials"
        )
        plot_run(folder, title, results | description)
        return folder.finish(trainee.named_parameters(ensemble.first_model), results | description)


@contextmanager
def _open_ensemble(
    trainee: Trainee, bench: Bench, trials: int
) -> Iterator[tuple[Ensemble, Uplink]]:
    experiment = trainee.experiment
    with ExitStack() as stack:
        ensemble: Ensemble = PlainEnsemble(trainee, bench, trials)
        declared = declared_by(experiment.scheme)
        unusual = experiment.learning.departures() or not experiment.channel.in_blocks
        if not trainee.local or unusual or why_not_batched(declared, bool(experiment.array)):
            config = RunConfig(experiment, bench, len(trainee.initial_model))
            uplink = stack.enter_context(open_uplink(config))
        else:
            setup = stack.enter_context(open_trial_setup(experiment, bench, trainee.local))
            uplink = setup.uplink
            with suppress(NotBatched):  # What a function makes shows only once it is made.
                ensemble = BatchedEnsemble(setup, trials)
        yield ensemble, uplink


def _train(
    trainee: Trainee,
    ensemble: Ensemble,
    folder: RunFolder,
    on_progress: OnProgress,
    to_board: OnProgress,
) -> Record:
    started, rounds = time.monotonic(), trainee.experiment.rounds
    totals: dict[str, Any] = dict.fromkeys(_SUMMED, 0.0)
    for index, (losses, metrics, means, bound) in enumerate(ensemble.rounds(on_progress), 1):
        record = {"round": index, **_with_interval("loss", losses)}
        record |= _tested(metrics or {})
        record |= {"wall_s": round(time.monotonic() - started, 4), "gradient_bound": bound}
        record |= {key: np.asarray(one).tolist() for key, one in means.items()}
        folder.add_round(record)
        to_board(record)
        totals = {key: total + means.get(key, 0.0) for key, total in totals.items()}
    assert metrics is not None
    finals = {"loss": losses, "accuracy": np.full(len(losses), np.nan)} | metrics
    finals = {f"final_{name}": values for name, values in finals.items()}
    rows = zip(range(len(losses)), *finals.values(), strict=True)
    write_csv(folder.path / "trials.csv", ("trial", *finals), rows)
    return {
        "rounds": rounds,
        **{k: v for key, values in finals.items() for k, v in _with_interval(key, values).items()},
        "metrics": list(metrics),
        "model_sha256": model_sha256(trainee.named_parameters(ensemble.first_model)),
        "wall_s": record["wall_s"],
        "airtime_s": float(means["airtime_s"]),
        "modelled_airtime_s": float(totals["modelled_airtime_s"]),
        "elapsed_s": float(means["elapsed_s"]),
        "travel_s": ensemble.travel_s,
        "energy_j": totals["energy_j"].tolist(),
        "participation": (totals["weights"] / rounds).tolist(),
        "gradient_bound": bound,
        "clipped_share": float(totals["clipped_share"] / rounds),
        "warnings": [] if totals["weights"].any() else [NOTHING_SENT],
    }


def _tested(metrics: dict[str, Array]) -> Record:
    each = {name: _estimate(values) for name, values in metrics.items()}
    accuracy, interval = each.get("accuracy", (None, None))
    return {
        "accuracy": accuracy,
        "accuracy_ci95": interval,
        "metrics": {name: mean for name, (mean, _) in each.items()} or None,
        "metrics_ci95": {name: interval for name, (_, interval) in each.items()} or None,
    }


def _with_interval(key: str, values: Array) -> Record:
    return dict(zip((key, f"{key}_ci95"), _estimate(values), strict=True))


def _estimate(values: Array) -> tuple[float | None, list[float] | None]:
    """There is no mean if a trial lacks its value."""
    mean, half = map(float, mean_and_interval(values))
    interval = [mean - half, mean + half] if math.isfinite(half) else None
    return mean if math.isfinite(mean) else None, interval
