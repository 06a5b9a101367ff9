"""What a simulated radio may ask of the world, and its connection to it."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import zmq

from testbed.core.errors import BenchError
from testbed.core.radio import Capabilities, Capture, Flags, RadioSettings, Shot, Ticks
from testbed.core.units import Array
from testbed.net.wire import Codec, Message

SERVER = 0
_POLL_MS = 200


class Describe(Message, frozen=True):
    radio: int


class Elapse(Message, frozen=True):
    seconds: float


class Place(Message, frozen=True):
    positions_m: Array


class Age(Message, frozen=True):
    rounds: float
    moved_s: float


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
    | Age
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


class _Connection:
    """A connection takes four descriptors, so all of a process's radios share one."""

    def __init__(self, address: str) -> None:
        self.users: set[object] = set()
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

    def call(self, request: Request, timeout_s: float) -> Any:
        with self._lock:  # A node's watchdog may make a radio safe from its own thread.
            if not self._socket.closed and (frames := self._exchange(request, timeout_s)):
                return self._codec.decode(frames)
            self.close()
        raise BenchError(
            f"the simulated medium at {self._address} does not answer; "
            "if it is only slow, raise control.timeout_s"
        )

    def close(self) -> None:
        if not self._socket.closed:
            self._socket.disable_monitor()
            self._lost.close()
            self._socket.close()

    def _exchange(self, request: Request, timeout_s: float) -> list[bytes] | None:
        self._socket.send_multipart(self._codec.encode(request))
        for _ in range(math.ceil(1000 * timeout_s / _POLL_MS)):
            if self._socket.poll(_POLL_MS):
                return self._socket.recv_multipart()
            if self._lost.poll(0):
                break
        return None


class _Calls:
    """To a world in this process."""

    def __init__(self, answer: Callable[[Request], Answer]) -> None:
        self.users: set[object] = {self}
        self._answer = answer

    def call(self, request: Request, timeout_s: float) -> Any:
        return self._answer(request)

    def close(self) -> None:
        self.users.clear()


_connections: dict[str, _Connection | _Calls] = {}
_connections_lock = threading.Lock()


@contextmanager
def answered_by(answer: Callable[[Request], Answer]) -> Iterator[str]:
    """An address at which this process's clients reach that function."""
    calls = _Calls(answer)
    _connections[address := f"inproc://world-{id(calls):x}"] = calls
    try:
        yield address
    finally:
        _connections.pop(address).close()


class Client:
    def __init__(self, address: str, timeout_s: float) -> None:
        self._address = address
        self._timeout_s = timeout_s
        with _connections_lock:
            self._connection = _connections[address] = _connections.get(address) or _Connection(
                address
            )
            self._connection.users.add(self)

    def call(self, request: Request) -> Any:
        """Send a request and return its ``Answer``."""
        if self not in self._connection.users:
            raise BenchError("the simulated radio is closed")
        answer = self._connection.call(request, self._timeout_s)
        if answer.error:
            raise BenchError(answer.error)
        return answer

    def close(self) -> None:
        with _connections_lock:
            if self._connection.users == {self}:
                _connections.pop(self._address).close()
            self._connection.users.discard(self)
