"""What a test of the model gives, as a run records it."""

import math
from collections.abc import Mapping

from testbed.core.task import Metrics


def as_metrics(test_loss: float, measured: Mapping[str, float]) -> Metrics:
    """The names ``loss`` and ``test_loss`` are taken, so a metric of either gains ``own_``."""
    named = {
        f"own_{name}" if name in ("loss", "loss_ci95", "test_loss") else name: value
        for name, value in measured.items()
    }
    named["test_loss"] = test_loss
    return {name: value if math.isfinite(value) else None for name, value in named.items()}
