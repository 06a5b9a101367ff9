"""Federated gradient descent for many trials, schemes and step sizes at once."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from testbed.core import imports, plugins
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.scheme import Scheme, Trials
from testbed.core.uplink import BatchedUplink, Job
from testbed.experiment.designing import informed
from testbed.learning.batched import BatchedData, BatchedModels
from testbed.learning.objective import Objective
from testbed.learning.task import Task
from testbed.schemes.guarded import guarded

_ONE_AT_A_TIME = "takes one trial at a time; repeat the run with other values of --seed"


@dataclass(frozen=True)
class Variant:
    scheme: Scheme
    step_size: float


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
        if imports.is_reference(scheme):
            factory = guarded(factory, scheme)
        if self.experiment.array is not None and getattr(factory, "steers", False):
            raise InputError(f"'{scheme}' aims the array in every round, and so {_ONE_AT_A_TIME}")
        made = factory(statistics)
        if made.transport not in ("coherent", "control-plane"):
            raise InputError(f"'{scheme}' does not sum coherently, and so {_ONE_AT_A_TIME}")
        return Variant(made, step_size)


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
        self._schemes = [variant.scheme for variant in variants]
        self._step_sizes = np.array([[variant.step_size] for variant in variants])
        self._on_air = np.array([[scheme.transport != "control-plane"] for scheme in self._schemes])
        self.models = BatchedModels(setting.data, len(variants), trials.count)
        self.round = 0
        self.weights = np.zeros((len(variants), trials.count, setting.experiment.devices))
        """Each device's weight in the latest round's estimate."""

    def step(self) -> None:
        self.round += 1
        knowledge, noise = self._drawn.result()
        self._drawn = self._drawer.submit(self._realize, self.round + 1, self._trials)
        plans = [
            scheme.plan(replace(knowledge, norms=norms))
            for scheme, norms in zip(self._schemes, self.models.norms(), strict=True)
        ]
        self.weights = np.array([plan.weights for plan in plans])
        noise_scales = self._on_air / np.array([plan.postscaler for plan in plans])
        self.models.step(
            self._step_sizes[..., None] * self.weights, self._step_sizes * noise_scales, noise
        )
