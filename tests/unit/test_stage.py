"""The rail's rules, and the simulated stage's mechanics."""

import json
from contextlib import suppress
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim_backend.stage import SimStage
from testbed.core.config.stage import StageSpec
from testbed.core.drive import Drive
from testbed.core.errors import InputError
from testbed.core.stage import NotHomed, Rail
from testbed.testing.stage import layout
from tests.support import bench, cli, cli_json

RAIL = Rail(3, 1.0, 0.0625)
SHARES = st.sampled_from([0.0, 0.5, 1.0]) | st.floats(0, 1)


def homed(rail=RAIL, seed=0, **changes):
    stage = SimStage(StageSpec(**changes), rail, seed)
    stage.home()
    return stage


@settings(max_examples=150)
@given(st.data(), st.integers(1, 6), st.floats(0.003, 0.1))
def test_no_sequence_of_moves_collides_carriages_or_leaves_the_rail(data, carriages, spacing_m):
    rail = Rail(carriages, carriages * (spacing_m + 0.006) + data.draw(st.floats(0, 1)), spacing_m)
    stage = homed(
        rail,
        step_m=data.draw(st.floats(1e-5, 1e-3)),
        backlash_m=data.draw(st.floats(0, 1e-3)),
        max_slip_m=data.draw(st.floats(0, 2e-3)),
        missed_step_rate=data.draw(st.sampled_from([0, 1e-4, 1e-2])),
    )
    each = {"min_size": carriages, "max_size": carriages}
    allowed = st.lists(SHARES, **each).map(lambda shares: layout(rail, np.array(shares)))
    anything = st.lists(st.floats(-0.1, 2) | st.floats(), **each)
    for order in data.draw(st.lists(allowed | anything | st.sampled_from(["home", "stop"]))):
        before_m, was_homed = stage.true_positions_m, stage.homed
        if isinstance(order, str):
            getattr(stage, order)()
        else:
            with suppress(InputError, NotHomed):
                stage.move_to(order)
            assert was_homed or np.array_equal(stage.true_positions_m, before_m)
        trail_m = np.vstack([stage.trail_m, stage.true_positions_m])
        assert trail_m.min() > -1e-8 and trail_m.max() < rail.length_m + 1e-8
        assert (np.diff(trail_m) > spacing_m - 1e-8).all()


@given(st.lists(SHARES, min_size=3, max_size=3))
def test_no_allowed_counts_lie_nearer_than_those_chosen(shares):
    rail = Rail(3, 0.02, 0.004)
    drive = Drive(StageSpec(step_m=1e-3, backlash_m=1e-3, max_slip_m=1e-3), rail)
    target = layout(rail, np.array(shares)) / 1e-3
    allowed = [n for n in product(range(1, 19), repeat=3) if min(np.diff(n)) >= 7]
    chosen = drive.steps_for(target * 1e-3)
    assert tuple(chosen) in allowed
    assert np.abs(chosen - target).max() <= np.abs(allowed - target).max(1).min() + 0.5 + 1e-9


@pytest.mark.parametrize(
    ("geometry", "changes", "reason"),
    [
        ((9, 0.4, 0.0625), {}, "need 0.5 m, but the rail has 0.4 m"),
        ((0, 1, 0.1), {}, "1 to 256 carriages"),
        ((2, float("nan"), 0.1), {}, "above zero"),
        ((2, 1, 0), {}, "above zero"),
        ((9, 0.5, 0.0625), {}, "with whole steps, backlash_m and max_slip_m"),
        ((3, 1, 0.1), {"carriages": 4}, "stage.carriages is 4"),
        ((3, 1, 0.1), {"length_m": 0.9}, "stage.length_m is 0.9"),
        ((3, 1, 0.1), {"home_pitch_m": 0.11}, "would collide"),
        ((3, 1, 0.1), {"faults": [{"kind": "stall", "move": 1, "carriage": 3}]}, "no carriage 3"),
    ],
)
def test_an_impossible_geometry_is_refused_with_the_reason(geometry, changes, reason):
    with pytest.raises(InputError, match=reason):
        homed(Rail(*geometry), **changes)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [("driver=GRBL", "needs port, carriages, length_m"), ("port=/dev/x", "would not use it")],
)
def test_the_section_must_suit_its_driver(setting, reason):
    with pytest.raises(InputError, match=reason):
        bench(f"stage.{setting}")


def test_moves_take_the_time_of_a_trapezoid_or_a_triangle():
    stage = homed(Rail(1, 1.0, 0.1), speed_m_s=0.5, acceleration_m_s2=2.0, settle_s=0.25)
    stage.move_to([0.1])
    # 0.25 s and 1/16 m for each ramp, and 0.75 s between; then 0.1 s up and 0.1 s down.
    for target_m, seconds in ((0.6, 1.25 + 0.25), (0.62, 0.2 + 0.25), (0.62, 0)):
        before_s = stage.elapsed_s
        stage.move_to([target_m])
        assert stage.elapsed_s - before_s == pytest.approx(seconds)


def test_backlash_shows_on_reversing_and_not_in_the_count():
    stage = homed(Rail(1, 1.0, 0.1), backlash_m=1e-3)
    for target_m, true_m in ((0.5, 0.5), (0.4996, 0.5), (0.4, 0.401), (0.45, 0.45)):
        assert stage.move_to([target_m]) == pytest.approx([target_m])
        assert stage.true_positions_m == pytest.approx([true_m])


def test_missed_steps_go_unseen_until_they_stall_it_and_homing_recovers_them():
    stage = homed(Rail(1, 1.0, 0.1), missed_step_rate=0.01, max_slip_m=0.005)
    start_m = stage.positions_m
    lag_m = stage.move_to(start_m + 0.4) - stage.true_positions_m
    assert lag_m == pytest.approx([0.004], rel=0.2)
    with pytest.raises(NotHomed, match="stalled at carriage 0"):
        stage.move_to([0.9])
    np.testing.assert_array_equal(stage.home(), stage.true_positions_m)


@pytest.mark.parametrize("kind", ["stall", "alarm"])
def test_after_a_fault_it_moves_no_more_until_homed(kind):
    stage = homed(faults=[{"kind": kind, "move": 2, "carriage": 1}])
    stage.move_to([0.1, 0.2, 0.3])
    for _ in range(2):
        with pytest.raises(NotHomed, match=f"{kind}.* at carriage 1"):
            stage.move_to([0.5, 0.6, 0.7])
        assert stage.true_positions_m == pytest.approx([0.3, 0.4, 0.5])
    stage.home()
    assert stage.move_to([0.5, 0.6, 0.7]) == pytest.approx([0.5, 0.6, 0.7])


def test_a_restored_stage_goes_on_bit_for_bit():
    changes = {"missed_step_rate": 1e-3, "max_slip_m": 0.005, "seed": 4}
    first, second = homed(**changes), homed(**changes)
    first.move_to([0.3, 0.5, 0.9])
    first.move_to([0.2, 0.6, 0.8])
    second.restore(json.loads(json.dumps(first.state())))
    for stage in (first, second):
        stage.move_to([0.1, 0.7, 0.8])
    assert first.state() == second.state()
    assert any(first.state()["slipped"])


def test_the_command_moves_the_simulated_stage_and_refuses_a_collision():
    two = ["--set", "bench.stage.carriages=2"]
    assert cli_json("stage", "move", 0.25, 0.5, *two)["positions_m"] == [0.25, 0.5]
    for positions, reason in (((0.25, 0.26), "would collide"), ((-0.1, 0.5), "leave the rail")):
        refused = cli("stage", "move", *positions, *two)
        assert refused.returncode == 2 and reason in refused.stderr
