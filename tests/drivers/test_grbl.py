"""The GRBL driver through pyserial, against the emulator, which knows where carriages are."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.core.errors import BenchError, InputError
from testbed.core.stage import NotHomed, Rail
from testbed.drivers import grbl_link
from testbed.drivers.firmware import bench_files
from testbed.drivers.grbl import GrblStage
from testbed.drivers.grbl_settings import whole_rail
from testbed.testing.stage import layout
from tests.drivers.grbl_rig import CARRIAGES, ask, controller, grbl_stage, terminal
from tests.drivers.waiting import eventually
from tests.support import COMMAND, bench, cli_json, sets


def section(spec):
    keys = ("driver", "port", "carriages", "length_m", "home_pitch_m", "homing_speed_m_s")
    return [f"stage.{key}={getattr(spec, key)}" for key in keys]


def flags(spec):
    return sets(*(f"bench.{setting}" for setting in section(spec)))


@pytest.mark.parametrize("flavour", CARRIAGES)
def test_carriages_are_where_it_says_and_apart_all_the_way(flavour):
    with grbl_stage(flavour) as (emulator, stage):
        stage.home()
        mechanism, count = emulator.mechanism, stage.rail.carriages
        mechanism.trail_mm.clear()
        shares = st.sampled_from([0.0, 1.0]) | st.floats(0, 1)

        @settings(max_examples=10)
        @given(st.lists(shares, min_size=count, max_size=count))
        def moves(drawn):
            reached_m = stage.move_to(layout(stage.rail, np.array(drawn)))
            np.testing.assert_allclose(mechanism.positions_mm, 1e3 * reached_m, atol=1e-3)

        moves()
        trail_mm = np.array(mechanism.trail_mm)
        assert len(trail_mm) > 200 and not mechanism.crashed
        assert trail_mm.min() >= 0 and trail_mm.max() <= 600 and np.diff(trail_mm).min() >= 62.5


def test_travel_time_is_what_the_controller_takes():
    with grbl_stage() as (emulator, stage):
        start_m = stage.home()
        emulator.mechanism.trail_mm.clear()
        predicted_s = stage.travel_s(start_m, stage.move_to([0.1, 0.3, 0.5]))
        assert 0.01 * len(emulator.mechanism.trail_mm) + 0.1 == pytest.approx(predicted_s, abs=0.05)


@pytest.mark.parametrize(
    ("mishap", "reason"),
    [
        (lambda emulator, stage: emulator.firmware.alarm(1), "limit switch"),
        (lambda emulator, stage: emulator.firmware.alarm(17), "ALARM:17"),
        (lambda emulator, stage: emulator.firmware.power_on(), "restarted"),
        (lambda emulator, stage: stage.stop(), "stopped"),
    ],
    ids=["limit", "motor-fault", "power-cut", "stop"],
)
def test_after_a_mishap_in_a_move_it_moves_no_more_until_homed(mishap, reason):
    with grbl_stage() as (emulator, stage), ThreadPoolExecutor(1) as pool:
        stage.home()
        emulator.speedup = 0.2
        moving = pool.submit(stage.move_to, [0.3, 0.4, 0.5])
        eventually(lambda: emulator.mechanism.positions_mm[0] > 1)
        with emulator.lock:
            mishap(emulator, stage)
        with pytest.raises(NotHomed, match=reason):
            moving.result(20)
        eventually(lambda: emulator.firmware.state == "Alarm")
        emulator.speedup, moves = 200, emulator.heard.count(b"G0")
        with pytest.raises(NotHomed):
            stage.move_to([0.3, 0.4, 0.5])
        assert emulator.heard.count(b"G0") == moves and emulator.mechanism.positions_mm[0] < 299
        stage.home()
        stage.move_to([0.3, 0.4, 0.5])
        np.testing.assert_allclose(emulator.mechanism.positions_mm, [300, 400, 500], atol=1e-3)


def test_a_restart_between_moves_is_noticed_before_a_move_is_sent():
    with grbl_stage() as (emulator, stage):
        stage.home()
        with emulator.lock:
            emulator.firmware.power_on()
            emulator.firmware.state = "Idle"
            emulator.heard.clear()
        eventually(lambda: emulator.unread_bytes > 20)
        with pytest.raises(NotHomed, match="restarted"):
            stage.move_to([0.3, 0.4, 0.5])
        assert b"G0" not in emulator.heard


def test_a_position_read_back_that_is_not_the_target_is_a_failure():
    with grbl_stage() as (emulator, stage):
        stage.home()
        emulator.firmware.settings[101] = 1
        with pytest.raises(NotHomed, match=r"carriage 1 ended 0\.400 mm from"):
            stage.move_to([0.3, 0.4004, 0.5])


def test_homing_that_fails_is_not_believed_for_its_ok():
    with grbl_stage() as (emulator, stage):
        emulator.mechanism.broken_switches.add(1)
        with pytest.raises(NotHomed, match="found no switch"):
            stage.home()
        assert not stage.homed and b"$HZ" not in emulator.heard
        emulator.firmware.single_axis_homing = False
        with pytest.raises(NotHomed, match="HOMING_SINGLE_AXIS_COMMANDS"):
            stage.home()


def test_a_pulled_cable_is_an_error_and_stopping_still_returns():
    with grbl_stage() as (emulator, stage):
        stage.home()
        emulator.close()
        with pytest.raises(NotHomed):
            stage.move_to([0.3, 0.4, 0.5])
        stage.stop()


def test_a_controller_that_is_wrong_busy_mute_or_absent_is_refused(monkeypatch, tmp_path):
    with controller() as (emulator, spec):

        def opened(**changes):
            changed = spec.model_copy(update=changes)
            return GrblStage(changed, Rail(changed.carriages, 0.6, 0.04), 0)

        with pytest.raises(BenchError, match=r"\$100 is 80, not 40.*testbed firmware"):
            opened(step_m=25e-6)
        with pytest.raises(BenchError, match=r"\$103 is missing"):
            opened(carriages=4)
        with pytest.raises(InputError, match="at most 9 axes"):
            opened(carriages=10)
        with closing(opened()), pytest.raises(BenchError, match="another program"):
            opened()
        with pytest.raises(BenchError, match=r"No such file.*stage\.port"):
            opened(port=str(tmp_path / "absent"))
        monkeypatch.setattr(grbl_link, "REPLY_S", 0.2)
        with emulator.lock, pytest.raises(BenchError, match="no GRBL controller answers"):
            opened()
    with controller(configured=False) as (_, spec), pytest.raises(BenchError, match=r"\$22 is 0"):
        GrblStage(spec, whole_rail(spec), 0)


def test_the_commands_share_a_controller_and_a_signal_stops_its_motors():
    with controller() as (emulator, spec):
        assert cli_json("stage", "show", *flags(spec))["positions_m"] is None
        assert cli_json("stage", "move", 0.1, 0.2, 0.55, *flags(spec))["homed"]
        assert cli_json("stage", "show", *flags(spec))["positions_m"] == [0.1, 0.2, 0.55]
        emulator.speedup = 0.5
        with subprocess.Popen([*COMMAND, "stage", "home", *flags(spec)]) as homing:
            eventually(lambda: emulator.firmware.state == "Home", 60)
            homing.send_signal(signal.SIGTERM)
        eventually(lambda: emulator.firmware.state == "Alarm")
        assert emulator.mechanism.positions_mm[2] > 100


def test_firmware_writes_a_stage_s_files_without_radios():
    with controller("grblhal", configured=False) as (_, spec):
        files = bench_files(bench(*section(spec)))
    assert "$107=80\n" in files["stage/grbl.txt"] and "$23=255\n" in files["stage/grbl.txt"]
    assert "$48=16\n$49=224\n" in files["stage/grbl.txt"]
    assert files["stage/fluidnc.yaml"].count("max_rate_mm_per_min: 12000\n") == 8


@pytest.mark.parametrize("flavour", ["grbl", "grblhal"])
def test_the_emulator_sets_the_firmware_s_traps(flavour):
    hal = flavour == "grblhal"
    with (
        controller(flavour, configured=False, used=False) as (emulator, _),
        terminal(emulator) as port,
    ):
        if hal:
            port.read_until(b"for help]\r\n")
        for line, answer in [
            ("$20=1", "error:10"),
            ("$H", "error:5"),
            ("", "ok"),
            ("G21" * 30, "ok" if hal else "error:11"),
            ("G99", "error:20"),
            ("G21", "error:20" if hal else "ok"),
            ("", "ok"),
            ("$22=1", "ok"),
            ("$20=1", "ok"),
            ("$J=G53X1F100", "ok" if hal else "error:15"),
            ("G4P0.01", "ok"),
        ]:
            assert ask(port, line)[-1] == answer, line
        emulator.speedup = 1
        assert ask(port, "G0X-190") == ["ok"]
        port.write(b"?")
        assert port.readline().startswith(b"<Run|MPos:")
        port.write(b"\x18")
        assert port.readline() == b"ALARM:3\r\n"
        port.write(b"G0X-1\n")
        assert port.read_until(b"error:9").endswith(b"error:9")
