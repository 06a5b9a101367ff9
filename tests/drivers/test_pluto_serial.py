"""A Pluto is known by its serial number. A folder stands in for the kernel's USB listing."""

import pytest

from sim_backend.emulators.pluto import Unit
from testbed.core.config.bench import Bench, RadioSpec
from testbed.core.errors import BenchError, InputError
from testbed.drivers.pluto import PlutoRadio
from testbed.drivers.pluto_address import present_uri
from testbed.drivers.pluto_options import read_options
from testbed.drivers.usb import LISTING_VARIABLE
from tests.drivers.pluto_rig import SETTINGS, plug_in, rig


@pytest.fixture
def listing(tmp_path, monkeypatch):
    monkeypatch.setenv(LISTING_VARIABLE, str(tmp_path))
    return tmp_path


def spec(address, **options):
    return RadioSpec(driver="pluto", address=address, options=options)


def test_a_serial_is_found_wherever_the_radio_is_plugged_in(listing):
    plug_in(listing, "1-1", "104400aa01", number=3, vendor="2500")
    plug_in(listing, "1-2", "104400aa02", number=4)
    plug_in(listing, "1-3", "104400aa01", number=7)
    assert present_uri("serial=104400AA01") == "usb:1.7.5"
    plug_in(listing, "1-3", "104400aa03", number=8)
    plug_in(listing, "3-1.4", "104400aa01", number=12, interface=3)
    assert present_uri("serial=104400aa01") == present_uri("usb:3.12") == "usb:3.12.3"


def test_a_radio_that_is_not_plugged_in_is_not_searched_for(listing):
    plug_in(listing, "1-2", "104400aa02")
    with pytest.raises(BenchError, match=r"not on this computer's USB, only 104400aa02; plug"):
        PlutoRadio(spec("serial=104400aa01"), Bench())


@pytest.mark.parametrize(
    ("address", "streaming", "serial"),
    [("serial=a1", "pyadi", "a1"), ("usb:1.4.5", "pyadi", None), ("ip:127.0.0.2", "gr-iio", None)],
)
def test_the_default_options_suit_the_address(address, streaming, serial):
    options = read_options(spec(address), Bench())
    assert (options.streaming, options.serial) == (streaming, serial)


@pytest.mark.parametrize(
    ("radio", "message"),
    [
        (spec("serial="), "write the address as serial=SERIAL"),
        (spec("serial=a1", serial="a2"), "names another radio"),
        (spec("serial=a1", streaming="gr-iio"), "second connection"),
        (spec("ip:127.0.0.2", serial=""), "serial"),
    ],
)
def test_a_bad_serial_is_explained(radio, message):
    with pytest.raises(InputError, match=message):
        read_options(radio, Bench())


@pytest.mark.radio_stack
def test_another_radio_at_the_address_is_refused_untouched():
    with rig(units=[Unit(), Unit(serial="")]) as plutos:
        named, nameless = plutos.emulators
        for station, found in enumerate([f"has the serial {named.serial}", "has none"]):
            with pytest.raises(BenchError, match=f"104400aa01 is expected.*{found}"):
                plutos.open(station, streaming="pyadi", serial="104400aa01")
        assert named.writes == nameless.writes == 0
        radio = plutos.open(0, streaming="pyadi", serial=named.serial.upper())
        assert radio.capabilities.serial == named.serial
        assert plutos.open(1, streaming="pyadi").capabilities.serial is None


@pytest.mark.radio_stack
def test_one_radio_is_held_once_whatever_it_is_called():
    with rig() as plutos:
        emulator, options = plutos.emulators[0], {"streaming": "pyadi", "directions": "tx"}
        first = plutos.open(0, **options)
        first.configure(SETTINGS)
        with pytest.raises(BenchError, match=f"{emulator.serial} is held"):
            plutos.open(0, serial=emulator.serial, **options)
        assert first.read_back().faults == []
        first.close()
        plutos.open(0, **options)
