"""A whole run on four stock Plutos, as a desk may have them."""

import pytest

from sim_backend.emulators.pluto import names
from sim_backend.emulators.rack import serve
from testbed.experiment.run import run_experiment
from tests.support import bench, experiment

pytestmark = pytest.mark.radio_stack


def test_plutos_that_read_different_rates_train_though_an_lo_was_left_off(tmp_path):
    chosen = experiment("scheme=non-coherent", "rounds=8")
    with serve(bench("clock=free", base="emulated-pluto"), seed=0) as rack:
        rack.emulators[2].power_down_lo("tx")
        ours = run_experiment(chosen, rack.bench, tmp_path / "plutos", lambda _: None)
        assert {emulator.read(names.RATE) for emulator in rack.emulators} == {"999999", "1000000"}
    ideal = run_experiment(chosen, bench(base="ideal"), tmp_path / "ideal", lambda _: None)
    assert ours["link"]["overlapping_radios"] == 3
    assert ours["aggregation_nmse_db"] == pytest.approx(ideal["aggregation_nmse_db"], abs=1)
    assert ours["final_loss"] == pytest.approx(ideal["final_loss"], rel=0.03)
