"""How boards differ: in their start, their limits, and what an earlier owner left in them."""

import time

import numpy as np
import pytest

from testbed.core.errors import BenchError
from testbed.core.stage import NotHomed
from testbed.drivers import grbl_link, grbl_start
from testbed.drivers.grbl_settings import FILES
from testbed.testing.stage import layout
from tests.drivers.grbl_rig import ask, controller, grbl_stage, opened, terminal
from tests.drivers.waiting import eventually


def reaches_both_ends(emulator, stage):
    stage.home()
    for share, k, end_mm in [(1, -1, 600), (0, 0, 0)]:
        reached_m = stage.move_to(layout(stage.rail, share))
        true_mm = emulator.mechanism.positions_mm
        np.testing.assert_allclose(true_mm, 1e3 * reached_m, atol=1e3 * stage.step_m)
        assert true_mm[k] == pytest.approx(end_mm, abs=0.15)
    assert not emulator.mechanism.crashed


def refusal(spec):
    with pytest.raises(BenchError) as refused, opened(spec):
        pass
    return str(refused.value)


@pytest.mark.parametrize("carriages", [1, 2, 3, 4])
def test_grblhal_homes_any_number_of_carriages_and_reaches_both_ends(carriages):
    with grbl_stage("grblhal", carriages=carriages) as (emulator, stage):
        reaches_both_ends(emulator, stage)


@pytest.mark.parametrize("step_m", [30e-6, 45e-6])
def test_a_home_between_two_steps_does_not_trip_the_soft_limits(step_m):
    exact = {"backlash_m": 0, "max_slip_m": 0, "homing_speed_m_s": 0.123456}
    with grbl_stage("grblhal", carriages=1, step_m=step_m, **exact) as (emulator, stage):
        reaches_both_ends(emulator, stage)


@pytest.mark.parametrize(("flavour", "travel_mm"), [("grbl", 522), ("fluidnc", 520)])
def test_other_firmware_needs_less_travel_to_reach_both_ends(flavour, travel_mm):
    with controller(flavour, carriages=3) as (emulator, spec):
        emulator.firmware.settings |= dict.fromkeys([130, 131, 132], travel_mm)
        with opened(spec) as stage:
            reaches_both_ends(emulator, stage)


def test_grblhal_may_count_from_zero_at_home():
    with controller("grblhal", carriages=2) as (emulator, spec):
        emulator.firmware.settings[22] = 7 + 8
        with opened(spec) as stage:
            reaches_both_ends(emulator, stage)


@pytest.mark.parametrize(
    ("flavour", "settings", "named"),
    [
        ("grblhal", {130: 562}, "$130 is 562, not 565"),
        ("grbl", {27: 7}, "$130 is 565, not 568"),
        ("grblhal", {44: 4, 45: 3}, "$44 is 4, not 1"),
        ("grblhal", {45: 0, 22: 7 + 32}, "$45 is 0, not 2"),
        ("grblhal", {21: 3}, "$21 is 3, not 1"),
        ("grblhal", {22: 7 + 16}, "$22 is 23, not 7"),
        ("grblhal", {481: 200}, "$481 is 200, not 0"),
        ("grblhal", {161: 0.3}, "$161 is 0.3, not 0"),
        ("fluidnc", {13: 1}, "$13 is 1, not 0"),
    ],
)
def test_a_setting_that_would_fail_later_is_named_with_the_board_s_file(flavour, settings, named):
    with controller(flavour, carriages=2) as (emulator, spec):
        emulator.firmware.settings |= settings
        said = refusal(spec)
    assert named in said and FILES[flavour] in said


def test_grblhal_s_second_greeting_is_no_restart():
    with controller("grblhal", carriages=3) as (emulator, spec):
        time.sleep(0.2)  # For the greeting to the program that sent the settings.
        emulator.speedup = 0.2  # Its first answers then last until that greeting.
        with opened(spec) as stage:
            emulator.speedup = 200
            assert stage.home() == pytest.approx([0, 0.0625, 0.125], abs=1e-3)


def test_fluidnc_is_waited_for_while_it_joins_wifi(monkeypatch):
    monkeypatch.setattr(grbl_link, "REPLY_S", 0.5)
    with controller("fluidnc", used=False) as (emulator, spec):
        emulator.firmware.boot_s = 1.3
        with opened(spec) as stage:
            assert not stage.homed and emulator.firmware.state == "Alarm"


def test_a_board_that_never_ends_its_start_is_given_up(monkeypatch):
    monkeypatch.setattr(grbl_link, "REPLY_S", 0.5)
    monkeypatch.setattr(grbl_start, "BOOT_S", 0.6)
    with controller("fluidnc") as (emulator, spec):
        emulator.firmware.boot_s = 100
        assert "still starting" in refusal(spec)


def test_an_arduino_that_reboots_as_its_port_opens_is_waited_for():
    with controller() as (emulator, spec):
        emulator.firmware.boot_s = 0.5
        with opened(spec) as stage:
            reaches_both_ends(emulator, stage)


@pytest.mark.parametrize("greeting", ["", "Grbl 0.9 to please an old sender"])
def test_fluidnc_s_greeting_may_be_anything(greeting):
    with controller("fluidnc") as (emulator, spec):
        emulator.firmware.greeting = greeting
        with opened(spec) as stage:
            stage.home()
            with emulator.lock:
                emulator.firmware.power_on()
            with pytest.raises(NotHomed, match="restarted"):
                stage.move_to(layout(stage.rail, 0.5))


def test_grbl_0_9_is_called_too_old():
    with controller("grbl09", configured=False) as (_, spec):
        assert "GRBL 0.9 is too old, 1.1 is needed" in refusal(spec)


@pytest.mark.parametrize("flavour", ["grbl", "grblhal", "fluidnc"])
def test_stored_code_that_would_move_a_carriage_is_refused(flavour):
    with controller(flavour, carriages=3) as (emulator, spec):
        start_mm = emulator.mechanism.positions_mm
        if flavour == "fluidnc":
            emulator.firmware.config["macros/after_homing"] = "G91 G0 Z5"
        else:
            emulator.firmware.startup_lines[1] = "G91G0Z5"
        said = refusal(spec)
        np.testing.assert_array_equal(emulator.mechanism.positions_mm, start_mm)
    assert "Z5" in said and ("after_homing" if flavour == "fluidnc" else "$N1=") in said


def test_a_startup_line_that_our_reset_sets_off_is_stopped():
    with controller() as (emulator, spec):
        with opened(spec) as stage:
            stage.home()
        eventually(lambda: emulator.heard.endswith(b"\x18"))
        with emulator.lock:
            emulator.speedup, emulator.firmware.startup_lines[0] = 0.2, "G21G91G0Z400"
        assert "G21G91G0Z400" in refusal(spec)
        eventually(lambda: emulator.firmware.state == "Alarm")
        assert emulator.mechanism.positions_mm[2] < 200


def test_a_rapid_override_that_outlasts_the_reset_is_cleared():
    with controller("grblhal", carriages=3) as (emulator, spec):
        with terminal(emulator) as port:
            port.write(b"\x97")
            ask(port, "")
        with opened(spec) as stage:
            start_m = stage.home()
            emulator.mechanism.trail_mm.clear()
            predicted_s = stage.travel_s(start_m, stage.move_to([0.1, 0.3, 0.5]))
        assert 0.01 * len(emulator.mechanism.trail_mm) + 0.1 == pytest.approx(predicted_s, abs=0.05)


def test_units_that_the_web_interface_sets_between_moves_change_nothing():
    with grbl_stage("fluidnc") as (emulator, stage):
        stage.home()
        with emulator.lock:
            emulator.firmware.run_from_web("G20 G91")
        reached_m = stage.move_to(layout(stage.rail, 0.5))
        np.testing.assert_allclose(emulator.mechanism.positions_mm, 1e3 * reached_m, atol=1e-3)


def test_positions_are_unknown_after_another_program_homed_or_unlocked_it():
    with controller() as (emulator, spec):

        def known_after(*lines):
            with terminal(emulator) as port:
                port.write(b"\x18")
                port.read_until(b"help]")
                port.readline()
                for line in lines:
                    assert ask(port, line)[-1] == "ok"
            with opened(spec) as stage:
                return np.isfinite(stage.positions_m).any()

        assert not known_after("$HX", "$HY", "$HZ", "G21G53G0Z-300", "G4P0")
        assert known_after("$HZ", "G28.1")
        with emulator.lock:
            emulator.firmware.power_on()
        assert not known_after("$X")


def test_an_emergency_stop_is_named(monkeypatch):
    monkeypatch.setattr(grbl_link, "REPLY_S", 1)
    with controller("grblhal", carriages=1) as (emulator, spec):
        emulator.firmware.emergency_stop = True
        with opened(spec) as stage, pytest.raises(NotHomed, match="emergency stop"):
            stage.home()


def test_an_open_door_is_named(monkeypatch):
    monkeypatch.setattr(grbl_link, "REPLY_S", 0.5)
    with controller(configured=False) as (emulator, spec):
        emulator.firmware.door_open = True
        assert "door" in refusal(spec)


def test_fluidnc_s_faults_of_configuration_are_named():
    with controller("fluidnc", carriages=1) as (emulator, spec):
        emulator.firmware.config["axes/z/homing/cycle"] = "2"
        with opened(spec) as stage, pytest.raises(NotHomed, match="without a carriage"):
            stage.home()
        emulator.firmware.axes_without_switch.add("x")
        with opened(spec) as stage, pytest.raises(NotHomed, match="has no limit switches"):
            stage.home()


def test_fluidnc_s_invalid_file_is_refused_although_a_reset_unlocks_it():
    with controller("fluidnc", carriages=1) as (emulator, spec):
        with emulator.lock:
            emulator.firmware.config_error = "Ignored key hard_limit"
            emulator.firmware.power_on()
        for _ in range(2):
            assert "'Ignored key hard_limit'; mend config.yaml" in refusal(spec)
