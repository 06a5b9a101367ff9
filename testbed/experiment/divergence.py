"""When a run has diverged, and what is said of it."""

from testbed.core.errors import BenchError

DIVERGED = 1e4
"""Times the first loss. Clipped gradients keep a diverging model finite, so NaN may never come."""


def divergence(round_index: int, symptom: str) -> BenchError:
    if round_index == 0:
        return BenchError(
            "the first losses or gradients are not finite; check the data and the model"
        )
    return BenchError(
        f"the model diverged in round {round_index}: {symptom}; lower learning.step_size, "
        "or the rate of any local training"
    )
