"""The Task interface: what a model is to learn, how well it has, and how a device trains it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, Protocol, SupportsFloat

if TYPE_CHECKING:
    from torch import Tensor, nn

Targets = Literal["classes", "values", "tokens"]
"""One int64 label below ``data.classes``; floats of any shape; int64 of any shape."""
Batch = tuple["Tensor", "Tensor"]
"""Inputs and targets."""
Tested = Iterable[tuple[Any, "Tensor"]]
"""The model's outputs and the targets, for each part of the test split in turn."""
Metrics = dict[str, float | None]
"""By name, with ``test_loss`` last. What was not finite is None."""


class Task(Protocol):
    """Keeps no state. An entry point makes one from ``learning.task_options``.

    It may also have ``train(local: LocalTraining)``, which takes the place of the device's steps.
    """

    @property
    def targets(self) -> Targets: ...

    def loss(self, outputs: Any, targets: "Tensor") -> "Tensor":
        """One number: the mean over the batch's samples."""

    def metrics(self, tested: Tested) -> Mapping[str, SupportsFloat]: ...


class LocalTraining(Protocol):
    """One device's round. ``train`` changes the model's parameters, and returns nothing."""

    @property
    def model(self) -> "nn.Module":
        """With the server's parameters, in training mode."""

    @property
    def device(self) -> int: ...

    @property
    def round(self) -> int: ...

    @property
    def step_size(self) -> float:
        """``learning.local_step_size``."""

    def batches(self) -> Iterator[Batch]:
        """The next ``learning.local_steps`` batches."""

    def epoch(self) -> Iterator[Batch]:
        """Each of the device's samples once, in a new order. The last batch has the rest."""

    def loss(self, batch: Batch) -> "Tensor":
        """The task's, with the penalty of ``learning.regularization``."""
