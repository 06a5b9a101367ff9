"""Theorem 1's bound beside the measured optimality error."""

from dataclasses import dataclass

import numpy as np

from testbed.core.scheme import Trials
from testbed.core.units import Array
from testbed.experiment.fast_path import BatchedTraining, TrialSetup
from testbed.experiment.reproduce.biased_ota.comparison import checkpoints
from testbed.schemes.bound import Bound, BoundTerms, largest_step_size
from testbed.schemes.truncated import TruncatedInversion
from testbed.tools.design.prescalers import FIXED_SCHEMES, with_task_constants

_POINTS = 40


@dataclass(frozen=True)
class BoundCheck:
    step_size: float
    terms: BoundTerms
    true_model_bias: float
    """|w~ - w*|."""
    rounds: Array
    initialization_error: Array
    error: Array
    """The root mean square of |w_t - w*| over the trials."""

    @property
    def bound(self) -> Array:
        return self.initialization_error + self.terms.bound


def check_bound(setup: TrialSetup, rounds: int, trials: int) -> dict[str, BoundCheck]:
    """At the largest step size that meets the theorem's condition for any participation."""
    objective = setup.objective
    objective.require_the_bounds_terms()
    step_size = largest_step_size(
        objective.strong_convexity, objective.smoothness.max(keepdims=True), np.ones(1)
    )
    variants = [setup.variant(name, step_size) for name in FIXED_SCHEMES]
    training = BatchedTraining(setup, variants, Trials(trials))
    marks, errors = checkpoints(rounds, _POINTS), []
    for mark in marks:
        while training.round < mark:
            training.step()
        squares = np.square(training.models.flat() - objective.optimum).sum(axis=-1)
        errors.append(np.sqrt(squares.mean(axis=1)))

    bound = Bound(with_task_constants(setup.uplink.statistics, objective, step_size))
    checks = {}
    for name, variant, error in zip(FIXED_SCHEMES, variants, np.transpose(errors), strict=True):
        assert isinstance(variant.scheme, TruncatedInversion)
        reweighted = objective.minimizer(variant.scheme.participation)
        start_distance = float(np.linalg.norm(setup.learner.initial_model - reweighted))
        checks[name] = BoundCheck(
            step_size=step_size,
            terms=bound.of(variant.scheme),
            true_model_bias=float(np.linalg.norm(reweighted - objective.optimum)),
            rounds=marks,
            initialization_error=bound.initialization_error(start_distance, marks),
            error=error,
        )
    return checks
