"""On free clocks the drivers find their own leads and queues."""

import pytest

from testbed.core.errors import BenchError
from testbed.core.radio import Flags
from tests.drivers import pluto_rig, usrp_rig
from tests.drivers.usrp_rig import BENCH, SHOT, Rig, burst
from tests.drivers.waiting import eventually

pytestmark = pytest.mark.radio_stack

FOUND = {"buffer_s": None, "kernel_buffers": None, "lead_s": None}


def send(radio, lead):
    radio.transmit(SHOT, radio.now().tx + lead, burst(1))
    return radio.wait_transmitted()


@pytest.mark.parametrize("streaming", ["gr-iio", "pyadi"])
def test_a_pluto_lengthens_its_queue_after_a_gap_and_goes_on_sending(streaming):
    with pluto_rig.rig(clock="free") as plutos:
        emulator = plutos.emulators[0]
        radio = plutos.open(0, streaming=streaming, directions="tx", **FOUND)
        radio.configure(pluto_rig.SETTINGS)
        before, queue = radio.capabilities, radio.read_back().values["tx_queue"]
        emulator.inject("late")
        assert send(radio, 300_000).overflowed
        # Only a computer that is already very busy has no longer queue left.
        if before.tick_uncertainty_s < 0.16:
            assert radio.read_back().values["tx_queue"] != queue
            assert radio.capabilities.min_lead_s > before.min_lead_s
        bursts = emulator.emission().bursts
        eventually(lambda: send(radio, 250_000) == Flags())
        assert emulator.emission().bursts > bursts
        assert emulator.emission().quiet, "a burst is over when its wait is"
        assert radio.read_back().faults == []


def test_a_pluto_lengthens_its_blocks_after_an_overflow_but_keeps_a_given_lead():
    with pluto_rig.rig(clock="free") as plutos:
        radio = plutos.open(0, directions="rx", **FOUND | {"lead_s": 0.2})
        radio.configure(pluto_rig.SETTINGS)
        assert radio.read_back().values["rx_queue"] == "64 x 2048"

        def hear():
            radio.receive(SHOT, radio.now().rx + 200_000, 1000)
            return radio.wait_received()

        plutos.emulators[0].inject("late")
        assert hear().flags.overflowed
        assert int(radio.read_back().values["rx_queue"].split()[-1]) > 2048
        eventually(lambda: (heard := hear()).flags == Flags() and heard.samples.any())
        assert radio.capabilities.min_lead_s == 0.2


@pytest.fixture(scope="module")
def usrps():
    with Rig({}, {"lead_s": 0.07}, bench=BENCH.model_copy(update={"clock": "free"})) as rig:
        rig.open()
        rig.configure()
        yield rig


def test_a_usrp_lengthens_its_lead_when_late_unless_it_is_given(usrps):
    found, given = usrps.radios
    before_s = found.capabilities.min_lead_s
    assert [send(radio, -1000) for radio in usrps.radios] == [Flags(late=True)] * 2
    longer_s = found.capabilities.min_lead_s
    assert longer_s > before_s or longer_s == 0.25
    assert given.capabilities.min_lead_s == 0.07
    assert send(found, usrp_rig.LEAD) == Flags()
    assert found.capabilities.min_lead_s < longer_s


def test_a_usrp_that_says_in_time_that_it_was_late_is_believed(usrps):
    usrps.emulators[0].inject("late")
    assert send(usrps.radios[0], 2 * usrp_rig.LEAD) == Flags(late=True)


def test_a_usrps_tardy_event_lengthens_the_lead_and_spoils_no_later_burst(usrps):
    """An underflow just before a burst's end is all but sure to be reported after it."""
    radio, emulator = usrps.radios[0], usrps.emulators[0]
    before_s = radio.capabilities.min_lead_s
    emulator.starve_bursts()
    starved = send(radio, usrp_rig.LEAD)
    assert send(radio, 2 * usrp_rig.LEAD) == Flags()
    assert starved.overflowed or radio.capabilities.min_lead_s > min(before_s, 0.24)


def test_a_usrp_still_notices_a_lost_lock(usrps):
    usrps.emulators[1].inject("reject-frequency")
    with pytest.raises(BenchError, match="does not lock"):
        eventually(lambda: not send(usrps.radios[1], 50_000))
