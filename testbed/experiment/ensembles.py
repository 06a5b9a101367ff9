"""Many trials of one experiment: side by side on the fast path, or shared out among processes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple, Protocol

import numpy as np

from testbed.core.config.bench import Bench
from testbed.core.scheme import BLOCK_TRIALS, Trials
from testbed.core.units import Array
from testbed.experiment.divergence import DIVERGED, divergence
from testbed.experiment.fast_path import BatchedTraining, TrialSetup
from testbed.experiment.plain_trials import AVERAGED, trials_in_order
from testbed.experiment.rounds import Record
from testbed.learning.learner import Learner
from testbed.schemes.gradient_bound import clipped_share
from testbed.schemes.limit import power_shares

OnProgress = Callable[[Record], None]
"""Gets a ``loss``, any ``metrics``, and as its ``round`` how much of all the work is done."""


class Round(NamedTuple):
    losses: Array
    metrics: dict[str, Array] | None
    """All ``[trials]``."""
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
            losses, metrics = np.concatenate([block.models.losses[0] for block in blocks]), None
            if not losses[worst := losses.argmax()] <= worst_allowed:
                raise divergence(index, f"trial {worst}'s loss is {losses[worst]:.3g}")
            if setup.experiment.tests_after(index):
                each = [block.models.metrics() for block in blocks]
                metrics = {name: np.concatenate([one[name][0] for one in each]) for name in each[0]}
            bound = max(float(block.bounds.max()) for block in blocks)
            yield Round(losses, metrics, self._means(index), bound)
            means = {name: float(values.mean()) for name, values in (metrics or {}).items()}
            on_progress({"round": index, "loss": float(losses.mean()), "metrics": means})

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
    """Each trial is a run of its own, so this takes any task, model, scheme and coding."""

    def __init__(self, learner: Learner, bench: Bench, trials: int) -> None:
        self._learner, self._bench, self._trials = learner, bench, trials
        self.first_model = learner.initial_model
        self.travel_s = 0.0

    def rounds(self, on_progress: OnProgress) -> Iterator[Round]:
        rounds, trials = self._learner.experiment.rounds, self._trials
        losses, bounds = np.empty((rounds, trials)), np.zeros(rounds)
        metrics: list[dict[str, Array]] = [{} for _ in range(rounds)]
        means: list[dict[str, Any]] = [defaultdict(float) for _ in range(rounds)]
        with closing(trials_in_order(self._learner, self._bench, trials)) as finished:
            for trial, (records, travel_s, model) in enumerate(finished):
                self.travel_s += travel_s / trials
                self.first_model = self.first_model if trial else model
                for row, record in enumerate(records):
                    losses[row, trial] = record["loss"]
                    for name, value in (record["metrics"] or {}).items():
                        metrics[row].setdefault(name, np.full(trials, np.nan))[trial] = value
                    bounds[row] = max(bounds[row], record["gradient_bound"])
                    for key in filter(record.__contains__, AVERAGED):
                        means[row][key] += np.divide(record[key], trials)
                for done in range(trial * rounds // trials, (trial + 1) * rounds // trials):
                    on_progress(records[-1] | {"round": done + 1})
        for row in range(rounds):
            yield Round(losses[row], metrics[row] or None, means[row], float(bounds[row]))
