"""What a run must reach for its exit status to be 0."""

from typing import Any

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment, Thresholds
from testbed.core.errors import InputError

_MEASURES = {
    "min_accuracy": "final_accuracy",
    "max_loss": "final_loss",
    "max_aggregation_nmse_db": "aggregation_nmse_db",
}


def require_measurable(experiment: Experiment, bench: Bench, trials: bool = False) -> None:
    if experiment.thresholds.max_aggregation_nmse_db is not None and (trials or not bench.audited):
        remedy = "run without --trials" if trials else "add --set bench.audit=true"
        raise InputError(
            "thresholds.max_aggregation_nmse_db: this run would not measure the aggregation "
            f"error; {remedy}, or remove the threshold"
        )


def failed_thresholds(thresholds: Thresholds, summary: dict[str, Any]) -> list[str]:
    """An exact sum has no error to put in decibels, and passes."""
    failed = []
    for key, measure in _MEASURES.items():
        limit, value = getattr(thresholds, key), summary.get(measure)
        if limit is None or value is None:
            continue
        if value < limit if key.startswith("min") else value > limit:
            failed.append(f"{measure} is {value:.4g}, and thresholds.{key} = {limit:g}")
    return failed
