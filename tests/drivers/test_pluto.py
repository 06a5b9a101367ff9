"""The Pluto driver's settings and its silence, through real libiio against the emulator."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import psutil
import pytest

from sim_backend.emulators.pluto import Unit
from sim_backend.emulators.real_time import Emission
from testbed.core.errors import BenchError
from testbed.core.radio import RadioSettings
from testbed.drivers.opening import silence_radio
from tests.drivers.pluto_rig import RATE_HZ, SETTINGS, SHOT, rig
from tests.drivers.waiting import eventually

pytestmark = pytest.mark.radio_stack

both_paths = pytest.mark.parametrize("streaming", ["gr-iio", "pyadi"])

TRANSMIT_UNTIL_KILLED = """
import sys, numpy as np
from testbed.core.config.bench import Bench
from testbed.core.config.bench import RadioSpec
from testbed.core.radio import RadioSettings
from testbed.core.radio import Shot
from testbed.drivers.pluto import PlutoRadio
from tests.drivers.pluto_rig import ALLOWED

radio = PlutoRadio(RadioSpec.model_validate_json(sys.argv[1]), Bench(safety=ALLOWED))
radio.configure(RadioSettings(2.4e9, 1e6, -10, 30))
while True:
    radio.transmit(Shot(0, "data"), radio.now().tx + 600_000, np.full((1, 200_000), 0.1j))
    radio.wait_transmitted()
"""


@pytest.fixture
def plutos():
    with rig() as plutos:
        yield plutos


def silent(emulator):
    emission = emulator.emission()
    return emission.quiet and emission.attenuated


def start_a_burst(radio, emulator):
    radio.configure(SETTINGS)
    burst = np.full((1, 400_000), 0.1, np.complex64)
    radio.transmit(
        SHOT, radio.now().tx + round(1.5 * radio.capabilities.min_lead_s * RATE_HZ), burst
    )
    eventually(lambda: not emulator.emission().quiet)


@both_paths
def test_settings_are_read_back_and_reach_the_medium(plutos, streaming):
    radio = plutos.open(0, streaming=streaming)
    station = plutos.air.medium.stations[0]
    assert radio.capabilities.carrier_hz == (325e6, 3.8e9)
    for rate_hz in (600e3, 2.2e6):
        applied = radio.configure(RadioSettings(915_000_000.4, rate_hz, -20.1, 30.4))
        assert applied == RadioSettings(915e6, rate_hz, -20.25, 30.0)
        for chain, full_scale_dbm in ((station.tx, 7 - 20.25), (station.rx, -30)):
            expected = pytest.approx((915e6, rate_hz, full_scale_dbm), rel=2e-8)
            tuning = chain.tuning
            assert (tuning.carrier_hz, tuning.sample_rate_hz, tuning.full_scale_dbm) == expected
    phase_turns, start = station.rx.phase_turns, radio.now()
    eventually(lambda: radio.now().rx > start.rx + 100_000 and radio.now().tx > start.tx)
    assert station.rx.phase_turns == phase_turns
    for field, value in {"carrier_hz": 5.8e9, "sample_rate_hz": 20e6, "tx_gain_db": 1}.items():
        with pytest.raises(BenchError, match=field):
            radio.configure(replace(SETTINGS, **{field: value}))


@both_paths
def test_a_rejected_frequency_and_an_unused_reference_are_refused(plutos, streaming):
    radio, emulator = plutos.open(0, streaming=streaming), plutos.emulators[0]
    radio.configure(SETTINGS)
    for fault, message in {"reject-frequency": "rejected.*carrier_hz", "unlock": "40 MHz"}.items():
        emulator.inject(fault)
        with pytest.raises(BenchError, match=message):
            radio.configure(SETTINGS)
        assert emulator.emission() == Emission(quiet=True, attenuated=True, bursts=0)
        with pytest.raises(BenchError, match="not configured"):
            radio.now()


def test_a_free_clock_takes_a_correction_that_moves_the_carrier():
    with rig(units=[Unit(factory_hz=39_999_900)], clock="free") as plutos:
        plutos.open(0, streaming="pyadi", xo_correction_hz=40_000_300).configure(SETTINGS)
        carrier_hz = plutos.air.medium.stations[0].tx.tuning.carrier_hz
        assert carrier_hz == pytest.approx(2.4e9 - 24_000, abs=2)


@both_paths
def test_make_safe_and_close_cut_a_burst_short(plutos, streaming):
    radio, emulator = plutos.open(0, streaming=streaming), plutos.emulators[0]
    for way_out in (radio.make_safe, radio.close):
        start_a_burst(radio, emulator)
        way_out()
        assert silent(emulator)
    radio.make_safe()
    radio.close()


@both_paths
def test_the_radio_is_silenced_when_its_owner_is_killed(plutos, streaming):
    emulator = plutos.emulators[0]
    spec = plutos.spec(0, streaming=streaming, directions="tx").model_dump_json()
    with subprocess.Popen([sys.executable, "-c", TRANSMIT_UNTIL_KILLED, spec]) as owner:
        try:
            eventually(lambda: not emulator.emission().quiet, timeout_s=60)
        finally:
            owner.kill()
    eventually(lambda: silent(emulator))


def test_the_radio_is_silenced_when_the_driver_process_is_killed(plutos):
    others = set(psutil.Process().children())
    radio, emulator = plutos.open(0, streaming="pyadi"), plutos.emulators[0]
    start_a_burst(radio, emulator)
    (child,) = set(psutil.Process().children()) - others
    child.kill()
    with pytest.raises(BenchError, match="process ended"):
        radio.wait_transmitted()
    assert not emulator.emission().attenuated
    radio.close()
    assert silent(emulator)


@both_paths
def test_a_radio_that_vanishes_is_an_error_and_not_a_hang(plutos, streaming, caplog):
    radio = plutos.open(0, streaming=streaming, timeout_s=1)
    radio.configure(SETTINGS)
    radio.receive(SHOT, radio.now().rx + 2_000_000, 1000)
    plutos.emulators[0].inject("vanish")
    with pytest.raises(BenchError, match="power and cable"):
        radio.wait_received()
    radio.close()
    assert "could not be reached to silence it" in caplog.text
    with pytest.raises(BenchError, match="no Pluto answers"):
        plutos.open(0, streaming=streaming)


def test_a_radio_whose_driver_is_frozen_and_orphaned_can_still_be_silenced(plutos, pytestconfig):
    spec = plutos.spec(0, streaming="pyadi", directions="tx")
    command = [sys.executable, "-c", TRANSMIT_UNTIL_KILLED, spec.model_dump_json()]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath) as user:
        eventually(lambda: plutos.emulators[0].emission().bursts)
        (host,) = psutil.Process(user.pid).children()
        host.suspend()
        user.kill()
    try:
        silence_radio(spec, plutos.bench)
        assert plutos.emulators[0].emission().attenuated
    finally:
        host.kill()
