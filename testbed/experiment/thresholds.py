"""What a run must reach for its exit status to be 0."""

from typing import Any

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment, Thresholds
from testbed.core.errors import InputError

_ERROR = "aggregation_nmse_db"
_MEASURES = {"min_accuracy": "final_accuracy", "max_loss": "final_loss", f"max_{_ERROR}": _ERROR}
_LEAST_WEIGHT = 0.5
"""An estimate of zero has an error of only 0 dB, which is less than many a useful one's."""


def require_measurable(experiment: Experiment, bench: Bench, trials: bool = False) -> None:
    if experiment.thresholds.max_aggregation_nmse_db is not None and (trials or not bench.audited):
        remedy = "run without --trials" if trials else "add --set bench.audit=true"
        raise InputError(
            "thresholds.max_aggregation_nmse_db: this run would not measure the aggregation "
            f"error; {remedy}, or remove the threshold"
        )


def failed_thresholds(thresholds: Thresholds, summary: dict[str, Any]) -> list[str]:
    """What was not measured fails. Exact sums have no error to put in decibels, and pass."""
    failed = []
    for key, measure in _MEASURES.items():
        limit, value = getattr(thresholds, key), summary.get(measure)
        if limit is None:
            continue
        wanted = f"thresholds.{key} = {limit:g}"
        if measure == _ERROR and (weight := sum(summary["participation"])) < _LEAST_WEIGHT:
            failed.append(
                f"the sums held only {weight:.0%} of the mean gradient, and {wanted} takes "
                f"{_LEAST_WEIGHT:.0%} at least"
            )
        elif value is None:
            if measure != _ERROR or summary["airtime_s"]:
                failed.append(f"{measure} could not be measured, and {wanted}")
        elif value < limit if key.startswith("min") else value > limit:
            failed.append(f"{measure} is {value:.4g}, and {wanted}")
    return failed
