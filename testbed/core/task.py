"""The Task interface: what a model is to learn, how well it has, and how a device trains it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, Protocol, SupportsFloat

if TYPE_CHECKING:
    from torch import Tensor, nn

Targets = Literal["classes", "values", "tokens"]
"""A sample's target is one int64 label below ``data.classes`` for ``"classes"``, floats of any
shape for ``"values"``, and int64 of any shape for ``"tokens"``."""
Batch = tuple["Tensor", "Tensor"]
"""Inputs and targets."""
Tested = Iterable[tuple[Any, "Tensor"]]
"""The model's outputs and the targets, for each part of the test split in turn."""
Metrics = dict[str, float | None]
"""By name, with ``test_loss`` last. What was not finite is None."""


class Task(Protocol):
    """Says what a model is to learn, and how well it has.

    A run makes it as ``Task(**learning.task_options)``, and it keeps no state. It may also have
    ``train(local: LocalTraining)``, which takes the place of the device's own steps.
    """

    @property
    def targets(self) -> Targets:
        """Which kind of targets the data hold."""

    def loss(self, outputs: Any, targets: "Tensor") -> "Tensor":
        """The loss as one number, which is the mean over the batch's samples."""

    def metrics(self, tested: Tested) -> Mapping[str, SupportsFloat]:
        """Measures the model on the test split. The names must be the same in every round."""


class LocalTraining(Protocol):
    """One device's round, as a task's ``train`` is given it. ``train`` changes the model's
    parameters, and returns nothing."""

    @property
    def model(self) -> "nn.Module":
        """The model with the server's parameters, in training mode."""

    @property
    def device(self) -> int:
        """The device's id, from 0."""

    @property
    def round(self) -> int:
        """Counted from 1."""

    @property
    def step_size(self) -> float:
        """``learning.local_step_size``."""

    def batches(self) -> Iterator[Batch]:
        """The next ``learning.local_steps`` batches."""

    def epoch(self) -> Iterator[Batch]:
        """Each of the device's samples once, in a new order. The last batch has the rest."""

    def loss(self, batch: Batch) -> "Tensor":
        """The task's loss, with the penalty of ``learning.regularization``."""
