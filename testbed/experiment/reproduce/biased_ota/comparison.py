"""The paper's Figure 2 for one deployment and link budget, each scheme at its best step size."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from testbed.core.scheme import Trials
from testbed.core.units import Array
from testbed.experiment.confidence import mean_and_interval
from testbed.experiment.fast_path import BatchedTraining, TrialSetup

PROPOSED = ("min-variance", "zero-bias")
BASELINES = ("vanilla", "bb-alternating", "bb-interior")
SCHEMES = (*PROPOSED, "optimized", *BASELINES)

Average = Literal["mean", "median"]
AVERAGES: tuple[Average, ...] = ("mean", "median")

_STEP_SIZE_RANGE = (0.003125, 1.6)
_SEARCH_BLOCK = 1
"""Results come from block 0, so no step size is chosen on the trials that then judge it."""
_FINAL_SHARE = 0.1


@dataclass(frozen=True)
class Effort:
    deployments: int
    step_sizes: int
    search_trials: int
    trials: int
    accuracy_tests: int
    bound_rounds: int
    sim_rounds: int
    rounds: int = 509
    """The paper's 4 s."""


@dataclass(frozen=True)
class Curve:
    """An average over trials, after each of ``rounds``. The last tenth gives its final value."""

    rounds: Array
    average: Array
    half_width: Array | None = None

    @property
    def final(self) -> float:
        return float(self.average[in_final_share(self.rounds)].mean())

    def rounds_to(self, target: float, rising: bool = False) -> float:
        """When it first gets there, by interpolation; infinite if it never does."""
        gaps = (target - self.average if rising else self.average - target) - 1e-12
        if not (gaps <= 0).any():
            return math.inf
        first = int(np.argmax(gaps <= 0))
        around = [first, max(first - 1, 0)]
        return max(float(np.interp(0, gaps[around], self.rounds[around])), 1.0)


@dataclass(frozen=True)
class Outcome:
    step_size: float
    searched_losses: Array
    """``[step sizes]``."""
    losses: dict[Average, Curve]
    """The paper plots means. But full inversion's noise, as 1 / min |h|^2, has no finite mean
    under Rayleigh fading, and one deep fade in one trial can decide a baseline's."""
    accuracy: Curve
    """Over that of the minimiser."""
    participation: Array
    first_trial_losses: Array
    """From round 0, with the fades of a plain run."""


@dataclass(frozen=True)
class Comparison:
    seed: int
    reference_loss_db: float
    round_airtime_s: float
    path_gains: Array
    optimal_loss: float
    optimal_accuracy: float
    step_sizes: Array
    outcomes: dict[str, Outcome]

    def loss_speedup(self, scheme: str, average: Average) -> float:
        """Vanilla's time to its own final loss, over this scheme's; 0 if it never gets there."""
        vanilla = self.outcomes["vanilla"].losses[average]
        needed = self.outcomes[scheme].losses[average].rounds_to(vanilla.final)
        return vanilla.rounds_to(vanilla.final) / needed

    def accuracy_speedup(self, scheme: str) -> float:
        vanilla = self.outcomes["vanilla"].accuracy
        needed = self.outcomes[scheme].accuracy.rounds_to(vanilla.final, rising=True)
        return vanilla.rounds_to(vanilla.final, rising=True) / needed

    def airtime_share(self, scheme: str, average: Average) -> float:
        """Of vanilla's whole run, until this scheme reaches vanilla's final loss."""
        vanilla = self.outcomes["vanilla"].losses[average]
        return self.outcomes[scheme].losses[average].rounds_to(vanilla.final) / int(
            vanilla.rounds[-1]
        )


def in_final_share(rounds: Array) -> Array:
    return rounds > (1 - _FINAL_SHARE) * rounds[-1]


def checkpoints(rounds: int, count: int) -> Array:
    """Round 0, and then closer together where curves are steep. The last tenth gets three."""
    spaced = np.r_[np.geomspace(1, rounds, count), np.linspace(0, rounds, 26)[-3:]]
    return np.unique(np.r_[0, np.rint(spaced)]).astype(int)


def compare(setup: TrialSetup, effort: Effort) -> Comparison:
    step_sizes = np.geomspace(*_STEP_SIZE_RANGE, effort.step_sizes)
    searched = _search(setup, step_sizes, effort)
    best = step_sizes[searched.argmin(axis=1)].tolist()
    variants = [setup.variant(*pair) for pair in zip(SCHEMES, best, strict=True)]
    training = BatchedTraining(setup, variants, Trials(effort.trials))

    every, tested = np.arange(effort.rounds + 1), checkpoints(effort.rounds, effort.accuracy_tests)
    losses, accuracies = [training.models.losses], [training.models.accuracies()]
    participation = np.zeros((len(SCHEMES), setup.experiment.devices))
    for index in every[1:]:
        training.step()
        losses.append(training.models.losses)
        participation += training.weights.mean(axis=1) / effort.rounds
        if index in tested:
            accuracies.append(training.models.accuracies())

    optimum = setup.objective.optimum
    optimal_accuracy = setup.learner.test(optimum)["accuracy"] or 0.0
    loss, accuracy = np.stack(losses, axis=1), np.stack(accuracies, axis=1) / optimal_accuracy
    outcomes = {
        name: Outcome(
            step_size=best[k],
            searched_losses=searched[k],
            losses={
                "mean": Curve(every, *mean_and_interval(loss[k])),
                "median": Curve(every, np.median(loss[k], axis=-1)),
            },
            accuracy=Curve(tested, *mean_and_interval(accuracy[k])),
            participation=participation[k],
            first_trial_losses=loss[k, :, 0],
        )
        for k, name in enumerate(SCHEMES)
    }
    return Comparison(
        seed=setup.experiment.seed,
        reference_loss_db=setup.experiment.channel.reference_loss_db,
        round_airtime_s=setup.uplink.round_airtime_s,
        path_gains=setup.uplink.statistics.path_gains,
        optimal_loss=setup.objective.loss(optimum),
        optimal_accuracy=optimal_accuracy,
        step_sizes=step_sizes,
        outcomes=outcomes,
    )


def _search(setup: TrialSetup, step_sizes: Array, effort: Effort) -> Array:
    """The final loss ``[schemes, step sizes]``; infinite where training diverges."""
    variants = [setup.variant(name, step) for name in SCHEMES for step in step_sizes.tolist()]
    training = BatchedTraining(setup, variants, Trials(effort.search_trials, _SEARCH_BLOCK))
    finals = []
    for counts in in_final_share(np.arange(1, effort.rounds + 1)):
        training.step()
        if counts:
            finals.append(training.models.losses)
    means = np.mean(finals, axis=(0, 2)).reshape(len(SCHEMES), -1)
    return np.where(np.isfinite(means), means, np.inf)
