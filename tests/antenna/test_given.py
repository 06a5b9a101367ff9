"""Positions and a beam that the experiment gives."""

import json
from dataclasses import replace

import numpy as np
import pytest

import testbed
from sim_backend.channels.array import ArrayChannel
from sim_backend.stage import SimStage
from testbed.antenna.mounting import fixed_on_stage, stage_rail
from testbed.antenna.problem import DesignCost, Field, beam_gains, movable, random_positions
from testbed.antenna.solvers import Solver
from testbed.antenna.steering import Steering
from testbed.core.config.array import wavelength_m
from testbed.core.config.writing import commented_toml
from testbed.core.stage import Rail
from testbed.link.uplink import open_uplink
from testbed.schemes.joint import Joint
from tests.antenna.rigs import WAVELENGTH_M, DriftingRig, array_config, random_problem
from tests.antenna.test_fixed import lab_config
from tests.support import carried, cli, experiment, sets

SMALL = "devices=2", "array.antennas=3", "array.region_wavelengths=3", "array.effort=0.1"
POSITIONS = "array.positions_wavelengths=[0.2,1,2.7]"
GIVEN_M = np.array([0.2, 1, 2.7]) * wavelength_m(2.4e9)
BEAM, UNIT = "array.beam=[2,[0,-2],[0.6,0.8]]", np.array([2, -2j, 0.6 + 0.8j]) / 3
OVERLAY = pytest.param("emulated-usrp", marks=pytest.mark.radio_stack)


def config(*settings, on="ideal"):
    return replace(array_config(*SMALL, *settings, on=on), payload="gaussian", dimension=64)


def beam_of(result):
    return np.array(result.details["beam"]) @ [1, 1j]


@pytest.mark.parametrize("moves", [True, False])
@pytest.mark.parametrize("on", ["ideal", OVERLAY])
def test_with_both_given_the_gains_are_those_of_the_equation(on, moves):
    """With 20 dB more power than the experiment's, at which one survey is good to a decibel."""
    settings = "scheme=vanilla", "link.tx_power_dbm=20", f"array.movable={moves}".lower()
    chosen = config(POSITIONS, BEAM, *settings, on=on)
    true = abs(ArrayChannel(chosen.experiment).coefficients(None, GIVEN_M) @ UNIT.conj()) ** 2
    with open_uplink(chosen) as uplink:
        assert uplink.statistics.path_gains == pytest.approx(true, rel=0.15)
        result = carried(uplink, 1, Joint(uplink.statistics))
        assert (uplink.travel_s > 0) == moves and uplink.steering.scan is None
    assert beam_of(result) == pytest.approx(UNIT)
    assert result.details["positions_m"] == pytest.approx(GIVEN_M, abs=1e-4)


@pytest.mark.parametrize("moves", [True, False])
@pytest.mark.parametrize("on", ["ideal", "sim"])
def test_at_given_positions_the_solver_matches_the_beam(on, moves):
    chosen = config(
        POSITIONS, "devices=1", "scheme=vanilla", f"array.movable={moves}".lower(), on=on
    )
    matched = np.sum(abs(ArrayChannel(chosen.experiment).coefficients(None, GIVEN_M)) ** 2)
    with open_uplink(chosen) as uplink:
        assert uplink.statistics.path_gains[0] == pytest.approx(matched, rel=0.15)


def test_a_scheme_that_steers_stays_at_given_positions_through_fades_and_a_resume():
    chosen = config(POSITIONS, "channel.fading=rayleigh")
    with open_uplink(chosen) as first, open_uplink(chosen) as second:
        scheme = Joint(first.statistics)
        early = carried(first, 1, scheme)
        second.restore(json.loads(json.dumps(first.state())))
        late, resumed = (carried(one, 2, scheme) for one in (first, second))
    assert late.details == resumed.details and late.details["travel_s"] == 0
    assert late.details["positions_m"] == pytest.approx(GIVEN_M, abs=1e-4)
    assert abs(np.vdot(beam_of(early), beam_of(late))) < 0.999


def test_for_a_given_beam_the_antennas_go_where_one_path_adds_up():
    """The gain is then (sum of |q_n|)^2, whatever the weights' phases."""
    field = Field(np.ones((1, 1, 1), complex), np.array([[0.8]]), WAVELENGTH_M)
    rail = Rail(3, 5 * WAVELENGTH_M, WAVELENGTH_M / 2)
    problem = replace(movable(DesignCost(np.ones(1), 1.0), rail, field), beam=UNIT)
    design = Solver().solve(problem, 0)
    gain = beam_gains(field.at(rail.checked(design.positions_m)), UNIT)
    assert gain == pytest.approx(abs(UNIT).sum() ** 2, rel=0.01)
    assert design.beam == pytest.approx(UNIT)


@pytest.mark.parametrize("seed", range(3))
def test_the_positions_for_a_given_beam_beat_many_random_ones(seed):
    problem = replace(random_problem(seed), beam=UNIT)
    places = random_positions(problem.rail, np.random.default_rng(seed), 300)
    assert Solver().solve(problem, 0).r <= min(problem.judged(one, UNIT).r for one in places)


@pytest.mark.parametrize("scheme", ["joint", "vanilla"])
def test_a_scan_places_a_given_beam_through_unknown_receive_chains(scheme):
    chosen = config(BEAM, "devices=1", "array.paths=1", f"scheme={scheme}", "array.effort=1")
    rig = DriftingRig(chosen)
    steering = Steering(chosen, rig)
    aim = steering.aim(1, chosen.statistics(*steering.start()))
    places = random_positions(rig.stage.rail, np.random.default_rng(0), 300)
    heard = np.array([rig.channel.coefficients(None, one)[0] * rig.chains for one in places])
    assert aim.beam == pytest.approx(UNIT)
    assert rig.true_gains(aim.beam, 1)[0] > 0.97 * np.max(abs(heard @ UNIT.conj()) ** 2)


def test_a_real_stage_carries_fixed_antennas_to_given_positions():
    lab = lab_config("backlash_m=0.001")
    changed = testbed.load_experiment(
        lab.experiment, {"array.positions_wavelengths": [0.2, 1, 2.7]}
    )
    lab = replace(lab, experiment=changed)
    stage = SimStage(lab.bench.stage, rail := stage_rail(lab), 0)
    stage.home()
    assert stage.move_to(fixed_on_stage(lab, rail)) == pytest.approx(GIVEN_M, abs=1e-4)
    close = testbed.load_experiment(changed, {"array.positions_wavelengths": [0, 0.1, 1]})
    with pytest.raises(testbed.InputError, match=r"positions_wavelengths: they come no closer"):
        fixed_on_stage(replace(lab, experiment=close), rail)


def test_a_list_gives_the_count_and_survives_a_record(tmp_path):
    chosen = testbed.load_experiment("biased-ota", {"array.beam": 3 * UNIT})
    (file := tmp_path / "biased-ota.toml").write_text(commented_toml(chosen, ""))
    assert chosen.array.antennas == 3 and chosen.array.unit_beam == pytest.approx(UNIT)
    assert testbed.load_experiment(file).array.beam == chosen.array.beam
    assert experiment(POSITIONS).array.antennas == 3


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (
            ["array.positions_wavelengths=[0,1]"],
            "positions_wavelengths has 2 values for 3 antennas",
        ),
        (["array.positions_wavelengths=[0,2,1]"], "has 1 after 2; keep them ascending"),
        (["array.positions_wavelengths=[0,0.3,1]"], "spacing_wavelengths = 0.5 or more apart"),
        (["array.positions_wavelengths=[0,1,4]"], "ends at 4, off the rail"),
        (["array.positions_wavelengths=[-1,1,2]"], "positions_wavelengths[0] must be greater"),
        (["array.beam=[1,1]"], "beam has 2 values for 3 antennas"),
        (["array.beam=[0,0,[0,0]]"], "beam is zero on every antenna"),
        (["array.beam=[1,1,'1j']"], "array.beam[2]: write a weight as a number or as [real"),
        (["array.beam=[1,1,nan]"], "array.beam[2][0] must be a finite number"),
        ([POSITIONS, "array.solver=aps"], "array.solver has no effect beside"),
        ([POSITIONS, "array.scan_soundings=2"], "array.scan_soundings has no effect beside"),
        ([BEAM, "array.solver=pdd"], "array.solver has no effect beside array.beam"),
        ([BEAM, POSITIONS, "array.effort=2"], "array.effort has no effect beside array.beam"),
        ([BEAM, "scheme=vanilla", "array.aim=each-round"], "array.aim has no effect beside"),
    ],
)
def test_bad_or_idle_settings_are_refused(settings, said, tmp_path):
    result = cli("run", "movable-antenna", *sets(*SMALL[:3], *settings), "--out", tmp_path / "o")
    assert result.returncode == 2 and said in result.stderr


def test_a_reproduction_refuses_them(tmp_path):
    result = cli("reproduce", "movable-antenna", *sets(*SMALL, BEAM), "--out", tmp_path / "o")
    assert result.returncode == 2 and "array.beam has no effect on a reproduction" in result.stderr
