"""Calibration against the hidden truth over 50 seeds, and what it gains a sum."""

import numpy as np
import pytest

from testbed.core.units import db, from_db
from tests.calibration_truth import LIMITS, before_and_after, calibration_errors
from tests.support import bench


@pytest.mark.parametrize("name", ["sim", "sim-pluto"])
def test_fifty_seeds_are_within_the_limits(name):
    found = [calibration_errors(bench(base=name), 4, seed) for seed in range(50)]
    worst = {key: max(errors[key] for errors in found) for key in LIMITS}
    print(f"\n{name}, worst: " + ", ".join(f"{key} {value:.3g}" for key, value in worst.items()))
    assert all(worst[key] <= limit for key, limit in LIMITS.items())


@pytest.mark.parametrize("snr_db", [0, 30])
@pytest.mark.parametrize("flaws_dbc", [-40, -25])
@pytest.mark.parametrize("name", ["sim", "sim-pluto"])
def test_what_correcting_dc_and_images_gains(name, flaws_dbc, snr_db, tmp_path):
    pairs = [
        before_and_after(name, flaws_dbc, snr_db, seed, tmp_path / str(seed)) for seed in range(3)
    ]
    errors_db = np.array([[one["nmse_db"] for one in pair] for pair in pairs])
    before, after = map(db, from_db(errors_db).mean(axis=0))
    failed = [sum(one["failed_shots"] for one in side) for side in zip(*pairs, strict=True)]
    print(
        f"\n{name}, {flaws_dbc} dBc, {snr_db} dB: {before:.1f} dB before, {after:.1f} dB after, "
        f"floor {pairs[0][0]['floor_db']:.1f} dB; failed sums {failed}"
    )
    assert before - after > 1 if snr_db else abs(before - after) < 0.6
