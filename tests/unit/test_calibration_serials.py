"""Stored calibration follows a radio's serial number, and takes along what its address had."""

from contextlib import contextmanager
from dataclasses import replace

import pytest

from testbed.tools.calibration.steps import calibrate
from testbed.tools.calibration.store import apply_stored
from testbed.tools.link_test import link_test_config
from tests.support import bench, with_world


@pytest.fixture
def desk(tmp_path):
    """The link of a simulated bench, whose one transmitter is named as a physical one would be."""

    @contextmanager
    def opened(address, serial, identity=None):
        config = link_test_config(bench(f"calibration.folder='{tmp_path}'"), 1, 20.0, 0)
        with with_world(config) as (uplink, _):
            link = uplink.link
            (radio,), state = link.wiring.radios, link.states[0]
            spec = radio.spec.model_copy(update={"address": address, "identity": identity})
            link.wiring = replace(link.wiring, radios=[replace(radio, spec=spec)])
            capabilities = replace(state.capabilities, serial=serial)
            link.states = {**link.states, 0: replace(state, capabilities=capabilities)}
            yield uplink

    return opened


def store(desk, *names):
    with desk(*names) as uplink:
        return calibrate(uplink, ["iq"])["radios"][0]["iq"]


def applied(desk, *names):
    """The transmitter's entry if it had one, and the warnings."""
    with desk(*names) as uplink:
        record, warnings = apply_stored(uplink.link)
        entries = [one for one in record["applied"] if one["radio"]["direction"] == "tx"]
        assert bool(entries) == (0 in uplink.link.corrections)
    return next(iter(entries), None), " ".join(warnings)


def test_a_calibration_follows_the_serial_and_not_the_address(desk):
    store(desk, "usb:1.4.5", "a1")
    entry, warnings = applied(desk, "usb:1.9.5", "a1")
    assert (entry["radio"]["identity"], warnings) == ("serial=a1", "")
    entry, warnings = applied(desk, "usb:1.4.5", "b2")
    assert entry is None
    assert "missing for serial=b2" in warnings


def test_an_identity_comes_before_the_serial(desk):
    store(desk, "usb:1.4.5", "a1", "left")
    assert applied(desk, "usb:1.9.5", "b2", "left")[0]
    assert not applied(desk, "usb:1.4.5", "a1")[0]


def test_what_was_stored_by_address_goes_to_the_first_unit_there_and_to_no_other(desk):
    figures = store(desk, "ip:127.0.0.2", None)
    assert applied(desk, "ip:127.0.0.2", None)[0]["radio"]["identity"] == "ip:127.0.0.2"
    entry, warnings = applied(desk, "ip:127.0.0.2", "a1")
    assert entry["steps"]["iq"]["figures"] == figures
    assert "stored for ip:127.0.0.2 now belongs to serial=a1" in warnings
    assert not applied(desk, "ip:127.0.0.2", "b2")[0]
    assert applied(desk, "ip:127.0.0.3", "a1") == (entry, "")


def test_a_unit_that_is_known_takes_nothing_from_an_address(desk):
    store(desk, "ip:127.0.0.2", None)
    with desk("ip:127.0.0.3", "b2") as uplink:
        calibrate(uplink, ["link"])
    assert not applied(desk, "ip:127.0.0.2", "b2")[0]
    assert applied(desk, "ip:127.0.0.2", "a1")[0]


def test_calibrating_another_step_says_that_the_results_at_the_address_have_moved(desk):
    store(desk, "ip:127.0.0.2", None)
    with desk("ip:127.0.0.2", "a1") as uplink:
        assert "now belongs to serial=a1" in calibrate(uplink, ["noise"])["warnings"][0]


def test_calibrating_again_leaves_nothing_at_the_address(desk):
    store(desk, "ip:127.0.0.2", None)
    store(desk, "ip:127.0.0.2", "a1")
    assert not applied(desk, "ip:127.0.0.2", "b2")[0]
