"""The protocol beneath the commands: joining, leases and leaving.

A *session* is one node's service in one run, under a random token that the node picks. It outlasts
TCP connections. Each message starts with the token and a sequence number: a command's, which its
reply repeats, or 0 for the messages of this module.

The heartbeats are ZeroMQ's own. They come from a native thread, so they go on through any
computation, also one that holds Python's lock, and stop when the process or the network does. A
connection that misses them is dropped, and that starts the clock on both sides: see ``Terms``.
"""

import struct
import time
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal, NamedTuple

import zmq
from msgspec import Meta

from testbed.core.config.control import DEFAULT_LEASE_S, MAX_LEASE_S, MIN_LEASE_S
from testbed.core.errors import InputError
from testbed.net.wire import Malformed, Message

TICK_S = 0.05
"""How often each side looks at its clocks."""
TOKEN_BYTES = 16
MAX_FRAME_BYTES = 2**23
MAX_TEXT = 4000
MAX_LOGS = 64
MAX_LOG_CHARACTERS = 1_500_000
"""Of all a node's logs together. At four bytes each, they still fit in a frame."""
STOPPED = "the run was stopped with `testbed stop`"

_ENVELOPE = struct.Struct(f">{TOKEN_BYTES}sQ")
# Plain integers, since arithmetic on pyzmq's enums costs more than sending does.
_MORE, _NOW = int(zmq.SNDMORE | zmq.DONTWAIT), int(zmq.DONTWAIT)

now_s = partial(time.clock_gettime, time.CLOCK_BOOTTIME)
"""Unlike ``time.monotonic``, it runs on while a laptop sleeps."""

Socket = zmq.Socket[bytes]
Word = Annotated[str, Meta(max_length=100)]
Text = Annotated[str, Meta(max_length=MAX_TEXT)]


class Terms(Message, frozen=True):
    """What the controller asks of a connection. The node dials again with these."""

    lease_s: Annotated[float, Meta(ge=MIN_LEASE_S, le=MAX_LEASE_S)] = DEFAULT_LEASE_S
    max_message_mb: Annotated[int, Meta(ge=1)] = 1024

    @property
    def heartbeat_s(self) -> float:
        return 0.05 * self.lease_s

    @property
    def patience_s(self) -> float:
        """For a heartbeat's answer. So a cut is noticed after 0.2 to 0.25 of a lease."""
        return 0.2 * self.lease_s

    @property
    def grace_s(self) -> float:
        """From a dropped connection until the node gives up: at most 0.9 leases after the cut.

        The controller waits a whole lease from its own drop, so it always gives up later.
        """
        return 0.65 * self.lease_s

    @property
    def trust_s(self) -> float:
        """A node starts a command only this soon after asking for a renewal that was granted."""
        return 0.25 * self.lease_s

    def apply(self, socket: Socket) -> None:
        socket.setsockopt(zmq.HEARTBEAT_IVL, round(1000 * self.heartbeat_s))
        socket.setsockopt(zmq.HEARTBEAT_TIMEOUT, round(1000 * self.patience_s))
        socket.setsockopt(zmq.HANDSHAKE_IVL, round(1000 * self.patience_s))
        # TCP's own retries back off, and would outlast a partition by as long again.
        socket.setsockopt(zmq.CONNECT_TIMEOUT, round(1000 * self.heartbeat_s))
        socket.setsockopt(zmq.MAXMSGSIZE, MAX_FRAME_BYTES)
        # A full queue would stop the heartbeats too.
        socket.setsockopt(zmq.RCVHWM, 0)
        socket.setsockopt(zmq.RCVTIMEO, round(1000 * TICK_S))
        socket.setsockopt(zmq.LINGER, 0)

    def fits(self, frames: Sequence[bytes]) -> bool:
        size = sum(map(len, frames))
        return size <= self.max_message_mb * 10**6 and len(frames[0]) < MAX_FRAME_BYTES - 1024

    def require_fit(self, message: object, frames: Sequence[bytes]) -> None:
        if not self.fits(frames):
            raise InputError(
                f"a {type(message).__name__} message of {sum(map(len, frames)) / 1e6:.1f} MB is "
                "too large; raise control.max_message_mb, or use a smaller model or fewer devices"
            )


class Hello(Message, frozen=True):
    """Every release must read this and ``Refused``, to tell the user of a mismatch."""

    name: Word
    version: Word
    terms: Terms | None = None
    ticket: Word = ""
    """Shows that the controller itself started this process."""


class Refused(Message, frozen=True):
    reason: Text
    retry_s: float = 0.0
    """The reason may pass within this time."""


class Welcome(Message, frozen=True):
    pass


class Renew(Message, frozen=True):
    asked_at_s: float
    """On the node's clock. The controller grants it by sending the message back."""


class Ping(Message, frozen=True):
    """Sending it fails once ZeroMQ has dropped the connection, which is all that it is for."""


class Dismissed(Message, frozen=True):
    reason: Text
    finished: bool = False
    """The run has ended as it should."""


class Left(Message, frozen=True):
    """The session is over. The controller answers with ``Released``."""

    reason: Text
    bad_input: bool = False
    silenced: bool = True
    logs: Annotated[dict[Word, str], Meta(max_length=MAX_LOGS)] = {}  # noqa: RUF012
    """What the vendors' libraries have written, by radio."""


class Released(Message, frozen=True):
    pass


class Rehearse(Message, frozen=True):
    kind: Literal["kill", "freeze"]
    duration_s: Annotated[float, Meta(gt=0, le=86400)]


class Stop(Message, frozen=True):
    pass


class Stopped(Message, frozen=True):
    silenced: list[Word]
    unconfirmed: list[Word]


ToController = Hello | Renew | Left | Stop
ToNode = Terms | Refused | Welcome | Renew | Ping | Dismissed | Released | Rehearse | Stopped


class Packet(NamedTuple):
    token: bytes
    sequence: int
    frames: Sequence[bytes]
    """As ``Codec`` makes them."""


def send(socket: Socket, packet: Packet, route: bytes | None = None) -> None:
    """Never blocks: a peer that has stopped reading loses the message, and soon its connection."""
    token, sequence, (header, *body) = packet
    last = _ENVELOPE.pack(token, sequence) + header
    try:
        if route is not None:
            socket.send(route, _MORE)
        for frame in body:
            socket.send(last, _MORE)
            last = frame
        socket.send(last, _NOW)
    except zmq.Again:
        return


def read_rest(socket: Socket, last: zmq.Frame) -> list[bytes]:
    """The frames that follow one that has been received."""
    frames = []
    while last.more:
        last = socket.recv(copy=False)
        frames.append(last.bytes)
    return frames


def unwrap(frames: Sequence[bytes]) -> Packet:
    if not frames or len(frames[0]) <= _ENVELOPE.size:
        raise Malformed("malformed message: it is too short")
    token, sequence = _ENVELOPE.unpack_from(frames[0])
    return Packet(token, sequence, [frames[0][_ENVELOPE.size :], *frames[1:]])
