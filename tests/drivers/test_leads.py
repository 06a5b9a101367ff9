"""How the drivers choose their leads and queues. No radio stack is used."""

import pytest

from testbed.drivers.hosted.pluto_depth import Depth, Queue
from testbed.drivers.hosted.pluto_streams import Pauses
from testbed.drivers.hosted.usrp_span import Span
from testbed.drivers.lead import Allowance
from testbed.drivers.pluto_options import PlutoOptions
from testbed.drivers.pluto_queues import ladder, reach

RATE_HZ = 1e6
SECOND = round(RATE_HZ)


def queues(clock="free", direction="tx", rate_hz=RATE_HZ, **options):
    return ladder(PlutoOptions(**options), clock, rate_hz, direction)


def test_an_allowance_settles_just_above_what_the_computer_needs():
    for first_s in (0.002, 0.04):
        allowance, late = Allowance(first_s, 0.001, 0.25), 0
        for _ in range(1000):
            late += allowance.seconds < 0.008
            allowance.note(allowance.seconds - 0.008)
        assert 0.008 < allowance.seconds < 0.01
        assert late <= 6


def test_an_allowance_keeps_within_its_bounds():
    free, fixed = Allowance(0.01, 0.005, 0.02), Allowance.fixed(0.1)
    for spare_s, expected_s in ((-1, 0.02), (1, 0.005)):
        for _ in range(500):
            free.note(spare_s)
            fixed.note(spare_s)
        assert (free.seconds, fixed.seconds) == (expected_s, 0.1)


@pytest.mark.parametrize("rate_hz", [521e3, 1e6, 5e6])
def test_open_options_leave_a_ladder_from_short_to_long(rate_hz):
    pauses_s = [queue.pause / rate_hz for queue in queues(rate_hz=rate_hz)]
    assert pauses_s == sorted(pauses_s)
    assert pauses_s[0] < 0.01 and pauses_s[-1] > 0.14


def test_a_shared_clock_starts_from_a_long_queue_and_a_receiver_from_many_buffers():
    assert queues("shared")[0] == Queue(7168, 7)
    assert queues(direction="rx")[0] == Queue(2048, 64)


@pytest.mark.parametrize("clock", ["shared", "free"])
@pytest.mark.parametrize("direction", ["tx", "rx"])
def test_what_is_given_is_fixed(clock, direction):
    assert queues(clock, direction, buffer_s=0.008, kernel_buffers=4) == [Queue(7168, 4)]
    assert {queue.block for queue in queues(clock, direction, buffer_s=0.005)} == {4096}
    assert {queue.buffers for queue in queues(clock, direction, kernel_buffers=9)} == {9}


@pytest.mark.parametrize("clock", ["shared", "free"])
@pytest.mark.parametrize("lead_s", [0.02, 0.072, 0.1])
def test_a_queue_never_outgrows_a_given_lead(clock, lead_s):
    assert max(map(reach, queues(clock, lead_s=lead_s))) < 0.8 * lead_s * RATE_HZ


def test_a_pause_is_measured_in_samples_whatever_the_pace():
    for block_s in (0.001, 0.004):
        pauses = Pauses(0, 1000)
        start = pauses.since
        for block in range(1, 400):
            held_until = 205 if block >= 200 else 0
            pauses.note(1000 * block, 1000, start + block_s * max(block, held_until))
        assert pauses.longest == pytest.approx(5000, rel=0.05)


def test_a_queue_grows_after_a_gap_and_shrinks_ever_more_rarely():
    depth = Depth([Queue(1000, buffers) for buffers in range(3, 12)], RATE_HZ)
    depth.start(pause=1000)
    assert depth.queue.buffers == 4
    tick, waits_s = 0, []
    for _ in range(3):
        depth.note(tick, pause=SECOND, gap=True)
        assert depth.queue.buffers == 6
        gap_tick = tick
        while depth.queue.buffers == 6:
            tick += SECOND
            depth.note(tick, pause=2000, gap=False)
        assert depth.queue.buffers == 4
        waits_s.append((tick - gap_tick) / RATE_HZ)
    assert waits_s == [4, 8, 16]


def test_a_receiver_that_keeps_falling_behind_takes_longer_blocks():
    depth = Depth(queues(direction="rx"), RATE_HZ, receives=True)
    for pause in (30_000, 30_000, 30_000, 0, 30_000, 30_000, 30_000):
        depth.note(0, pause, gap=False)
    assert depth.queue.block == 2048
    depth.note(0, 30_000, gap=False)
    assert depth.queue.block == 4096


def test_a_queue_that_was_nearly_used_up_stays():
    depth = Depth([Queue(1000, 3), Queue(1000, 5)], RATE_HZ)
    depth.note(0, pause=0, gap=True)
    for second in range(1, 60):
        depth.note(second * SECOND, pause=3000 * (second % 3 == 0), gap=False)
        assert depth.queue.buffers == 5


def test_a_usrps_events_go_to_the_burst_that_their_stamps_name():
    burst = Span(0, 0, scheduled_s=5.0, start_s=5.01, end_s=5.02, skipped=False)
    assert not burst.take_events([(4.99, "burst_ack"), (5.001, "burst_ack")], only_one=False)
    assert burst.take_events([(4.98, "time_error")], only_one=False)
    assert burst.take_events([(None, "underflow")], only_one=False)
    assert not burst.events
    assert not burst.take_events([(5.011, "time_error"), (None, "seq_error")], only_one=True)
    assert burst.events == {"time_error", "seq_error"}
