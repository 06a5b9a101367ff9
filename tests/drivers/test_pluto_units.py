"""Plutos differ: in how they round, in their boards, and in what programs have left in them."""

import threading
from contextlib import closing
from dataclasses import replace

import pytest

from sim_backend.emulators.pluto import Unit, names
from sim_backend.emulators.pluto.context import ADC, DAC
from testbed.core.config.bench import Bench
from testbed.core.errors import BenchError
from testbed.drivers.pluto import PlutoRadio
from tests.drivers.pluto_rig import SETTINGS, rig

pytestmark = pytest.mark.radio_stack

ROUNDS_DOWN = Unit(factory_hz=40_000_141)
PYADI = {"streaming": "pyadi", "kernel_buffers": 4}


@pytest.fixture(scope="module")
def opened():
    """With two channels, and driven as an AD9364, a Pluto has the most that can be left wrong."""
    with rig(units=[Unit(chip="ad9364", channels=2)]) as plutos:
        radio, station = plutos.open(0, **PYADI), plutos.air.medium.stations[0]
        radio.configure(SETTINGS)
        for lock in names.PORT_LOCK.values():
            plutos.emulators[0].write(lock, 0)
        yield radio, plutos.emulators[0], station


def on_the_air(station):
    return [(chain.tuning, chain.dc, chain.image) for chain in (station.tx, station.rx)]


@pytest.mark.parametrize("rate_hz", [1e6, 2.5e6])
def test_a_unit_that_reads_its_rate_rounded_down_runs_at_the_one_asked_for(rate_hz):
    with rig(units=[ROUNDS_DOWN], clock="free") as plutos:
        radio, station = plutos.open(0, directions="tx", **PYADI), plutos.air.medium.stations[0]
        applied = radio.configure(replace(SETTINGS, sample_rate_hz=rate_hz))
        assert plutos.emulators[0].read(names.RATE) == f"{rate_hz - 1:.0f}"
        assert station.tx.tuning.sample_rate_hz == pytest.approx(rate_hz, rel=2e-8)
        assert applied.sample_rate_hz == rate_hz


def test_applying_what_was_applied_does_not_move_the_carrier(opened):
    radio, emulator, station = opened
    applied = radio.configure(replace(SETTINGS, carrier_hz=2.437e9))
    first = station.rx.tuning
    assert emulator.read(names.LO["rx"]) == "2436999998"
    assert radio.configure(applied) == applied
    assert station.rx.tuning == first


@pytest.mark.parametrize(
    "leftovers",
    [
        {names.POWERDOWN["tx"]: 1, names.POWERDOWN["rx"]: 1},
        {names.EXTERNAL_LO["tx"]: 1, names.PORT["rx"]: "B_BALANCED"},
        {names.EXTERNAL_LO["rx"]: 1, names.PORT["tx"]: "B"},
        {"bist_tone": "1 0 0 0", "bist_prbs": 2},
        {names.ENSM_MODE: "pinctrl_fdd_indep"},
        {names.ENSM_MODE: "sleep"},
        {names.LOOPBACK: 2, names.RF_DC_TRACKING: 0},
        {names.LO["tx"]: 915_000_000, names.CALIBRATION_MODE: "manual_tx_quad"},
    ],
    ids="+".join,
)
def test_what_another_program_left_is_undone(opened, leftovers):
    radio, emulator, station = opened
    radio.configure(SETTINGS)
    working = on_the_air(station)
    for file, value in leftovers.items():
        emulator.write(file, value)
    assert on_the_air(station) != working
    radio.configure(SETTINGS)
    assert on_the_air(station) == working


def test_the_fpga_and_the_rate_governor_are_put_back(opened):
    radio, emulator, station = opened
    settings = replace(SETTINGS, sample_rate_hz=1.1e6)
    radio.configure(settings)
    working = on_the_air(station)
    emulator.write(names.RATE_GOVERNOR, "highest_osr")
    emulator.write("out_voltage0_calibscale", 0.5, DAC)
    emulator.write("in_voltage1_calibphase", 0.1, ADC)
    emulator.write("in_voltage_sampling_frequency", 137_500, ADC)
    radio.configure(settings)
    assert on_the_air(station) == working
    assert float(emulator.read("out_voltage0_calibscale", DAC)) == 1
    assert float(emulator.read("in_voltage1_calibphase", ADC)) == 0


def test_making_safe_turns_the_second_channel_down_and_the_lo_off(opened):
    radio, emulator, station = opened
    radio.configure(SETTINGS)
    assert station.tx.tuning.full_scale_dbm == -3
    emulator.write(names.SECOND_TX_GAIN, 0)
    emulator.write("out_altvoltage4_TX2_I_F1_scale", 0.5, DAC)
    emulator.write("out_altvoltage4_TX2_I_F1_raw", 1, DAC)
    assert not emulator.emission().quiet
    radio.make_safe()
    assert emulator.emission().quiet
    assert emulator.emission().attenuated
    assert emulator.read(names.POWERDOWN["tx"]) == "1"


def test_a_radio_that_only_receives_keeps_its_transmit_lo_off():
    with rig(units=[Unit()]) as plutos:
        plutos.open(0, directions="rx", **PYADI).configure(SETTINGS)
        assert plutos.emulators[0].read(names.POWERDOWN["tx"]) == "1"


@pytest.mark.parametrize(
    ("unit", "message"),
    [
        (Unit(revision="B"), r"Rev\.B has no input"),
        (
            Unit(factory_hz=40_000_159, leftovers=((names.XO_CORRECTION, "40000000"),)),
            "booted with xo_correction 40000159",
        ),
    ],
)
def test_a_radio_on_its_own_crystal_that_reads_40_mhz_is_not_taken_as_shared(unit, message):
    with rig(units=[unit]) as plutos:
        assert plutos.emulators[0].read(names.XO_CORRECTION) == "40000000"
        with pytest.raises(BenchError, match=message):
            plutos.open(0, **PYADI).configure(SETTINGS)


@pytest.mark.radio_stack
def test_without_permission_the_transmit_lo_is_never_powered():
    with rig() as plutos:
        emulator, seen, done = plutos.emulators[0], set(), threading.Event()
        with closing(PlutoRadio(plutos.spec(0, streaming="pyadi"), Bench())) as radio:

            def watch():
                while not done.wait(0.001):
                    seen.add(emulator.read(names.POWERDOWN["tx"]))

            watcher = threading.Thread(target=watch)
            watcher.start()
            radio.configure(replace(SETTINGS, tx_gain_db=-89.75))
            done.set()
            watcher.join()
        assert seen == {"1"}
