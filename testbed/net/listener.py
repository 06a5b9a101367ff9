"""The controller's listening sockets, which know whom each message came from."""

import errno
import logging
import os
import secrets
from collections import Counter
from contextlib import ExitStack
from typing import NamedTuple

import zmq

from testbed.core.config.control import Control
from testbed.core.errors import BenchError, one_line
from testbed.net import session
from testbed.net.authenticator import Authenticator, Identity, KeyAuthenticator, UserAuthenticator
from testbed.net.marks import stop_socket_prefixes
from testbed.net.neighbours import ROOT
from testbed.net.session import Packet, Socket, Terms
from testbed.net.wire import Malformed

_MAX_REASONS = 50
_MAX_ANSWERS = 100
_LINGER_MS = 200

_log = logging.getLogger(__name__)


class Peer(NamedTuple):
    socket: Socket
    route: bytes
    """Names one connection, and is never used for another."""
    identity: Identity

    def send(self, packet: Packet) -> bool:
        """Whether the connection is still up."""
        try:
            session.send(self.socket, packet, self.route)
        except zmq.ZMQError as error:
            if error.errno != errno.EHOSTUNREACH:
                raise
            return False
        return True


class Listener:
    """The TCP port for nodes, and a stop socket by which this user's ``testbed stop`` finds us.

    That is an abstract Unix socket, which leaves nothing behind however the run ends.
    """

    def __init__(self, stack: ExitStack, control: Control, bench: str) -> None:
        self.terms = Terms(control.lease_s, control.max_message_mb)
        self.refusals: Counter[str] = Counter()
        context = stack.enter_context(zmq.Context())
        # A CURVE server with nobody at this address would accept any key.
        self._zap = stack.enter_context(context.socket(zmq.REP))
        self._zap.setsockopt(zmq.LINGER, 0)
        self._zap.bind("inproc://zeromq.zap.01")
        self._main, self._stop = (stack.enter_context(context.socket(zmq.ROUTER)) for _ in "12")
        for socket in (self._main, self._stop):
            self.terms.apply(socket)
            socket.setsockopt(zmq.ROUTER_MANDATORY, 1)
            socket.setsockopt(zmq.LINGER, _LINGER_MS)
        self.authenticator: Authenticator = UserAuthenticator(self.note_refusal)
        if control.keys:
            self.authenticator = authenticator = KeyAuthenticator(control, self.note_refusal)
            self._main.setsockopt(zmq.CURVE_SERVER, 1)
            self._main.setsockopt_string(zmq.CURVE_SECRETKEY, authenticator.secret)
        self._main.setsockopt(zmq.ZAP_DOMAIN, b"testbed")
        self.port = self._bind(control)
        for user in {ROOT, os.geteuid()}:
            self._stop.setsockopt(zmq.IPC_FILTER_UID, user)
        for prefix in stop_socket_prefixes(bench):
            # Anyone may take an abstract name, so it must not be known beforehand.
            self._stop.bind(f"ipc://{prefix}-{secrets.token_hex(8)}/{control.listen}:{self.port}")

    def receive(self, wait: bool, stop_socket: bool = False) -> tuple[Peer, Packet] | None:
        """The next message, if one comes within a tick or is there already, and is in order."""
        socket = self._stop if stop_socket else self._main
        try:
            route = socket.recv(0 if wait else zmq.DONTWAIT, copy=False)
        except zmq.Again:
            return None
        frames = session.read_rest(socket, route)
        identity = Identity(known=True) if stop_socket else self.authenticator.identify(route)
        if identity is None:
            return None
        try:
            return Peer(socket, route.bytes, identity), session.unwrap(frames)
        except Malformed:
            self.note_refusal("a malformed message")
            return None

    @property
    def has_mail(self) -> bool:
        return bool(self._main.poll(0))

    def authenticate(self) -> None:
        """Answer ZeroMQ's questions about new connections (RFC 27)."""
        for _turn in range(_MAX_ANSWERS):
            if not self._zap.poll(0):
                return
            version, request, _, address, _, _, *shown = self._zap.recv_multipart()
            user_id = self.authenticator.user_id(self.port, address.decode(), shown)
            status = b"400" if user_id is None else b"200"
            answer = [version, request, status, b"", (user_id or "").encode(), b""]
            self._zap.send_multipart(answer)

    def note_refusal(self, what: str) -> None:
        """Each kind is counted, and logged once."""
        if what not in self.refusals and len(self.refusals) >= _MAX_REASONS:
            what = "more messages"
        if what not in self.refusals:
            _log.warning("The controller refused %s.", one_line(what))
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
