"""The world as a process, so that radios in any node share one medium."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import zmq

from sim_backend.world import World
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import BenchError
from testbed.core.processes import child, end_with_parent
from testbed.core.radio import Capabilities, Capture, Flags, Pose, RadioSettings, Shot, Ticks
from testbed.core.units import Array
from testbed.core.wire import Codec, Message

_TIMEOUT_MS = 60_000
_POLL_MS = 200


class Describe(Message, frozen=True):
    radio: int


class Elapse(Message, frozen=True):
    seconds: float


class Place(Message, frozen=True):
    pose: Pose


class State(Message, frozen=True):
    """Asks for the world's state, after going back to one if it is given."""

    restore: dict[str, Any] | None = None


class Configure(Message, frozen=True):
    radio: int
    settings: RadioSettings


class Now(Message, frozen=True):
    radio: int


class Transmit(Message, frozen=True):
    radio: int
    shot: Shot
    tick: int
    samples: Array


class WaitTransmitted(Message, frozen=True):
    radio: int


class Receive(Message, frozen=True):
    radio: int
    tick: int
    count: int


class WaitReceived(Message, frozen=True):
    radio: int


class MakeSafe(Message, frozen=True):
    radio: int


Request = (
    Describe
    | Elapse
    | Place
    | State
    | Configure
    | Now
    | Transmit
    | WaitTransmitted
    | Receive
    | WaitReceived
    | MakeSafe
)


class Answer(Message, frozen=True, omit_defaults=True):
    error: str | None = None
    capabilities: Capabilities | None = None
    settings: RadioSettings | None = None
    ticks: Ticks | None = None
    flags: Flags | None = None
    capture: Capture | None = None
    state: dict[str, Any] | None = None


def _answer(world: World, request: Request) -> Answer:
    match request:
        case Describe(radio):
            return Answer(capabilities=world.capabilities(radio))
        case Configure(radio, settings):
            return Answer(settings=world.configure(radio, settings))
        case Now(radio):
            return Answer(ticks=world.now(radio))
        case WaitTransmitted(radio):
            return Answer(flags=world.wait_transmitted(radio))
        case WaitReceived(radio):
            return Answer(capture=world.wait_received(radio))
        case State(restore):
            if restore:
                world.restore(restore)
            return Answer(state=world.state())
        case Place(pose):
            world.place(pose)
        case Transmit(radio, shot, tick, samples):
            world.transmit(radio, shot, tick, samples)
        case Receive(radio, tick, count):
            world.receive(radio, tick, count)
        case MakeSafe(radio):
            world.make_safe(radio)
        case Elapse(seconds):
            world.elapse(seconds)
    return Answer()


class Client:
    def __init__(self, address: str) -> None:
        self._address = address
        self._lock = threading.RLock()
        self._codec = Codec(Answer)
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.REQ)
        self._socket.setsockopt(zmq.LINGER, 0)
        # An interrupted call must not block the next one, which makes the radio safe.
        self._socket.setsockopt(zmq.REQ_RELAXED, 1)
        self._socket.setsockopt(zmq.REQ_CORRELATE, 1)
        self._lost: zmq.Socket[bytes] = self._socket.get_monitor_socket(zmq.EVENT_CONNECT_RETRIED)
        self._socket.connect(address)

    @property
    def closed(self) -> bool:
        return self._socket.closed

    def call(self, request: Request) -> Any:
        """Send a request and return its ``Answer``."""
        with self._lock:  # A node's watchdog may make a radio safe from its own thread.
            return self._exchange(request)

    def _exchange(self, request: Request) -> Any:
        if self.closed:
            raise BenchError("the simulated radio is closed")
        self._socket.send_multipart(self._codec.encode(request))
        for _ in range(_TIMEOUT_MS // _POLL_MS):
            if self._socket.poll(_POLL_MS):
                answer = self._codec.decode(self._socket.recv_multipart())
                if answer.error:
                    raise BenchError(answer.error)
                return answer
            if self._lost.poll(0):
                break
        self.close()
        raise BenchError(f"the simulated medium at {self._address} does not answer")

    def close(self) -> None:
        if not self.closed:
            self._socket.disable_monitor()
            self._lost.close()
            self._socket.close()


@contextmanager
def running_world(experiment: Experiment, bench: Bench) -> Iterator[str]:
    """Start the world's process, and give its address."""
    with child("sim_backend.service", piped=True) as process:
        assert process.stdin and process.stdout
        for settings in (experiment, bench):
            print(settings.model_dump_json(), file=process.stdin, flush=True)
        address = process.stdout.readline().strip()
        if not address:
            raise BenchError("the simulated medium did not start")
        yield address


def _serve() -> None:
    experiment = Experiment.model_validate_json(sys.stdin.readline())
    world = World(experiment, Bench.model_validate_json(sys.stdin.readline()))
    end_with_parent()
    codec = Codec(Request)
    # A socket file is this user's alone, and reaches nodes in other network namespaces. Its path
    # must be short, which a user's own temporary folder need not be.
    with (
        TemporaryDirectory(prefix="testbed-", dir="/tmp") as folder,
        zmq.Context() as context,
        context.socket(zmq.REP) as socket,
    ):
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
    _serve()
