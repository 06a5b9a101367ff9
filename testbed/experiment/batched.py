"""Federated gradient descent for many trials, schemes and step sizes at once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from testbed.core import plugins
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.scheme import ChannelKnowledge, Plan, Scheme, Trials
from testbed.core.units import Array
from testbed.core.uplink import BatchedUplink, Job
from testbed.experiment.designing import informed
from testbed.experiment.gradient_bound import fitted_bounds
from testbed.learning.batched import BatchedData, BatchedModels
from testbed.learning.objective import Objective
from testbed.learning.task import Task
from testbed.schemes.guarded import Guarded, make_scheme

_ONE_AT_A_TIME = "takes one trial at a time; repeat the run with other values of --seed"


@dataclass(frozen=True)
class Variant:
    scheme: Scheme
    step_size: float
    guarded: Callable[[float], Scheme]
    """The scheme for a gradient bound, held to the energy limit."""

    def plan(self, knowledge: ChannelKnowledge, bounds: Array) -> Plan:
        """Each trial with the scheme for its own bound."""
        if (bounds == bounds[0]).all():
            return self.guarded(float(bounds[0])).plan(knowledge)
        assert knowledge.norms is not None
        plan = Plan(np.zeros(knowledge.gains.shape), np.zeros(len(bounds)))
        for bound in np.unique(bounds).tolist():
            own = bounds == bound
            known = knowledge.gains[own], knowledge.draw[own], knowledge.norms[own]
            part = self.guarded(bound).plan(ChannelKnowledge(knowledge.round, *known))
            plan.prescalers[own], plan.postscaler[own] = part.prescalers, part.postscaler
        return plan


class Setting:
    """What trials have in common: the data, the deployment and the link's statistics."""

    def __init__(self, task: Task, uplink: BatchedUplink, drawer: Executor) -> None:
        self.experiment = task.experiment
        self.task = task
        self.uplink = uplink
        self.drawer = drawer
        """Draws a round's fades and noise on a second core, while the round before is trained."""
        self.objective = Objective(task)
        self.data = BatchedData(task)

    def variant(self, scheme: str, step_size: float) -> Variant:
        statistics = informed(self.uplink.statistics, self.objective, step_size)
        factory = plugins.load("schemes", scheme)
        if self.experiment.array is not None and getattr(factory, "steers", False):
            raise InputError(f"'{scheme}' aims the array in every round, and so {_ONE_AT_A_TIME}")
        made = make_scheme(scheme, statistics)
        if made.transport not in ("coherent", "control-plane"):
            raise InputError(f"'{scheme}' does not sum coherently, and so {_ONE_AT_A_TIME}")

        @cache
        def guarded(bound: float) -> Scheme:
            link = replace(statistics, gradient_bound=bound)
            own = made if bound == statistics.gradient_bound else make_scheme(scheme, link)
            return Guarded(own, scheme, link)

        return Variant(made, step_size, guarded)


@contextmanager
def open_setting(experiment: Experiment, bench: Bench) -> Iterator[Setting]:
    backend = plugins.load("backends", bench.backend)
    if not getattr(backend, "batched", False):
        raise InputError(f"bench '{bench.name}', unlike --bench ideal, {_ONE_AT_A_TIME}")
    task = Task(experiment)
    job = Job(experiment, bench, len(task.initial_model))
    with backend(job) as uplink, ThreadPoolExecutor(1) as drawer:
        yield Setting(task, uplink, drawer)


class BatchedTraining:
    """Every variant meets the same fades and noise in a trial, so comparisons are paired."""

    def __init__(self, setting: Setting, variants: Sequence[Variant], trials: Trials) -> None:
        self._drawer, self._realize, self._trials = setting.drawer, setting.uplink.realize, trials
        self._drawn = self._drawer.submit(self._realize, 1, trials)
        self._variants = variants
        self._set_bound = setting.experiment.learning.gradient_bound
        self._step_sizes = np.array([[variant.step_size] for variant in variants])
        self._on_air = np.array([[one.scheme.transport != "control-plane"] for one in variants])
        self.models = BatchedModels(setting.data, len(variants), trials.count)
        self.round = 0
        self.weights = np.zeros((len(variants), trials.count, setting.experiment.devices))
        """Each device's weight in the latest round's estimate."""
        self.norms = np.zeros_like(self.weights)
        """Of the gradients that went into it."""
        self.bounds: Array = np.full(self.weights.shape[:2], self._set_bound or 0.0)

    def step(self) -> None:
        self.round += 1
        knowledge, noise = self._drawn.result()
        self._drawn = self._drawer.submit(self._realize, self.round + 1, self._trials)
        # A model that has diverged shows in its loss.
        self.norms = np.nan_to_num(self.models.norms(), posinf=0)
        if not self._set_bound:
            self.bounds = fitted_bounds(self.bounds, self.norms)
        plans = [
            variant.plan(replace(knowledge, norms=norms), bounds)
            for variant, norms, bounds in zip(self._variants, self.norms, self.bounds, strict=True)
        ]
        self.weights = np.array([plan.weights for plan in plans])
        noise_scales = self._on_air / np.array([plan.postscaler for plan in plans])
        self.models.step(
            self._step_sizes[..., None] * self.weights, self._step_sizes * noise_scales, noise
        )
