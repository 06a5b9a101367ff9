"""One experiment, many times over: means with confidence intervals.

Trials share the seed's data and deployment. They differ in the fading, the receiver's noise and
the scheme's own draws. Trial 0 has those of a plain run.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.scheme import Trials
from testbed.core.units import Array
from testbed.experiment.confidence import mean_and_interval
from testbed.experiment.divergence import DIVERGED, divergence
from testbed.experiment.fast_path import BatchedTraining, TrialSetup, open_trial_setup
from testbed.experiment.holdings import Holdings
from testbed.experiment.inputs import input_digests
from testbed.experiment.run import Record, describe_run
from testbed.experiment.thresholds import failed_thresholds, require_measurable
from testbed.experiment.totals import NOTHING_SENT
from testbed.plugins import imports
from testbed.records.run_folder import RunFolder, model_sha256, require_unused
from testbed.records.run_plot import plot_run
from testbed.records.tables import write_csv
from testbed.schemes.gradient_bound import clipped_share

_BLOCK_TRIALS = 64


class _Ensemble:
    """Any number of trials, in blocks that fit the processor's cache and advance together."""

    def __init__(self, setup: TrialSetup, trials: int) -> None:
        self._experiment = experiment = setup.experiment
        self._task = setup.task
        setup.data.require_room(trials)
        variant = setup.variant(experiment.scheme, experiment.learning.step_size)
        self._start_s = setup.uplink.elapsed_s
        self._round_airtime_s = setup.uplink.round_airtime_s * variant.on_air
        self.blocks = [
            BatchedTraining(setup, [variant], Trials(min(_BLOCK_TRIALS, trials - first), block))
            for block, first in enumerate(range(0, trials, _BLOCK_TRIALS))
        ]
        self.losses = self.accuracies = np.zeros(trials)
        self.participation = np.zeros(experiment.devices)
        self.clipped_share = 0.0

    def rounds(self) -> Iterator[Record]:
        started = time.monotonic()
        worst_allowed = DIVERGED * max(self.blocks[0].models.losses[0, 0], 1.0)
        for index in range(1, self._experiment.rounds + 1):
            for block in self.blocks:
                block.step()
            self.losses = np.concatenate([block.models.losses[0] for block in self.blocks])
            if not self.losses[worst := self.losses.argmax()] <= worst_allowed:
                raise divergence(index, f"trial {worst}'s loss is {self.losses[worst]:.3g}")
            accuracy: Record = {"accuracy": None, "accuracy_ci95": None}
            if self._task.accuracy_due(index):
                self.accuracies = np.concatenate([b.models.accuracies()[0] for b in self.blocks])
                accuracy = _with_interval("accuracy", self.accuracies)
            weights = np.concatenate([block.weights[0] for block in self.blocks]).mean(axis=0)
            self.participation += weights / self._experiment.rounds
            norms = np.concatenate([block.norms[0] for block in self.blocks])
            clipped = clipped_share(norms, self._experiment.learning.gradient_bound)
            self.clipped_share += clipped / self._experiment.rounds
            yield {
                "round": index,
                **_with_interval("loss", self.losses),
                **accuracy,
                "wall_s": round(time.monotonic() - started, 4),
                "airtime_s": index * self._round_airtime_s,
                "elapsed_s": self._start_s + index * self._round_airtime_s,
                "weights": weights.tolist(),
                "norms": norms.mean(axis=0).tolist(),
                "gradient_bound": max(float(block.bounds.max()) for block in self.blocks),
                "clipped_share": clipped,
            }


def run_trials(
    experiment: Experiment, bench: Bench, trials: int, out: Path, on_round: Callable[[Record], None]
) -> Record:
    """As ``run_experiment``, with means for results. The model that is kept is trial 0's."""
    require_unused(out)
    require_measurable(experiment, bench, trials=True)
    with (
        closing(RunFolder(out)) as folder,
        folder.noting_failure(),
        imports.pinned(),
        open_trial_setup(experiment, bench) as setup,
    ):
        return _train(setup, bench, trials, folder, on_round)


def _train(
    setup: TrialSetup,
    bench: Bench,
    trials: int,
    folder: RunFolder,
    on_round: Callable[[Record], None],
) -> Record:
    experiment, ensemble = setup.experiment, _Ensemble(setup, trials)
    task = setup.task
    task.dataset.require_apart()
    holdings, inputs = Holdings(task), input_digests(experiment, task.dataset)
    holdings.note(task.holdings(range(experiment.devices)))
    description = describe_run(task, bench, setup.uplink, holdings, inputs)
    description["trials"] = trials
    folder.start(experiment, bench, description)
    for record in ensemble.rounds():
        folder.add_round(record)
        on_round(record)
    finals = zip(range(trials), ensemble.losses, ensemble.accuracies, strict=True)
    write_csv(folder.path / "trials.csv", ("trial", "final_loss", "final_accuracy"), finals)
    model = ensemble.blocks[0].models.flat()[0, 0]
    results: Record = {
        "rounds": experiment.rounds,
        **_with_interval("final_loss", ensemble.losses),
        **_with_interval("final_accuracy", ensemble.accuracies),
        "model_sha256": model_sha256(task.named_parameters(model)),
        "wall_s": record["wall_s"],
        "airtime_s": record["airtime_s"],
        "elapsed_s": record["elapsed_s"],
        "travel_s": setup.uplink.travel_s,
        "participation": ensemble.participation.tolist(),
        "gradient_bound": record["gradient_bound"],
        "clipped_share": ensemble.clipped_share,
        "warnings": [] if ensemble.participation.any() else [NOTHING_SENT],
    }
    results["thresholds_failed"] = failed_thresholds(experiment.thresholds, results)
    title = (
        f"{experiment.name}: {experiment.scheme} on {bench.label}, seed {experiment.seed}, "
        f"mean of {trials} trials"
    )
    plot_run(folder, title, results["participation"])
    return folder.finish(task.named_parameters(model), results | description)


def _with_interval(key: str, values: Array) -> Record:
    mean, half = map(float, mean_and_interval(values))
    return {key: mean, f"{key}_ci95": None if math.isnan(half) else [mean - half, mean + half]}
