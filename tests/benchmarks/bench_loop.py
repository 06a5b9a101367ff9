"""The loop that the drivers allow on free clocks: from a capture's end to the next burst's start.

Three emulated radios and the server's each have a process, as on nodes, and get the controller's
three requests for each shot. Times are the radios' own, but for that of ``transmit``.
"""

import math
import multiprocessing
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest

from sim_backend.emulators.process import running_rack
from testbed.core.radio import RadioSettings, Shot
from testbed.drivers.opening import open_radio
from testbed.processes.watching import Watch
from tests.support import bench

RATE_HZ = 1e6
SAMPLES = 13_000
MODEM_S = 0.001
SHOTS = 300
SHOT = Shot(0, "data")
BENCHES = {
    "pluto-gr-iio": ("emulated-pluto", "emulation.options.streaming=gr-iio"),
    "pluto-pyadi": ("emulated-pluto", "emulation.options.streaming=pyadi"),
    "n210": ("emulated-usrp", "simulation.pps=false"),
    "b200mini": ("emulated-b200mini",),
}


def compute(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


class Node:
    def __init__(self, radio):
        self._radio = radio
        turns = np.random.default_rng(0).random((1, SAMPLES))
        self._burst = (0.2 * np.exp(2j * np.pi * turns)).astype(np.complex64)

    def now(self):
        return self._radio.now()

    def capabilities(self):
        return self._radio.capabilities

    def send(self, tick):
        compute(MODEM_S)
        began = time.perf_counter()
        self._radio.transmit(SHOT, tick, self._burst)
        return time.perf_counter() - began

    def listen(self, tick, count):
        self._radio.receive(SHOT, tick, count)

    def sent(self):
        return self._radio.wait_transmitted(), self._radio.capabilities.min_lead_s

    def heard(self):
        flags = self._radio.wait_received().flags
        compute(MODEM_S)
        return flags, self._radio.capabilities.min_lead_s

    def onset(self):
        capture = self._radio.wait_received()
        level = np.convolve(np.abs(capture.samples[0]), np.ones(64), "valid")
        there = level.max() > 4 * level.min()
        return capture.flags, int(np.argmax(level > level.max() / 2)) if there else None


def serve(pipe, spec, lab):
    with closing(open_radio(spec, lab)) as radio:
        gains = radio.capabilities.tx_gain_db[0], radio.capabilities.rx_gain_db[0]
        tx_db = gains[0] if spec.tx_gain_db is None else spec.tx_gain_db
        radio.configure(RadioSettings(2.4e9, RATE_HZ, tx_db, spec.rx_gain_db or gains[1]))
        node = Node(radio)
        for method, *arguments in iter(pipe.recv, None):
            pipe.send(getattr(node, method)(*arguments))


def ask(orders):
    for pipe, order in orders.items():
        pipe.send(order)
    return [pipe.recv() for pipe in orders]


def offset_of(device, server):
    """The device's tick minus the server's."""
    for _ in range(20):
        ends = ask(dict.fromkeys((device, server), ("capabilities",)))
        reach = round((sum(end.tick_uncertainty_s for end in ends) + 0.02) * RATE_HZ)
        lead = round(2 * max(end.min_lead_s for end in ends) * RATE_HZ)
        own, servers = ask(dict.fromkeys((device, server), ("now",)))
        tick, start = own.tx + lead + reach, servers.rx + lead
        ask({server: ("listen", start, SAMPLES + 2 * reach), device: ("send", tick)})
        (heard, onset), (sent, _) = ask({server: ("onset",), device: ("sent",)})
        if onset is not None and not heard.names() and not sent.names():
            return tick - start - onset
    pytest.fail("this computer cannot keep the streams running")


def fire(server, devices, ranged):
    """The loops between good shots, the share of late and of gapped ones, and ``transmit``."""
    ends = ask(dict.fromkeys((server, *devices), ("capabilities",)))
    lead_s = max(end.min_lead_s for end in ends)
    offsets, loops, calls_s, late, gapped, end = {}, [], [], 0, 0, None
    for _ in range(SHOTS):
        for device in set(devices) - set(offsets):
            offsets[device], end = offset_of(device, server), None
        tick = ask({server: ("now",)})[0].rx + math.ceil(lead_s * RATE_HZ)
        sends = {device: ("send", tick + offsets[device]) for device in devices}
        calls_s += ask({server: ("listen", tick, SAMPLES)} | sends)[1:]
        replies = ask({server: ("heard",)} | dict.fromkeys(devices, ("sent",)))
        flags, leads_s = zip(*replies, strict=True)
        lead_s = max(leads_s)
        gapped += (gap := any(own.overflowed for own in flags))
        late += (missed := not gap and any(own.late for own in flags))
        if end is not None and not (gap or missed):
            loops.append(tick - end)
        end = None if gap or missed else tick + SAMPLES
        for device, own in zip(devices, flags[1:], strict=True):
            if ranged and (own.overflowed or flags[0].overflowed):
                del offsets[device]
    return 1e3 * np.array(loops) / RATE_HZ, late / SHOTS, gapped / SHOTS, np.median(calls_s)


@pytest.mark.radio_stack
@pytest.mark.parametrize("slowdown", [1, 2, 4])
@pytest.mark.parametrize("name", BENCHES)
def test_the_loop_on_free_clocks(name, slowdown):
    base, *changes = BENCHES[name]
    pace = [f"emulation.slowdown={slowdown}", "emulation.free_slowdown=1"]
    chosen = bench(*changes, "clock=free", *pace, base=base)
    processes, pipes = multiprocessing.get_context("spawn"), []
    with running_rack(chosen, 0, Watch(chosen.control.lease_s)) as lab, ExitStack() as stack:
        for spec in (lab.server, *lab.radios):
            ours, theirs = processes.Pipe()
            process = processes.Process(target=serve, args=(theirs, spec, lab))
            process.start()
            theirs.close()
            stack.callback(process.join)
            stack.callback(ours.send, None)
            pipes.append(ours)
        loops_ms, late, gapped, call_s = fire(pipes[0], pipes[1:], lab.timing == "ranged")
    print(
        f"\n{name}, slowdown {slowdown}: loop {loops_ms.mean():.1f} +- {loops_ms.std():.1f} ms, "
        f"95% under {np.percentile(loops_ms, 95):.1f}; {late:.1%} late, {gapped:.1%} gapped; "
        f"transmit() takes {1e3 * call_s:.2f} ms"
    )
    assert late + gapped < 0.2
