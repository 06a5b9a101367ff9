"""What a Pluto says of itself after another program has written to it in the middle of a run."""

from dataclasses import replace

import pytest

from sim_backend.emulators.pluto import Unit, names
from sim_backend.emulators.pluto.context import DAC
from tests.drivers.pluto_rig import SETTINGS, rig

pytestmark = pytest.mark.radio_stack


@pytest.fixture(scope="module")
def pluto():
    with rig(units=[Unit()]) as plutos:
        radio, emulator = plutos.open(0, streaming="pyadi"), plutos.emulators[0]
        for lock in names.PORT_LOCK.values():
            emulator.write(lock, 0)
        radio.configure(replace(SETTINGS, carrier_hz=2.437e9))
        yield radio, emulator


def test_an_undisturbed_radio_gives_its_values_and_is_not_written_to(pluto):
    radio, emulator = pluto
    writes, found = emulator.writes, radio.read_back()
    assert (found.faults, emulator.writes) == ([], writes)
    assert radio.capabilities.reads_back
    assert found.values["hw_serial"] == radio.capabilities.serial == emulator.serial
    assert "Rev.C" in found.values["hw_model"]
    assert found.values["fw_version"].startswith("v0.")
    assert found.values["out_altvoltage1_TX_LO_frequency"] == "2436999998"


@pytest.mark.parametrize(
    ("file", "value", "finding"),
    [
        (names.POWERDOWN["tx"], 1, "transmit LO is powered down"),
        (names.POWERDOWN["rx"], 1, "receive LO is powered down"),
        (names.LO["tx"], 2_412_000_000, "transmit LO is on another carrier, 2412 MHz, not 2437"),
        (names.GAIN["tx"], -40, "transmit gain is -40 dB, not -10 dB"),
        (names.GAIN["rx"], 3, "receive gain is 3 dB, not 30 dB"),
        (names.RATE, 2_000_000, "sample rate is 2000000, not 1000000"),
        (names.ENSM_MODE, "alert", "ENSM mode is alert, not fdd"),
        (names.PORT["tx"], "B", "transmit port is B, not A"),
        (names.LOOPBACK, 1, "loopback is 1, not 0"),
    ],
)
def test_a_change_is_the_one_fault(pluto, file, value, finding):
    radio, emulator = pluto
    before = emulator.read(file).split()[0]
    emulator.write(file, value)
    try:
        (fault,) = radio.read_back().faults
    finally:
        emulator.write(file, before)
    assert finding in fault.partition("; ")[0]
    assert "close other programs" in fault.partition("; ")[2]


def test_only_what_the_radio_is_configured_for_counts():
    with rig() as plutos:
        radio, emulator = plutos.open(0, directions="tx"), plutos.emulators[0]
        assert radio.read_back().faults == []
        radio.configure(SETTINGS)
        emulator.power_down_lo("rx")
        emulator.tune_lo("rx", 915e6)
        emulator.set_gain("rx", 0)
        emulator.write("out_voltage1_calibscale", 0.5, DAC)
        (fault,) = radio.read_back().faults
        assert "out_voltage1_calibscale is 0.5" in fault
        radio.make_safe()
        assert radio.read_back().faults == []
