"""Calibration against the hidden truth over 50 seeds."""

import pytest

from tests.calibration_truth import LIMITS, calibration_errors
from tests.support import bench


@pytest.mark.parametrize("name", ["sim", "sim-pluto"])
def test_fifty_seeds_are_within_the_limits(name):
    found = [calibration_errors(bench(base=name), 4, seed) for seed in range(50)]
    worst = {key: max(errors[key] for errors in found) for key in LIMITS}
    print(f"\n{name}, worst: " + ", ".join(f"{key} {value:.3g}" for key, value in worst.items()))
    assert all(worst[key] <= limit for key, limit in LIMITS.items())
