"""The recipe for a movable-antenna study, on its first few seeds."""

import pandas as pd

from tests.manual.following import followed

SMALLER = {
    "-20,-10 ": "-20 ",
    "0.2,0.3,0.4,0.5 --set seed=100 --seeds 8": "0.2,0.3,0.5 --set seed=100 --seeds 1 --workers 1",
    "-20,-15,-10,0 --seeds 16": "-20,0 --seeds 5 --workers 1",
    "=32 --seeds 8": "=32 --seeds 2 --workers 1 --set bench.control.processes=0",
}


def test_moving_helps_learning_under_noise_with_a_fair_step_and_from_pilots(tmp_path):
    with followed("movable-antenna-study.md", tmp_path, swap=SMALLER):
        steps = pd.read_csv(tmp_path / "steps.csv")
    fixed = steps[~steps["array.movable"]].set_index("learning.step_size")["mean"]
    assert fixed[0.3] > fixed.max() - 0.02

    gain = pd.read_csv(tmp_path / "gain.csv").set_index("link.snr_db")
    assert gain.loc[-20, "ci95_low"] > 0 and gain.loc[-20, "mean"] > 0.04
    assert abs(gain.loc[0, "mean"]) < 0.01
    assert (tmp_path / "accuracy.pdf").read_bytes().startswith(b"%PDF")
    assert "Paired differences" in (tmp_path / "sweeps/snr/report/report.html").read_text()
    assert (tmp_path / "sweeps/snr/report/beam-pattern.pdf").exists()

    sim = pd.read_csv(tmp_path / "sweeps/sim/results.csv")
    assert set(sim["status"]) == {"finished"}
    fixed, moved = (sim[sim["array.movable"] == moves] for moves in (False, True))
    # With short pilots the fixed array loses devices, and the gain is ten times as large.
    assert 0 < moved["final_accuracy"].mean() - fixed["final_accuracy"].mean() < 0.05
    assert moved["aggregation_nmse_db"].mean() < fixed["aggregation_nmse_db"].mean() - 2
    assert (moved["travel_s"] > 30 * moved["airtime_s"]).all() and not fixed["travel_s"].any()
