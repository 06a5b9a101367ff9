"""The controller's listening sockets. With keys, it knows whose key each message came under."""

import errno
import hashlib
import logging
import os
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import zmq
from zmq.utils import z85

from testbed.control import keys, session
from testbed.control.session import Packet, Socket, Terms
from testbed.core.config.bench import Bench
from testbed.core.config.control import CONTROLLER, Control
from testbed.core.errors import BenchError
from testbed.core.wire import Malformed

_MAX_REASONS = 50
_LINGER_MS = 200

_log = logging.getLogger(__name__)


class Caller(NamedTuple):
    socket: Socket
    route: bytes
    """Names one connection, and is never used for another."""
    owner: str | None
    """Of its key; ``None`` without keys."""

    def send(self, packet: Packet) -> bool:
        """Whether the connection is still up."""
        try:
            session.send(self.socket, packet, self.route)
        except zmq.ZMQError as error:
            if error.errno != errno.EHOSTUNREACH:
                raise
            return False
        return True


def bench_key(bench: Bench) -> str:
    """What ``testbed stop --bench`` knows a run by."""
    return bench.name


def side_door_prefix(bench: str | None) -> str:
    """How the names of the side doors of this bench's runs start, or of any bench's."""
    digest = "" if bench is None else hashlib.sha256(os.fsencode(bench)).hexdigest()[:16]
    return f"@ota-testbed/run/{digest}"


class Door:
    """The TCP port for nodes, and a side door by which this user's ``testbed stop`` finds the run.

    The side door is an abstract Unix socket, which leaves nothing behind however the run ends.
    """

    def __init__(self, stack: ExitStack, control: Control, bench: str) -> None:
        self.terms = Terms(control.lease_s, control.max_message_mb)
        self.refusals: Counter[str] = Counter()
        self._owners: dict[str, str] = {}
        self._secret: str | None = None
        context = stack.enter_context(zmq.Context())
        # A CURVE server with nobody at this address would accept any key.
        self._authenticator = stack.enter_context(context.socket(zmq.REP))
        self._authenticator.setsockopt(zmq.LINGER, 0)
        self._authenticator.bind("inproc://zeromq.zap.01")
        self._main, self._side = (stack.enter_context(context.socket(zmq.ROUTER)) for _ in "12")
        for socket in (self._main, self._side):
            self.terms.apply(socket)
            socket.setsockopt(zmq.ROUTER_MANDATORY, 1)
            socket.setsockopt(zmq.LINGER, _LINGER_MS)
        if control.keys:
            folder = Path(control.keys).expanduser()
            self._secret = keys.read_secret(folder, CONTROLLER)
            self._owners = keys.allow_list(folder, control.manual_nodes)
            self._main.setsockopt(zmq.CURVE_SERVER, 1)
            self._main.setsockopt_string(zmq.CURVE_SECRETKEY, self._secret)
            self._main.setsockopt(zmq.ZAP_DOMAIN, b"testbed")
        self.port = self._bind(control)
        for user in {0, os.geteuid()}:
            self._side.setsockopt(zmq.IPC_FILTER_UID, user)
        self._side.bind(f"ipc://{side_door_prefix(bench)}/{control.listen}:{self.port}")

    def enrol(self, name: str) -> keys.ClientKeys | None:
        """Keys for a node that the controller starts. They are never stored."""
        if self._secret is None:
            return None
        secret = keys.new_secret()
        self._owners[keys.public_of(secret)] = name
        return keys.ClientKeys(keys.public_of(self._secret), secret)

    def receive(self, wait: bool, side: bool = False) -> tuple[Caller, Packet] | None:
        """The next message, if one comes within a tick or is there already, and is in order."""
        socket = self._side if side else self._main
        try:
            route = socket.recv(0 if wait else zmq.DONTWAIT, copy=False)
        except zmq.Again:
            return None
        frames = session.read_rest(socket, route)
        keyed = self._secret and not side
        owner = _owner_of(route) if keyed else None
        if keyed and not owner:
            self.note_refusal("a key that was not checked")
            return None
        try:
            return Caller(socket, route.bytes, owner), session.unwrap(frames)
        except Malformed:
            self.note_refusal("a malformed message")
            return None

    @property
    def has_mail(self) -> bool:
        return bool(self._main.poll(0))

    def authenticate(self) -> None:
        """Answer ZeroMQ's questions about the keys of new connections (RFC 27)."""
        while self._secret and self._authenticator.poll(0):
            version, request, _, address, _, _, key = self._authenticator.recv_multipart()
            owner = self._owners.get(z85.encode(key).decode(), "")
            if not owner:
                self.note_refusal(f"an unknown key from {address.decode()}")
            status = b"200" if owner else b"400"
            answer = [version, request, status, b"", os.fsencode(owner), b""]
            self._authenticator.send_multipart(answer)

    def note_refusal(self, what: str) -> None:
        """Each kind is counted, and logged once."""
        if what not in self.refusals and len(self.refusals) >= _MAX_REASONS:
            what = "more messages"
        if what not in self.refusals:
            _log.warning("The controller refused %s.", what)
        self.refusals[what] += 1

    def _bind(self, control: Control) -> int:
        try:
            self._main.bind(f"tcp://{control.listen}:{control.port or '*'}")
        except zmq.ZMQError as error:
            remedy = "check control.listen and control.port"
            if error.errno == errno.EADDRINUSE:
                remedy = (
                    "if another run holds this bench, wait for it or use `testbed stop`, "
                    "and otherwise change control.port"
                )
            raise BenchError(
                f"cannot listen on {control.listen}, port {control.port}: "
                f"{os.strerror(error.errno or 0)}; {remedy}"
            ) from error
        return int(self._main.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])


def _owner_of(frame: zmq.Frame) -> str | None:
    """As the authenticator named it."""
    with suppress(zmq.ZMQError):
        return str(frame.get("User-Id"))
    return None
