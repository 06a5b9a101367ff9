"""What keeps a B2xx from opening is named, and nothing else is blamed."""

import pytest

from testbed.core.errors import BenchError
from testbed.core.radio import RadioSettings
from tests.drivers.usrp_rig import PPS, Rig, of_profile

pytestmark = pytest.mark.radio_stack

SETTINGS = RadioSettings(carrier_hz=2.437e9, sample_rate_hz=1e6, tx_gain_db=70, rx_gain_db=30)


def refusal(rig):
    with pytest.raises(BenchError) as caught:
        rig.open()
    return str(caught.value).splitlines()[0]


@pytest.mark.parametrize("image", ["usrp_b200_fw.hex", "usrp_b210_fpga.bin"])
def test_a_missing_image_is_named_with_the_command_that_fetches_it(image):
    with Rig({}, bench=of_profile("b210")) as rig:
        (rig.bus.images / image).unlink()
        message = refusal(rig)
    assert image in message and "uhd_images_downloader" in message and "cable" not in message


def test_a_radio_that_the_user_may_not_open_points_to_the_udev_rules():
    with Rig({}, bench=of_profile("b210")) as rig:
        rig.emulators[0].deny_access()
        message = refusal(rig)
    assert "udev" in message and "cable" not in message


def test_a_mini_takes_a_shared_clock_on_its_one_socket_and_is_not_trusted_to_hold_phase():
    with Rig({}, bench=of_profile("b200mini")) as rig:
        (radio,) = rig.open()
        rig.configure(SETTINGS)
        assert (radio.capabilities.clock, radio.capabilities.pps) == ("free", False)
        assert radio.read_back().values["clock_source"] == "external"


def test_a_mini_cannot_have_both_a_shared_clock_and_a_pps():
    with Rig(PPS, bench=of_profile("b200mini")) as rig:
        assert "one socket" in refusal(rig)
