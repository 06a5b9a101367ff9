"""Radios that are missing, lost or left behind: a clear error, and silence afterwards."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from testbed.core.config.bench import Safety
from testbed.core.errors import BenchError
from testbed.core.radio import RadioSettings
from tests.drivers.usrp_rig import BENCH, LEAD, PPS, SETTINGS, SHOT, Rig, burst
from tests.drivers.waiting import ended, eventually

pytestmark = pytest.mark.radio_stack

FAR_AHEAD = 60_000_000
ABANDONING_PARENT = f"""
import sys
from testbed.core.config.bench import RadioSpec
from testbed.drivers.usrp import UsrpRadio
from tests.drivers.usrp_rig import BENCH, SETTINGS, SHOT, burst

radio = UsrpRadio(RadioSpec(driver="usrp", address=sys.argv[1]), BENCH)
radio.configure(SETTINGS)
radio.transmit(SHOT, radio.now().tx + {FAR_AHEAD}, burst(1))
print("armed", flush=True)
radio.wait_transmitted()
"""


def arm(rig):
    """Leave a burst waiting in the radio, at a gain above the lowest."""
    (radio,) = rig.open()
    rig.configure()
    radio.transmit(SHOT, radio.now().tx + FAR_AHEAD, burst(1))
    eventually(lambda: not rig.emulators[0].emission().quiet)
    assert not rig.emulators[0].emission().attenuated
    return radio


def assert_silenced(emulator):
    eventually(lambda: emulator.emission().quiet and emulator.emission().attenuated)
    assert emulator.emission().bursts == 0


def test_closing_silences_the_radio():
    with Rig({}) as rig:
        radio = arm(rig)
        radio.close()
        assert_silenced(rig.emulators[0])
        radio.make_safe()
        with pytest.raises(BenchError):
            radio.configure(SETTINGS)


def test_the_radio_falls_silent_when_its_user_is_killed(pytestconfig):
    with Rig({}) as rig:
        command = [sys.executable, "-c", ABANDONING_PARENT, rig.emulators[0].address]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) as user:
            try:
                assert user.stdout.readline() == b"armed\n"
                eventually(lambda: not rig.emulators[0].emission().quiet)
                (host,) = psutil.Process(user.pid).children()
            finally:
                user.kill()
        assert_silenced(rig.emulators[0])
        eventually(lambda: ended(host))


def test_the_watchdog_ends_a_frozen_host_which_silences_the_radio():
    with Rig({"timeout_s": 2}) as rig:
        radio = arm(rig)
        os.kill(radio._host.pid, signal.SIGSTOP)
        with pytest.raises(BenchError, match="no answer"):
            radio.wait_transmitted()
        assert not psutil.pid_exists(radio._host.pid)
        assert_silenced(rig.emulators[0])


def test_make_safe_reaches_a_radio_whose_host_was_killed():
    with Rig({}) as rig:
        radio = arm(rig)
        os.kill(radio._host.pid, signal.SIGKILL)
        with pytest.raises(BenchError, match="process ended"):
            radio.now()
        radio.make_safe()
        assert_silenced(rig.emulators[0])


def test_a_radio_that_vanishes_is_an_error_and_cannot_be_opened_again(caplog):
    with Rig({}) as rig:
        radio = arm(rig)
        rig.emulators[0].inject("vanish")
        with pytest.raises(BenchError, match="power and cable"):
            radio.wait_transmitted()
        radio.close()
        assert "Could not turn the transmit gain down" in caplog.text
        with pytest.raises(BenchError, match="no radio answers"):
            rig.open()


def test_a_pps_that_is_asked_for_and_missing_is_refused():
    with Rig(PPS) as rig:
        rig.emulators[0].unplug_pps()
        rig.open()
        with pytest.raises(BenchError, match=r"no PPS.*time_source = 'none'"):
            rig.configure()
        assert rig.emulators[0].emission().attenuated


@pytest.mark.parametrize("options", [{}, {"time_source": "none"}, {"time_source": "internal"}])
def test_no_pps_is_needed_unless_one_is_asked_for(options):
    with Rig(options) as rig:
        rig.emulators[0].unplug_pps()
        (radio,) = rig.open()
        rig.configure()
        assert not radio.capabilities.pps


def test_an_input_that_the_radio_lacks_is_refused_with_the_choices():
    with Rig({"rx_antenna": "RX9"}) as rig, pytest.raises(BenchError, match=r"rx_antenna.*RX2"):
        rig.open()


def test_a_receiver_on_its_own_clock_captures_in_slowed_time_and_refuses_to_send():
    bench = BENCH.model_copy(update={"clock": "free", "safety": Safety()})
    with Rig({"receive_only": True}, bench=bench, slowdown=1.5) as rig:
        (radio,) = rig.open()
        applied = radio.configure(RadioSettings(915e6, 2e6, tx_gain_db=0, rx_gain_db=38))
        assert applied.sample_rate_hz == rig.air.medium.stations[0].rx.tuning.sample_rate_hz == 2e6
        assert rig.clean_shot({}).any()
        with pytest.raises(BenchError, match="only receives"):
            radio.transmit(SHOT, radio.now().tx + LEAD, burst(1))
