"""Bursts between two emulated Plutos, through real libiio with gr-iio and with pyadi-iio."""

import numpy as np
import pytest

from testbed.core.errors import BenchError
from testbed.core.radio import Flags
from testbed.core.units import db
from tests.drivers.pluto_rig import MARGIN, SHOT, find, noise_burst, rig

pytestmark = pytest.mark.radio_stack

# Without these, the arrival is on a whole sample and the level is the nominal one.
EXACT = {"max_delay_samples": 0, "gain_error_db": 0}


@pytest.fixture(scope="module", params=["gr-iio", "pyadi"])
def pair(request):
    with rig(2, simulation=EXACT) as plutos:
        yield plutos.link(request.param), *plutos.emulators


@pytest.fixture
def link(pair):
    link = pair[0]
    if link.offset is None:
        link.range()
    return link


@pytest.fixture
def server(pair):
    return pair[1]


@pytest.fixture
def device(pair):
    return pair[2]


def test_bursts_arrive_on_their_tick_at_the_planned_level(link):
    for seed, count in enumerate([1000, 60_000, 17_001], start=1):
        outcome = link.shoot(noise_burst(seed, count))
        assert (outcome.error, outcome.sent, outcome.received) == (0, Flags(), Flags())
        # -12 dBFS, 7 dBm at full scale, gains of -10 and 30 dB, and the 40 dB cable.
        assert db(outcome.samples[MARGIN:-MARGIN].var()) == pytest.approx(-25, abs=0.2)
        assert db(outcome.samples[: MARGIN - 100].var()) < -68, "no more than rounding"


def test_an_overdriven_burst_is_clipped_and_does_not_wrap(link):
    signs = np.sign(noise_burst(4).real)
    outcome = link.shoot((1.5 * signs).astype(np.complex64))
    assert (outcome.error, outcome.sent) == (0, Flags(clipped=True))
    assert db(outcome.samples[MARGIN:-MARGIN].var()) == pytest.approx(-13, abs=0.2)


def test_a_late_burst_never_goes_out_and_a_late_capture_is_empty(link, device):
    before = device.emission().bursts
    link.device.transmit(SHOT, link.device.now().tx, np.full((1, 900_000), 0.1, np.complex64))
    assert link.device.wait_transmitted() == Flags(late=True)
    link.server.receive(SHOT, link.server.now().rx - 1, 300_000)
    capture = link.server.wait_received()
    assert capture.flags == Flags(late=True)
    assert capture.samples.shape == (1, 300_000)
    assert not capture.samples.any()
    assert device.emission().bursts == before
    assert device.emission().quiet


def test_a_slip_lasts_and_is_not_reported(link, server, device):
    device.inject("slip", 3)
    slipped = link.shoot(noise_burst(5))
    assert (slipped.error, slipped.sent) == (3, Flags())
    server.inject("slip", -8)
    slipped = link.shoot(noise_burst(6))
    assert (slipped.error, slipped.received) == (-5, Flags())
    link.offset += 5


def test_starved_streams_are_flagged_and_ranging_recovers(link, server, device):
    device.inject("late")
    server.inject("late", 2)
    lost = link.shoot(noise_burst(7))
    link.offset = None
    assert lost.sent.overflowed
    assert lost.received.overflowed
    assert lost.error is None
    link.range()
    again = link.shoot(noise_burst(8))
    assert (again.error, again.sent, again.received) == (0, Flags(), Flags())


def test_stale_buffers_bring_the_last_shot_back(link, server):
    old = noise_burst(9)
    assert link.shoot(old).error == 0
    link.offset = None
    start = link.server.now().rx + link.lead // 2
    link.server.receive(SHOT, start, 2 * link.lead)
    server.inject("stale", 3)
    assert find(old, link.server.wait_received().samples[0]) is not None


def test_a_direction_that_does_not_stream_is_refused(pair):
    with pytest.raises(BenchError, match=r"options\.directions"):
        pair[0].server.transmit(SHOT, 10**9, noise_burst(0))
    with pytest.raises(BenchError, match=r"options\.directions"):
        pair[0].device.receive(SHOT, 10**9, 100)


@pytest.mark.parametrize("samples", [np.zeros(8), np.zeros((2, 8)), np.full((1, 8), np.nan)])
def test_a_malformed_burst_is_refused(pair, samples):
    with pytest.raises(BenchError, match="finite samples of shape"):
        pair[0].device.transmit(SHOT, 10**9, samples.astype(np.complex64))
