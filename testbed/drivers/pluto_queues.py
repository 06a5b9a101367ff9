"""The queues that a Pluto's options leave it to choose from, and the lead that each needs."""

import math

from testbed.core.radio import Clock
from testbed.drivers.hosted.pluto_depth import Queue
from testbed.drivers.pluto_options import MOST_BUFFERS, PlutoOptions

_BLOCK_MULTIPLE = 1024
_SHORTEST_BLOCK = 2048
"""GNU Radio would hold three shorter ones, and not two."""
_STEPS = {0.0021: (3, 4, 5, 6, 7, 9, 11), 0.0042: (8, 10), 0.008: (7, 10, 15, 22)}
"""Kernel buffers for each block length. A computer that pauses for long also gets fewer blocks."""
_GENEROUS_PAUSE_S = 0.048
_RECEIVE_PAUSE_S = 0.25
_SHARE_OF_A_GIVEN_LEAD = 0.75


def ladder(options: PlutoOptions, clock: Clock, rate_hz: float, direction: str) -> list[Queue]:
    """Shortest first. On a shared clock a long lead costs little, so it starts from a long one."""
    steps = [
        (block_s, block_s * (count - 1)) for block_s, counts in _STEPS.items() for count in counts
    ]
    if options.lead_s:
        most = _SHARE_OF_A_GIVEN_LEAD * options.lead_s * rate_hz
        fitting = [step for step in steps if reach(_queue(options, rate_hz, *step)) <= most]
        steps = fitting or steps[:1]
    if clock == "shared":
        steps = [step for step in steps if step[1] >= _GENEROUS_PAUSE_S] or steps[-1:]
    if direction == "rx" and not options.kernel_buffers:  # Empty buffers delay nothing.
        steps = [(block_s, _RECEIVE_PAUSE_S) for block_s, _ in steps]
    return sorted({_queue(options, rate_hz, *step) for step in steps})


def reach(queue: Queue) -> int:
    """A shot is planned from the server's receive count, which is up to a block behind."""
    return queue.samples + queue.block


def _queue(options: PlutoOptions, rate_hz: float, block_s: float, pause_s: float) -> Queue:
    """One that outlasts a pause, as far as the options are open."""
    if options.buffer_s:
        block_s, least = options.buffer_s, _BLOCK_MULTIPLE
    else:
        least = _SHORTEST_BLOCK
        if options.kernel_buffers:
            block_s = pause_s / (options.kernel_buffers - 1)
    block = max(int(block_s * rate_hz) // _BLOCK_MULTIPLE * _BLOCK_MULTIPLE, least)
    buffers = min(math.ceil(round(pause_s / block_s, 6)) + 1, MOST_BUFFERS)
    return Queue(block, options.kernel_buffers or buffers)
