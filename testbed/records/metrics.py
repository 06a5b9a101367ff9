"""A task's metrics in a run's records. A run may have stored its accuracy alone."""

from collections.abc import Iterable, Mapping
from typing import Any

_LABELS = {"rmse": "RMSE", "r2": "R²", "test_loss": "loss"}
MOST_SHOWN = 5
"""In a figure or a line of text. Tables and files have all."""


def metric_names(summary: Mapping[str, Any]) -> list[str]:
    """Each is ``final_NAME`` there. The first is the one to lead with."""
    return list(summary.get("metrics", ["accuracy"] if summary else []))


def metrics_in(line: Mapping[str, Any], suffix: str = "") -> dict[str, Any]:
    """Of a round, or with ``_ci95`` their intervals. There are none if it was not tested."""
    accuracy = line.get(f"accuracy{suffix}")
    return line.get(f"metrics{suffix}") or ({} if accuracy is None else {"accuracy": accuracy})


def in_words(name: str) -> str:
    return f"test {_LABELS.get(name, name)}"


def loss_in_words(descriptions: Iterable[Mapping[str, Any]]) -> str:
    """A client that tells no training loss has its test loss in that place."""
    return "loss" if any(one.get("task") == "client" for one in descriptions) else "training loss"


def as_text(value: float, decimals: int = 4) -> str:
    """With fixed decimals, unless those would hide it."""
    plain = not value or 0.01 <= abs(value) < 1e6
    return f"{value:.{decimals}f}" if plain else f"{value:.{decimals - 1}e}"
