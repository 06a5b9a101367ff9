"""Schemes for a task: pre-scaler designs, with the bound that each gives."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from testbed.channels.opening import with_channel_law
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.run_config import RunConfig
from testbed.core.scheme import LinkStatistics
from testbed.core.units import Array
from testbed.learning.workloads import make_vectors
from testbed.link.uplink import open_uplink
from testbed.records.run_folder import FORMAT_VERSION
from testbed.schemes.bound import Bound, largest_step_size
from testbed.schemes.gradient_bound import fitted_bounds
from testbed.schemes.planner import MakeScheme, make_scheme, maker_of
from testbed.schemes.truncated import TruncatedInversion

if TYPE_CHECKING:
    from testbed.learning.convex_loss import ConvexLoss

FIXED_SCHEMES = ("min-variance", "zero-bias", "optimized")


def with_task_constants(
    statistics: LinkStatistics, objective: "ConvexLoss", step_size: float
) -> LinkStatistics:
    """A bench's statistics, with what only the task knows."""
    return replace(
        statistics,
        step_size=step_size,
        kappa=lambda: objective.kappa,
        sample_counts=objective.sample_counts,
    )


def design(name: str, statistics: LinkStatistics, make: MakeScheme | None = None) -> dict[str, Any]:
    """A scheme's pre-scalers and the terms of their bound, under the paper's names."""
    scheme = _fixed_scheme(name, statistics, make)
    return {
        "format_version": FORMAT_VERSION,
        "scheme": name,
        "path_gains": statistics.path_gains.tolist(),
        "gamma": scheme.prescalers.tolist(),
        "alpha": scheme.postscaler,
        "participation": scheme.participation.tolist(),
        "transmit_probability": scheme.transmit_probabilities.tolist(),
    } | asdict(Bound(statistics).of(scheme))


def design_for_experiment(
    experiment: Experiment, bench: Bench, path_gains: Array | None = None
) -> dict[str, Any]:
    """The design with the task's own constants. Unless given the gains, the bench measures them."""
    from testbed.learning.convex_loss import ConvexLoss
    from testbed.learning.learner import Learner

    learner = Learner(experiment)
    objective = ConvexLoss(learner)
    config = with_channel_law(RunConfig(experiment, bench, len(learner.initial_model)))
    # What can be refused without radios is refused before any of them transmits.
    objective.require_the_bounds_terms()
    make = maker_of(experiment)
    _fixed_scheme(experiment.scheme, config.statistics(np.ones(experiment.devices), 0.0), make)
    optimum = objective.optimum
    if path_gains is None:
        with open_uplink(config) as uplink:
            statistics = uplink.statistics
    else:
        statistics = config.statistics(path_gains)
    step_size = experiment.learning.step_size
    if experiment.learning.gradient_bound is None:
        *_, norms = make_vectors(learner, range(experiment.devices), 1, learner.initial_model)
        statistics = replace(statistics, gradient_bound=float(fitted_bounds(0.0, norms)))
    result = design(experiment.scheme, with_task_constants(statistics, objective, step_size), make)
    participation = np.array(result["participation"])
    reweighted = objective.minimizer(participation)
    limit = largest_step_size(objective.strong_convexity, objective.smoothness, participation)
    return result | {
        "gradient_bound": statistics.gradient_bound,
        "mu": objective.strong_convexity,
        "smoothness": float(objective.smoothness.mean()),
        "reweighted_smoothness": float(participation @ objective.smoothness),
        "kappa": objective.kappa,
        "initialization_error": float(np.linalg.norm(learner.initial_model - reweighted)),
        "true_model_bias": float(np.linalg.norm(reweighted - optimum)),
        "step_size": step_size,
        "largest_step_size": limit,
        "step_size_ok": step_size <= limit,
    }


def _fixed_scheme(
    name: str, statistics: LinkStatistics, make: MakeScheme | None
) -> TruncatedInversion:
    # The schemes that schedule by distance get as far as the refusal below even without any.
    if statistics.distances_m is None:
        statistics = replace(statistics, distances_m=np.zeros(len(statistics.path_gains)))
    scheme = make_scheme(name, statistics, make)
    if not isinstance(scheme, TruncatedInversion):
        raise InputError(
            f"'{name}' has no fixed pre-scalers to design; "
            f"choose --scheme from {', '.join(FIXED_SCHEMES)}"
        )
    return scheme
