"""Whole runs behind an array, over simulated radios and through the overlay."""

import pytest

from testbed.experiment.run import run_experiment
from tests.antenna.moving import errors_db
from tests.support import (
    bench,
    channel_excess_db,
    experiment,
    rounds_of,
)

SMALL = "devices=6", "array.antennas=3", "array.region_wavelengths=3", "array.effort=0.1"
EMULATED = [
    pytest.param(name, scheme, marks=pytest.mark.radio_stack)
    for name, scheme in (("emulated-usrp", "joint"), ("emulated-pluto", "zero-bias"))
]


def test_on_sim_moving_by_a_scan_gains_nearly_what_true_channels_do():
    (fixed, moved), (true_fixed, true_moved) = (errors_db(on, 2, *SMALL) for on in ("sim", "ideal"))
    assert true_fixed - true_moved > 1 and fixed - moved > 0.8 * (true_fixed - true_moved)


@pytest.mark.parametrize(("name", "scheme"), [("sim", "zero-bias"), *EMULATED])
def test_a_run_scans_moves_and_learns_as_on_ideal(name, scheme, tmp_path):
    chosen = experiment(*SMALL, f"scheme={scheme}", "rounds=3", base="movable-antenna")
    ours, ideal = (
        run_experiment(chosen, bench("emulation.radios=2", base=on), tmp_path / on, lambda _: None)
        for on in (name, "ideal")
    )
    print(f"{name}: {ours['aggregation_nmse_db']:.2f} dB, ideal {ideal['aggregation_nmse_db']:.2f}")
    assert ours["aggregation_nmse_db"] == pytest.approx(ideal["aggregation_nmse_db"], abs=1.5)
    assert abs(channel_excess_db(tmp_path / name, tmp_path / "ideal")) < 1.5
    assert ours["final_loss"] == pytest.approx(ideal["final_loss"], rel=0.01)
    chosen.array.rail(chosen.link.carrier_hz).checked(rounds_of(tmp_path / name)[-1]["positions_m"])
    assert (tmp_path / name / "scan.png").exists()
