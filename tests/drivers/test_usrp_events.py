"""An emulated USRP stamps an event with the cycle at which it happened, as the FPGA does."""

import numpy as np
import pytest

from sim_backend.burst_edges import N210_FILTER_SAMPLES, BurstEdges
from sim_backend.emulators.real_time import RealTimeMedium
from sim_backend.emulators.usrp.clock import Clock
from sim_backend.emulators.usrp.converter import Converter
from sim_backend.emulators.usrp.transmitter import Transmitter
from tests.drivers.usrp_rig import BENCH

CYCLES_PER_S, DIVIDER, PACKET = 10**8, 100, 300
ACK, UNDERFLOW = 1, 2


@pytest.mark.parametrize(("starved", "code", "packets"), [(0, ACK, 4), (1, UNDERFLOW, 2)])
def test_however_late_the_emulator_comes_to_it(starved, code, packets):
    air, events = RealTimeMedium(1, 1, BENCH, 1.0), []
    clock, converter = Clock(air, 0, CYCLES_PER_S), Converter(DIVIDER, 0.0, 1.0)
    edges = BurstEdges(N210_FILTER_SAMPLES)
    transmitter = Transmitter(air, 0, clock, edges, lambda *event: events.append(event))
    transmitter.bursts_to_starve = starved
    start = clock.now() + 1000 * CYCLES_PER_S
    for packet in range(4):
        transmitter.accept(start, np.zeros((PACKET, 2), np.int16), packet == 3, in_sequence=True)
    transmitter.advance(converter)
    assert not events
    clock.set(start + CYCLES_PER_S, at_pps=False)
    transmitter.advance(converter)
    assert events == [(code, start + packets * PACKET * DIVIDER)]
