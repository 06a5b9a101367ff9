"""What a run must reach for its exit status to be 0."""

from typing import TYPE_CHECKING, Any

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment, Thresholds
from testbed.core.errors import InputError, suggest

if TYPE_CHECKING:
    from testbed.learning.learner import Learner

_ERROR = "aggregation_nmse_db"
_LEAST_WEIGHT = 0.5
"""An estimate of zero has an error of only 0 dB, which is less than many a useful one's."""


def require_measurable(experiment: Experiment, bench: Bench, trials: bool = False) -> None:
    if experiment.thresholds.max_aggregation_nmse_db is not None and (trials or not bench.audited):
        remedy = "run without --trials" if trials else "add --set bench.audit=true"
        raise InputError(
            "thresholds.max_aggregation_nmse_db: this run would not measure the aggregation "
            f"error; {remedy}, or remove the threshold"
        )


def require_known_metrics(learner: "Learner") -> None:
    """A task names its metrics when it gives them, so the first model is tested."""
    experiment = learner.experiment
    keys = [key for key in _limits(experiment.thresholds) if key[4:] not in ("loss", _ERROR)]
    names = learner.test(learner.initial_model) if keys else {}
    for key in (key for key in keys if key[4:] not in names):
        remedy = suggest(key, [key[:4] + name for name in (*names, "loss")])
        raise InputError(f"thresholds.{key}: the task has no metric '{key[4:]}'; {remedy}")


def failed_thresholds(thresholds: Thresholds, summary: dict[str, Any]) -> list[str]:
    """What was not measured fails. Exact sums have no error to put in decibels, and pass."""
    failed = []
    for key, limit in _limits(thresholds).items():
        measure = _ERROR if key[4:] == _ERROR else f"final_{key[4:]}"
        value = summary.get(measure)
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


def _limits(thresholds: Thresholds) -> dict[str, float]:
    """By ``min_NAME`` and ``max_NAME``."""
    return thresholds.model_dump(exclude_none=True)
