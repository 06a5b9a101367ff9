"""The built-in tasks. A user's own may inherit from them."""

from typing import Any

import torch
from torch import nn

from testbed.core.errors import InputError
from testbed.core.task import Targets, Tested


class Classification:
    """Cross-entropy of logits, and the share of samples whose largest logit is the right one."""

    targets: Targets = "classes"

    def loss(self, outputs: Any, targets: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(outputs, targets)

    def metrics(self, tested: Tested) -> dict[str, float]:
        right = count = 0
        for logits, labels in tested:
            right += int((logits.argmax(dim=1) == labels).sum())
            count += len(labels)
        return {"accuracy": right / count}


class Regression:
    """The squared error, as a mean over the samples and over the values of each."""

    targets: Targets = "values"

    def loss(self, outputs: Any, targets: torch.Tensor) -> torch.Tensor:
        found = list(outputs.shape) if isinstance(outputs, torch.Tensor) else type(outputs).__name__
        if found != list(targets.shape):
            raise InputError(
                f"learning.model: it returns {found} for targets {list(targets.shape)}; "
                "it must return a tensor with one value for each of theirs"
            )
        return nn.functional.mse_loss(outputs, targets)

    def metrics(self, tested: Tested) -> dict[str, float]:
        """``r2`` is 1 less the squared error over that of guessing each value's mean."""
        count, first = 0, None
        errors, sums, squares = (torch.zeros((), dtype=torch.float64) for _ in range(3))
        for outputs, targets in tested:
            wanted = targets.cpu().double()
            # Around one sample, so that a large common part does not swamp the spread.
            first = wanted[0] if first is None else first
            count += len(wanted)
            errors = errors + (outputs.cpu().double() - wanted).square().sum(dim=0)
            sums = sums + (wanted - first).sum(dim=0)
            squares = squares + (wanted - first).square().sum(dim=0)
        spread = (squares - sums.square() / count).sum()
        return {
            "rmse": float((errors.mean() / count).sqrt()),
            "r2": float(1 - errors.sum() / spread),
        }
