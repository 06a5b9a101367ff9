"""Many trials of one experiment: side by side on the fast path, or one after another."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from testbed.core.config.bench import Bench
from testbed.core.errors import BenchError
from testbed.core.run_config import RunConfig
from testbed.core.scheme import BLOCK_TRIALS, Trials
from testbed.core.units import Array
from testbed.experiment.divergence import DIVERGED, divergence
from testbed.experiment.fast_path import BatchedTraining, TrialSetup
from testbed.experiment.plain_loop import open_training
from testbed.experiment.rounds import Record
from testbed.learning.task import Task
from testbed.schemes.gradient_bound import clipped_share
from testbed.schemes.limit import power_shares

_MEANS = (
    *("airtime_s", "elapsed_s", "weights", "norms", "clipped_share", "energy_j", "power_shares"),
    "modelled_airtime_s",
)

OnProgress = Callable[[Record], None]
"""Gets a ``loss``, an ``accuracy``, and as its ``round`` how much of all the work is done."""


class Round(NamedTuple):
    losses: Array
    accuracies: Array | None
    """Both ``[trials]``."""
    means: dict[str, Any]
    """Over the trials, of other fields of a round's record."""
    gradient_bound: float
    """The highest."""


class Ensemble(Protocol):
    def rounds(self, on_progress: OnProgress) -> Iterator[Round]: ...

    @property
    def first_model(self) -> Array:
        """Trial 0's, at the end."""

    @property
    def travel_s(self) -> float: ...


class BatchedEnsemble:
    """In blocks that fit the processor's cache, and advance together."""

    def __init__(self, setup: TrialSetup, trials: int) -> None:
        self._setup, experiment = setup, setup.experiment
        self._variant = setup.variant(experiment.scheme, experiment.learning.step_size)
        setup.data.require_room(trials)
        self._blocks = [
            BatchedTraining(
                setup, [self._variant], Trials(min(BLOCK_TRIALS, trials - first), block)
            )
            for block, first in enumerate(range(0, trials, BLOCK_TRIALS))
        ]

    @property
    def first_model(self) -> Array:
        return self._blocks[0].models.flat()[0, 0]

    @property
    def travel_s(self) -> float:
        return self._setup.uplink.travel_s

    def rounds(self, on_progress: OnProgress) -> Iterator[Round]:
        setup, blocks = self._setup, self._blocks
        worst_allowed = DIVERGED * max(blocks[0].models.losses[0, 0], 1.0)
        for index in range(1, setup.experiment.rounds + 1):
            for block in blocks:
                block.step()
            losses, accuracies = np.concatenate([block.models.losses[0] for block in blocks]), None
            if not losses[worst := losses.argmax()] <= worst_allowed:
                raise divergence(index, f"trial {worst}'s loss is {losses[worst]:.3g}")
            if setup.task.accuracy_due(index):
                accuracies = np.concatenate([block.models.accuracies()[0] for block in blocks])
            bound = max(float(block.bounds.max()) for block in blocks)
            yield Round(losses, accuracies, self._means(index), bound)
            accuracy = None if accuracies is None else float(accuracies.mean())
            on_progress({"round": index, "loss": float(losses.mean()), "accuracy": accuracy})

    def _means(self, index: int) -> dict[str, Any]:
        blocks, uplink, experiment = self._blocks, self._setup.uplink, self._setup.experiment
        norms = np.concatenate([block.norms[0] for block in blocks])
        each = [power_shares("coherent", uplink.statistics, *block.planned[0]) for block in blocks]
        shares = np.concatenate(each).mean(axis=0) if self._variant.on_air else 0 * norms[0]
        airtime_s = index * uplink.round_airtime_s * self._variant.on_air
        return {
            "airtime_s": airtime_s,
            "elapsed_s": uplink.elapsed_s + airtime_s,
            "weights": np.concatenate([block.weights[0] for block in blocks]).mean(axis=0),
            "norms": norms.mean(axis=0),
            "clipped_share": clipped_share(norms, experiment.learning.gradient_bound),
            "energy_j": shares * uplink.config.symbols * experiment.link.symbol_energy_j,
            "power_shares": shares,
        }


class PlainEnsemble:
    """Each trial is a run of its own, so this takes any model, scheme and coding."""

    def __init__(self, task: Task, bench: Bench, trials: int) -> None:
        self._task, self._trials = task, trials
        self._config = RunConfig(task.experiment, bench, len(task.initial_model))
        self.first_model = task.initial_model
        self.travel_s = 0.0

    def rounds(self, on_progress: OnProgress) -> Iterator[Round]:
        rounds, trials = self._config.experiment.rounds, self._trials
        losses, accuracies = np.empty((2, rounds, trials))
        bounds = np.zeros(rounds)
        means: list[dict[str, Any]] = [defaultdict(float) for _ in range(rounds)]
        for trial in range(trials):
            for row, record in enumerate(self._records(trial)):
                accuracy = np.nan if record["accuracy"] is None else record["accuracy"]
                losses[row, trial], accuracies[row, trial] = record["loss"], accuracy
                bounds[row] = max(bounds[row], record["gradient_bound"])
                for key in filter(record.__contains__, _MEANS):
                    means[row][key] += np.divide(record[key], trials)
                done, rest = divmod(trial * rounds + row + 1, trials)
                if not rest:
                    on_progress(record | {"round": done})
        for row in range(rounds):
            tested = accuracies[row] if self._task.accuracy_due(row + 1) else None
            yield Round(losses[row], tested, means[row], float(bounds[row]))

    def _records(self, trial: int) -> Iterator[Record]:
        try:
            with open_training(replace(self._config, trial=trial), self._task) as training:
                yield from (checkpoint.record for checkpoint in training.checkpoints())
        except BenchError as error:
            raise BenchError(f"trial {trial}: {error}") from error
        self.travel_s += training.travel_s / self._trials
        if not trial:
            self.first_model = training.model
