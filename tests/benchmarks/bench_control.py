"""A round's control traffic, against a bare pyzmq exchange of the same bytes.

A real round on ``sim`` is recorded, then replayed to node processes that compute nothing. The bare
exchange has the same processes and turns, and sends each message as one ready-made frame. Ours also
encodes, validates and decodes, and keeps the leases.
"""

import sys
import time
from contextlib import ExitStack

import msgspec
import numpy as np
import pytest
import zmq

from testbed.experiment.run import run_experiment
from testbed.net import messages as m
from testbed.net.hub import Hub, open_hub
from testbed.net.wire import Codec
from tests.control.rig import endpoint, manual, running
from tests.support import bench, experiment

ROUNDS = 40
REPEATS = 9
encode = Codec(m.Reply).encode


def recorded_round(folder, devices, processes):
    """Each turn's commands and replies."""
    turns, ask = [], Hub.ask

    def recording(hub, commands, *arguments):
        turns.append((commands, ask(hub, commands, *arguments)))
        return dict(turns[-1][1])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Hub, "ask", recording)
        chosen = bench("audit=false", f"control.processes={processes}")
        run_experiment(experiment("rounds=3", f"{devices=}"), chosen, folder, lambda _: None)
    starts = [i for i, (sent, _) in enumerate(turns) if m.Prepare in map(type, sent.values())]
    return turns[starts[-2] : starts[-1]]


def cost(one_round, nodes):
    """Wall and CPU milliseconds a round, the second over all processes."""

    def clocks():
        # Linux numbers each process's CPU clock in this way.
        others = sum(time.clock_gettime(~node.pid << 3 | 2) for node in nodes)
        return np.array([time.perf_counter(), time.process_time() + others])

    before = clocks()
    for _ in range(ROUNDS):
        one_round()
    return 1000 * (clocks() - before) / ROUNDS


def compared(turns, tmp_path):
    """The bytes of a round, and its median ``cost`` bare and through the hub."""
    names = sorted({name for commands, _ in turns for name in commands})
    ready_made = [
        [[name.encode(), b"".join(encode(command))] for name, command in commands.items()]
        for commands, _ in turns
    ]
    size = sum(len(message) for turn in ready_made for _, message in turn)
    control, nodes = manual(*names, lease_s=10), {"bare": [], "ours": []}
    with ExitStack() as stack:
        router = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.ROUTER))
        router.bind(f"tcp://{control.listen}:*")
        for name in names:
            answers = [encode(replies[name]) for _, replies in turns if name in replies]
            size += sum(len(frame) for frames in answers for frame in frames)
            (tmp_path / name).write_bytes(msgspec.msgpack.encode(answers))
            for way, address in (
                ("bare", router.last_endpoint.decode()),
                ("ours", endpoint(control)),
            ):
                command = [sys.executable, "-m", "tests.control.replay", way, name, address]
                nodes[way].append(stack.enter_context(running([*command, tmp_path / name])))
            router.recv_multipart()
        hub = stack.enter_context(open_hub(control, names))

        def bare():
            for turn in ready_made:
                for message in turn:
                    router.send_multipart(message)
                for _ in turn:
                    router.recv_multipart()

        def ours():
            for commands, _ in turns:
                hub.ask(commands)

        costs = [(cost(bare, nodes["bare"]), cost(ours, nodes["ours"])) for _ in range(REPEATS)]
    return size, *np.median(costs, axis=0)


@pytest.mark.parametrize(("devices", "processes"), [(10, 1), (100, 1), (100, 4)])
def test_a_round_costs_at_most_3_times_bare_pyzmq(devices, processes, tmp_path):
    turns = recorded_round(tmp_path / "run", devices, processes)
    size, least, own = compared(turns, tmp_path)
    wall, cpu = own / least
    print(
        f"\n{devices} devices on {processes} nodes, {len(turns)} turns, {size / 1000:.0f} kB: "
        f"{own[0]:.2f} ms against {least[0]:.2f}, {wall:.1f} times; CPU {cpu:.1f} times"
    )
    assert max(wall, cpu) <= 3
