"""The fast path: gradient descent for many trials, schemes and step sizes at once.

It never forms a device's gradient, so it takes softmax regression and the linear codings alone.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from testbed.codings.guarded import coding_of
from testbed.core.coding import State
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.run_config import RunConfig
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Scheme, Trials
from testbed.core.units import Array, energy
from testbed.learning.batched import BatchedData, BatchedModels
from testbed.learning.convex_loss import ConvexLoss
from testbed.learning.learner import Learner
from testbed.link.uplink import BatchedUplink, open_batched
from testbed.plugins.declarations import Declared, declared_on
from testbed.records.tensor_file import within
from testbed.schemes.gradient_bound import fitted_bounds
from testbed.schemes.planner import Planner, as_arrays, make_scheme, maker_of
from testbed.schemes.weighted import Weighing
from testbed.tools.design.prescalers import with_task_constants

_ONE_AT_A_TIME = "takes one trial at a time; repeat the run with other values of --seed"


class NotBatched(InputError):
    """This scheme needs the plain loop."""


def why_not_batched(declared: Declared, behind_an_array: bool) -> str | None:
    if declared.steers and behind_an_array:
        return "aims the array in every round"
    if declared.per_subcarrier or declared.transport not in (None, "coherent", "control-plane"):
        return "is no plain weighted sum"
    return None


@dataclass(frozen=True)
class Variant:
    scheme: Scheme
    step_size: float
    on_air: bool
    planner: Callable[[float], Planner]
    """For a gradient bound."""
    steered: BatchedUplink | None = None
    """A bench of its own, whose array is aimed in each round. That takes one trial at a time."""

    def plan(self, knowledge: ChannelKnowledge, bounds: Array) -> Plan:
        """Each trial with the scheme for its own bound."""
        if (bounds == bounds[0]).all():
            return self.planner(float(bounds[0])).plan(knowledge)
        assert knowledge.norms is not None
        plans, order = [], np.argsort(np.argsort(bounds, kind="stable"))
        for bound in np.unique(bounds).tolist():
            own = bounds == bound
            known = knowledge.gains[own], knowledge.draw[own], knowledge.norms[own]
            state = {name: values[own] for name, values in knowledge.state.items()}
            told = ChannelKnowledge(knowledge.round, *known, state)
            plans.append(as_arrays(self.planner(bound).plan(told)))
        if any(plan.keys() != plans[0].keys() for plan in plans):
            raise InputError("the scheme's state has other names in some trials; give all alike")
        whole = {name: np.concatenate([plan[name] for plan in plans])[order] for name in plans[0]}
        return Plan(whole["prescalers"], whole["postscaler"], within(whole, "state"))


class TrialSetup:
    """What trials have in common: the data, the deployment and the link's statistics."""

    def __init__(
        self, learner: Learner, uplink: BatchedUplink, drawer: Executor, data: BatchedData
    ) -> None:
        self.experiment = learner.experiment
        self.learner = learner
        self.uplink = uplink
        self.drawer = drawer
        """Draws a round's fades and noise on a second core, while the round before is trained."""
        self.objective = ConvexLoss(learner)
        self.data = data

    def variant(
        self,
        scheme: str,
        step_size: float,
        steered: BatchedUplink | None = None,
        make: Callable[[LinkStatistics], Scheme] | None = None,
    ) -> Variant:
        """``make`` stands in for the scheme of that name."""
        link = with_task_constants((steered or self.uplink).statistics, self.objective, step_size)
        if scheme == self.experiment.scheme:
            make = make or maker_of(self.experiment)
        made = make_scheme(scheme, link, make)
        if why := why_not_batched(declared_on(made), bool(self.experiment.array and not steered)):
            raise NotBatched(f"'{scheme}' {why}, and so {_ONE_AT_A_TIME}")
        coding = coding_of(scheme, made.transport)
        weighing = Weighing.of(self.experiment.weighting, scheme)

        @cache
        def planner(bound: float) -> Planner:
            return Planner(
                scheme, replace(link, gradient_bound=bound), coding.access, make, weighing
            )

        return Variant(made, step_size, coding.access != "exact", planner, steered)


def require_equations(bench: Bench) -> None:
    if bench.has_radios:
        raise InputError(f"bench '{bench.name}', unlike --bench ideal, {_ONE_AT_A_TIME}")


@contextmanager
def open_trial_setup(
    experiment: Experiment, bench: Bench, learner: Learner | None = None
) -> Iterator[TrialSetup]:
    require_equations(bench)
    learner = learner or Learner(experiment)
    config = RunConfig(experiment, bench, len(learner.initial_model))
    with open_batched(config) as uplink, ThreadPoolExecutor(1) as drawer:
        yield TrialSetup(learner, uplink, drawer, BatchedData(learner))


class BatchedTraining:
    """Every variant meets the same fades and noise in a trial, so comparisons are paired."""

    def __init__(self, setup: TrialSetup, variants: Sequence[Variant], trials: Trials) -> None:
        self._drawer, self._realize, self._trials = setup.drawer, setup.uplink.realize, trials
        self._drawn = self._drawer.submit(self._realize, 1, trials)
        self._variants = variants
        self._set_bound = setup.experiment.learning.gradient_bound
        self._step_sizes = np.array([[variant.step_size] for variant in variants])
        self._counts = setup.learner.sample_counts
        self._states: list[State] = [{} for _ in variants]
        self.aims: dict[int, dict[str, Any]] = {}
        """Of the variants that steer, in the latest round."""
        self.models = BatchedModels(setup.data, len(variants), trials.count)
        self.round = 0
        self.weights = np.zeros((len(variants), trials.count, setup.experiment.devices))
        """Each device's weight in the latest round's estimate."""
        self.norms = np.zeros_like(self.weights)
        """Of the gradients that went into it."""
        self.planned: list[tuple[ChannelKnowledge, Plan]] = []
        """Of each variant, in the latest round."""
        self.bounds: Array = np.full(self.weights.shape[:2], self._set_bound or 0.0)

    def step(self) -> None:
        self.round += 1
        knowledge, noise = self._drawn.result()
        self._drawn = self._drawer.submit(self._realize, self.round + 1, self._trials)
        # A model that has diverged shows in its loss.
        self.norms = np.nan_to_num(self.models.norms(), posinf=0)
        if not self._set_bound:
            self.bounds = fitted_bounds(self.bounds, self.norms)
        known, plans, levels = zip(
            *(self._plan(k, knowledge, noise) for k in range(len(self._variants))), strict=True
        )
        self.planned = list(zip(known, plans, strict=True))
        self._states = [plan.state for plan in plans]
        self.weights = np.array([plan.weights for plan in plans])
        noise_scales = np.array(levels)[:, None] / np.array([plan.postscaler for plan in plans])
        self.models.step(
            self._step_sizes[..., None] * self.weights, self._step_sizes * noise_scales, noise
        )

    def _plan(
        self, k: int, knowledge: ChannelKnowledge, noise: Array
    ) -> tuple[ChannelKnowledge, Plan, float]:
        """With the level of its noise: one seed gives every bench the same, up to that."""
        variant, level = self._variants[k], float(self._variants[k].on_air)
        if (uplink := variant.steered) and uplink.steering:
            aim = uplink.steering.aim(self.round, uplink.statistics, self._counts)
            knowledge, own_noise = uplink.realize(self.round, self._trials)
            knowledge, self.aims[k] = replace(knowledge, selected=aim.selected), aim.details
            level = math.sqrt(energy(own_noise) / energy(noise))
        knowledge = replace(knowledge, norms=self.norms[k], state=self._states[k])
        return knowledge, variant.plan(knowledge, self.bounds[k]), level
