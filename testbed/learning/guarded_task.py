"""Any task, with its mistakes turned into messages."""

import math
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, get_args

import torch

from testbed import plugins
from testbed.core.config.learning import Learning
from testbed.core.config.references import is_reference
from testbed.core.errors import InputError
from testbed.core.task import LocalTraining, Metrics, Targets, Task, Tested
from testbed.learning.metrics import as_metrics
from testbed.learning.seeding import fixed_draws
from testbed.plugins import imports
from testbed.plugins.declarations import own_training
from testbed.plugins.stateless import Twins

_SETTING = "learning.task"
_ALIKE = 1e-4


def task_of(learning: Learning) -> "GuardedTask":
    name = learning.task
    with fixed_draws():
        make = imports.load(name, _SETTING) if is_reference(name) else plugins.load("tasks", name)
        if not callable(make):
            raise InputError(f"{_SETTING}: {name} must be a class, or a function that makes a task")
        with imports.blamed(f"{_SETTING}: making it from learning.task_options"):
            return GuardedTask(make(**learning.task_options))


class GuardedTask:
    def __init__(self, task: Task) -> None:
        self._task = task
        if lacking := [name for name in ("targets", "loss", "metrics") if not hasattr(task, name)]:
            raise InputError(
                f"{_SETTING}: {type(task).__name__} has no {' or '.join(lacking)}; add that, or "
                "inherit from testbed.Classification or testbed.Regression"
            )
        self.targets = task.targets
        if not isinstance(self.targets, str) or self.targets not in get_args(Targets):
            raise InputError(
                f"{_SETTING}: its targets are {self.targets!r:.60}; "
                "set them to 'classes', 'values' or 'tokens'"
            )
        self._train = own_training(task)
        is_a_mode = getattr(self._train, "__func__", None) is torch.nn.Module.train
        self.trains = self._train is not None and not is_a_mode
        self._twins, self._as_made = Twins(lambda: task), _attributes(task)

    def require_no_state(
        self, gradient: torch.Tensor, again: Callable[["GuardedTask"], torch.Tensor]
    ) -> None:
        """A cache or a log may change, if a copy of the task as it was made gives the same."""
        if self._as_made and _attributes(self._task) == self._as_made:
            return
        if (again(GuardedTask(self._twins.fresh())) - gradient).norm() > _ALIKE * gradient.norm():
            raise InputError(
                f"{_SETTING} keeps state on itself, so the model would depend on which devices "
                "share a process, and on any resume; take what you need from local.device and "
                "local.round, or keep the state in a learning.client"
            )

    def loss(self, outputs: Any, targets: torch.Tensor) -> torch.Tensor:
        with imports.blamed(f"{_SETTING}: its loss"):
            loss = self._task.loss(self.shaped(outputs, targets), targets)
        if not (isinstance(loss, torch.Tensor) and loss.numel() == 1 and loss.is_floating_point()):
            found = list(loss.shape) if isinstance(loss, torch.Tensor) else type(loss).__name__
            raise InputError(
                f"{_SETTING}: its loss is {found}; return a tensor of one real number, "
                "the mean over the batch"
            )
        if torch.is_grad_enabled() and not loss.requires_grad:
            raise InputError(
                f"{_SETTING}: its loss has no gradient; compute it from the model's parameters "
                "with torch, without item(), detach() or argmax()"
            )
        return loss.reshape(())

    def metrics(self, start_pass: Callable[[], Tested]) -> Metrics:
        """Its own and its loss, in one pass over the test split if it takes no more."""
        passes = _Passes(self, start_pass)
        with imports.blamed(f"{_SETTING}: its metrics"):
            given = self._task.metrics(passes)
            if not isinstance(given, Mapping):
                raise TypeError(f"return a dict of numbers by name, not a {type(given).__name__}")
            numbers = {name: _number(name, value) for name, value in given.items()}
        return as_metrics(passes.mean_loss(), numbers)

    def train(self, local: LocalTraining) -> None:
        assert self._train
        with imports.blamed(f"{_SETTING}: its training"):
            if self._train(local) is not None:
                raise TypeError("train returns a value; change local.model in place instead")

    def shaped(self, outputs: Any, targets: torch.Tensor) -> Any:
        """As the targets, since ``[batch, 1]`` less ``[batch]`` would broadcast to a square."""
        if self.targets != "values" or not isinstance(outputs, torch.Tensor):
            return outputs
        is_flat = outputs.shape == (len(targets), math.prod(targets.shape[1:]))
        alike = outputs.squeeze().shape == targets.squeeze().shape
        return outputs.reshape(targets.shape) if is_flat or alike else outputs


class _Passes:
    """The test split as often as a task asks for it. The first whole pass gives the loss."""

    def __init__(self, task: GuardedTask, start: Callable[[], Tested]) -> None:
        self._task, self._start = task, start
        self._loss: float | None = None

    def __iter__(self) -> Iterator[tuple[Any, torch.Tensor]]:
        total, count = 0.0, 0
        for outputs, targets in self._start():
            if self._loss is None:
                total += float(self._task.loss(outputs, targets)) * len(targets)
                count += len(targets)
            yield self._task.shaped(outputs, targets), targets
        if self._loss is None:
            self._loss = total / count

    def mean_loss(self) -> float:
        for _ in self if self._loss is None else ():
            pass
        assert self._loss is not None
        return self._loss


def _attributes(task: Task) -> bytes | None:
    with suppress(Exception):
        return pickle.dumps(vars(task))
    return None


def _number(name: object, value: Any) -> float:
    if isinstance(name, str) and name and not isinstance(value, str):
        try:
            return float(value)
        except (TypeError, ValueError, RuntimeError):
            pass
    raise TypeError(f"{name!r:.60} is {value!r:.60}; return one number under each name")
