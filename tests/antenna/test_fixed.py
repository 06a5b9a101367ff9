"""The fixed baseline stands half a wavelength apart, whatever is set for antennas that move."""

import json
from dataclasses import replace

import numpy as np
import pytest

from sim_backend.stage import SimStage
from testbed.antenna.mounting import fixed_on_stage, stage_rail
from testbed.antenna.solvers import Solver
from testbed.antenna.steering import Steering
from testbed.core.config.array import wavelength_m
from testbed.core.errors import InputError
from testbed.core.scheme import Trials
from testbed.link.uplink import open_uplink
from testbed.schemes.joint import Joint
from testbed.tools.design.array import design_array
from tests.antenna.rigs import INSTANCES, DriftingRig, array_config
from tests.support import bench, carried

HALF_M = wavelength_m(2.4e9) / 2
SMALL = "devices=3", "array.antennas=3", "array.effort=0.05"
SWEPT = [
    (["array.spacing_wavelengths=3.5"], []),
    (["array.spacing_wavelengths=0.1", "array.region_wavelengths=0.5"], []),
    (
        [],
        [
            "stage.backlash_m=0.01",
            "stage.max_slip_m=0.005",
            "stage.step_m=0.004",
            "stage.carriages=8",
        ],
    ),
]


def summed(on, settings, bench_settings=(), state=None):
    config = replace(array_config(*SMALL, *settings), bench=bench(*bench_settings, base=on))
    with open_uplink(replace(config, payload="gaussian", dimension=64)) as uplink:
        scheme = Joint(uplink.statistics)
        if state:
            uplink.restore(state)
        return carried(uplink, 1, scheme), uplink.travel_s, uplink.state()


@pytest.mark.parametrize(
    ("on", "fixed"),
    [("ideal", "array.solver=fpa"), ("ideal", "array.movable=false"), ("sim", "array.solver=fpa")],
)
def test_sweeping_the_rail_or_the_stage_changes_nothing(on, fixed):
    plain = summed(on, [fixed])[0]
    for settings, bench_settings in SWEPT:
        result, travel_s, _ = summed(on, [fixed, *settings], bench_settings)
        assert result.details["positions_m"] == [0, HALF_M, 2 * HALF_M] and travel_s == 0
        assert np.array_equal(result.estimate, plain.estimate)


@pytest.mark.parametrize("on", ["ideal", "sim"])
def test_a_checkpoint_with_fixed_antennas_on_the_stage_resumes(on):
    stored = summed(on, ["array.region_wavelengths=1.5"])[2]
    del stored["airtime_s" if on == "ideal" else "travel_s"]
    result, travel_s, _ = summed(on, ["array.movable=false"], state=stored)
    assert result.details["positions_m"] == [0, HALF_M, 2 * HALF_M] and travel_s == 0


@pytest.mark.parametrize(("solver", "fixed"), [("default", True), ("fpa", False)])
@pytest.mark.parametrize("change", [{"min_spacing_m": 0.5}, {"region_m": [0, 0.1]}])
def test_a_fixed_design_is_the_same_for_any_spacing_and_region(solver, fixed, change, tmp_path):
    plain, changed = INSTANCES / "los-10x4.json", tmp_path / "case.json"
    changed.write_text(json.dumps(json.loads(plain.read_text()) | change))
    ours, theirs = (design_array(one, Solver(solver, 0.05), fixed, 0) for one in (changed, plain))
    assert ours["positions_m"] == [0, 0.0625, 0.125, 0.1875] and ours["r"] == theirs["r"]
    with pytest.raises(InputError, match=r"case\.json: 4 antennas .* lengthen it"):
        design_array(changed, Solver(), False, 0)


@pytest.mark.parametrize("k_db", [None, 3, 20])
def test_without_a_scan_many_fades_give_the_average_gains_and_k(k_db):
    fading = ["channel.fading=rayleigh"]
    if k_db is not None:
        fading = ["channel.fading=rician", f"channel.rician_k_db={k_db}"]
    config = array_config("array.effort=0.05", "scheme=zero-bias", "array.movable=false", *fading)
    rig = DriftingRig(config)
    steering = Steering(config, rig)
    gains, rician_k = steering.start()
    fades = rig.through(steering.beam * rig.chains.conj(), 1, Trials(4000))
    off_db = 10 * np.log10(np.mean(abs(fades) ** 2, axis=0) / gains)
    true_k = np.median(abs(fades.mean(axis=0)) ** 2 / fades.var(axis=0))
    assert steering.scan is None and np.median(np.abs(off_db)) < 0.3
    assert rician_k == pytest.approx(true_k, rel=0.2, abs=0.01)


def test_on_sim_fixed_pre_scalers_learn_their_gains_with_no_travel():
    settings = "devices=2", "array.antennas=2", "scheme=zero-bias", "channel.fading=rayleigh"
    gains = []
    for on in ("sim", "ideal"):
        config = array_config(*SMALL, *settings, "array.movable=false", on=on)
        with open_uplink(replace(config, payload="gaussian")) as uplink:
            gains.append(uplink.statistics.path_gains)
            assert uplink.travel_s == 0
    assert abs(10 * np.log10(gains[0].min() / gains[1].min())) < 1.5


def lab_config(*stage):
    real = "driver=grbl", "port=/dev/null", "carriages=3", "length_m=0.5", "home_pitch_m=0.04"
    lab = bench(*(f"stage.{one}" for one in (*real, *stage)), base="emulated-usrp")
    config = array_config(*SMALL, "array.movable=false", "array.spacing_wavelengths=1")
    return replace(config, bench=lab.model_copy(update={"channel": "physical"}))


@pytest.mark.parametrize("stage", ["backlash_m=0.01", "max_slip_m=0.005", "home_pitch_m=0.0625"])
def test_a_real_stage_that_carries_them_goes_by_its_own_limits(stage):
    config = lab_config(stage)
    rail = stage_rail(config)
    moved = SimStage(config.bench.stage, rail, 0)
    moved.home()
    np.testing.assert_allclose(
        np.diff(moved.move_to(fixed_on_stage(config, rail))), HALF_M, rtol=0.01
    )
    overlaid = config.bench.model_copy(update={"channel": "overlay"})
    assert stage_rail(replace(config, bench=overlaid)) is None


@pytest.mark.parametrize(
    ("stage", "cause"),
    [
        ("home_pitch_m=0.07", "no closer than 0.07"),
        ("length_m=0.1", "has only 0.1 m"),
        ("step_m=0.005", "too coarse"),
    ],
)
def test_a_real_stage_that_cannot_place_them_says_why(stage, cause):
    config = lab_config(stage)
    with pytest.raises(InputError, match=cause):
        fixed_on_stage(config, stage_rail(config))
