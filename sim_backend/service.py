"""The world behind an address, so that radios in any node share one medium."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from tempfile import TemporaryDirectory

import zmq

from sim_backend import client
from sim_backend.client import Answer, Request, answered_by
from sim_backend.world import World
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import BenchError
from testbed.net.wire import Codec
from testbed.processes.children import child, end_with_parent
from testbed.processes.watching import Watch

_POLL_MS = 200


def _answer(world: World, request: Request) -> Answer:
    match request:
        case client.Describe(radio):
            return Answer(capabilities=world.capabilities(radio))
        case client.Configure(radio, settings):
            return Answer(settings=world.configure(radio, settings))
        case client.Now(radio):
            return Answer(ticks=world.now(radio))
        case client.WaitTransmitted(radio):
            return Answer(flags=world.wait_transmitted(radio))
        case client.WaitReceived(radio):
            return Answer(capture=world.wait_received(radio))
        case client.State(restore):
            if restore:
                world.restore(restore)
            return Answer(state=world.state())
        case client.Place(positions_m):
            world.channels.place(positions_m)
        case client.Age(rounds, moved_s):
            world.channels.age(rounds)
            world.elapse(moved_s)
        case client.Transmit(radio, shot, tick, samples):
            world.transmit(radio, shot, tick, samples)
        case client.Receive(radio, tick, count):
            world.receive(radio, tick, count)
        case client.MakeSafe(radio):
            world.make_safe(radio)
        case client.Elapse(seconds):
            world.elapse(seconds)
    return Answer()


def world_in_process(world: World) -> AbstractContextManager[str]:
    """Its address, for radios in this process."""
    return answered_by(partial(_answer, world))


@contextmanager
def running_world(
    experiment: Experiment, bench: Bench, watch: Watch | None = None
) -> Iterator[str]:
    """Start the world's process, and give its address."""
    # A socket file is this user's alone, and reaches nodes in other network namespaces. Its path
    # must be short, which a user's own temporary folder need not be.
    with (
        TemporaryDirectory(prefix="testbed-", dir="/tmp") as folder,
        child("sim_backend.service", folder, piped=True) as process,
        (watch or Watch(bench.control.lease_s)).over(process, "the simulated medium's process"),
    ):
        assert process.stdin and process.stdout
        for settings in (experiment, bench):
            print(settings.model_dump_json(), file=process.stdin, flush=True)
        address = process.stdout.readline().strip()
        if not address:
            process.wait()
            raise BenchError("the simulated medium did not start")
        yield address


def _serve(folder: str) -> None:
    experiment = Experiment.model_validate_json(sys.stdin.readline())
    bench = Bench.model_validate_json(sys.stdin.readline())
    end_with_parent()
    world = World(experiment, bench)
    codec = Codec(Request)
    with zmq.Context() as context, context.socket(zmq.REP) as socket:
        socket.setsockopt(zmq.LINGER, 0)
        socket.bind(f"ipc://{folder}/world")
        print(f"ipc://{folder}/world", flush=True)
        while True:
            if not socket.poll(_POLL_MS):
                continue
            try:
                answer = _answer(world, codec.decode(socket.recv_multipart()))
            except BenchError as error:
                answer = Answer(error=str(error))
            socket.send_multipart(codec.encode(answer))


if __name__ == "__main__":
    try:
        _serve(sys.argv[1])
    finally:  # Either process may be killed, so each removes the folder.
        shutil.rmtree(sys.argv[1], ignore_errors=True)
