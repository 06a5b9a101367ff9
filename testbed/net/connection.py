"""A connection to the controller, dialled again whenever it drops."""

import os
import re
import secrets
import socket
from dataclasses import dataclass

import zmq
from zmq.utils.monitor import parse_monitor_message

from testbed.core.errors import BenchError, InputError
from testbed.net import neighbours
from testbed.net import session as s
from testbed.net.keys import ClientKeys
from testbed.net.wire import Codec, Malformed

_EVENTS = (
    zmq.EVENT_CONNECTED
    | zmq.EVENT_DISCONNECTED
    | zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)
_MAX_HANG_UPS = 10
_NEVER_MS = 2**30
_LOOPBACK = r"127(\.(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])){3}|localhost"


class TurnedAway(BenchError):
    """The controller is there, and will not have this caller."""


@dataclass(frozen=True)
class Address:
    endpoint: str
    keys: ClientKeys | None = None

    @classmethod
    def checked(cls, text: str, keys: ClientKeys | None) -> "Address":
        """From ``--controller``."""
        found = re.fullmatch(r"(?:tcp://)?([a-z0-9][a-z0-9.-]*):([0-9]{1,5})", text.strip().lower())
        if not found or not 0 < int(found[2]) < 2**16:
            raise InputError(
                f"--controller {text}: write it as tcp://HOST:PORT, or tcp://127.0.0.1:PORT "
                "on the controller's computer"
            )
        if keys is None and not re.fullmatch(_LOOPBACK, found[1]):
            raise InputError(
                f"--controller {text}: any address but a loopback one needs keys; "
                "give --keys the folder that `testbed keys` wrote"
            )
        return cls(f"tcp://{found[1]}:{int(found[2])}", keys)


class Connection:
    """Carries the messages of one token. For use by one thread at a time.

    Any user may listen at a loopback port. So without keys nothing is sent until the kernel has
    said that the other end is this user's own, unless the caller ``trusts`` whoever answers.
    """

    def __init__(self, address: Address, terms: s.Terms, trusts: bool = False) -> None:
        self.terms = terms
        self.up = False
        self.objection: str | None = None
        """Why connecting fails, if the fault is not the network's."""
        self._address = address
        self._wary = not (trusts or address.keys) and address.endpoint.startswith("tcp:")
        self._token = secrets.token_bytes(s.TOKEN_BYTES)
        self._signals = Codec(s.ToNode)
        self._context = zmq.Context()
        self._hang_ups = 0
        self._dial()

    def send(self, sequence: int, frames: list[bytes]) -> None:
        if self.up:
            s.send(self._socket, s.Packet(self._token, sequence, frames))

    def tell(self, message: s.ToController) -> None:
        self.send(0, self._signals.encode(message))

    def receive(self, wait: bool) -> s.Packet | s.ToNode | None:
        """A command's packet or a session's message, if one comes within a tick or is there."""
        while True:
            try:
                first = self._socket.recv(0 if wait else zmq.DONTWAIT, copy=False)
            except zmq.Again:
                return None
            wait = False
            try:
                packet = s.unwrap([first.bytes, *s.read_rest(self._socket, first)])
                if packet.token == self._token:
                    return packet if packet.sequence else self._signals.decode(packet.frames[:1])
            except Malformed:
                continue

    def dropped(self) -> bool:
        """Whether the connection has just dropped. What it had not delivered is discarded."""
        while self._monitor.poll(0):
            told = parse_monitor_message(self._monitor.recv_multipart())
            event = told["event"]
            if event == zmq.EVENT_CONNECT_RETRIED:
                self.redial(self.terms)
                return False
            if event == zmq.EVENT_CONNECTED:
                self._connected_at_s, self._descriptor = s.now_s(), int(told["value"])
            elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED and self._is_ours():
                self.up, self._hang_ups, self.objection = True, 0, None
            elif event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                self.objection = "it does not know this key; copy the .key file to its control.keys"
            else:
                if self._wary and not self.up:
                    self._name_stranger()
                self._count_hang_up()
                self.redial(self.terms)
                return True
        return False

    def redial(self, terms: s.Terms) -> None:
        self.terms = terms
        self._hang_up()
        self._dial()

    def close(self) -> None:
        self._hang_up()
        self._context.term()

    def _is_ours(self) -> bool:
        return not self._wary or neighbours.answerer(self._descriptor) == os.geteuid()

    def _name_stranger(self) -> None:
        host, _, port = self._address.endpoint.removeprefix("tcp://").rpartition(":")
        user = neighbours.listener((socket.gethostbyname(host), int(port)))
        if user not in (None, os.geteuid()):
            self.objection = (
                f"it runs as another user (uid {user}); check the port, "
                "or use keys at both ends, which `testbed keys` makes"
            )

    def _count_hang_up(self) -> None:
        """A controller that cannot read our greeting just hangs up; a busy one lets it time out."""
        prompt = not self.up and s.now_s() - self._connected_at_s < self.terms.patience_s / 2
        self._hang_ups = self._hang_ups + 1 if prompt else 0
        if self._hang_ups >= _MAX_HANG_UPS and not self.objection:
            self.objection = (
                "it hangs up at once; check the address, that both or neither use keys, "
                "and that controller.key is the same on both"
            )

    def _dial(self) -> None:
        self.up, self._connected_at_s, self._descriptor = False, 0.0, -1
        self._socket: s.Socket = self._context.socket(zmq.DEALER)
        self.terms.apply(self._socket)
        if self._address.keys:
            self._address.keys.apply(self._socket)
        events = _EVENTS
        if self._wary:
            # ZeroMQ must not dial again by itself, since someone else might answer.
            self._socket.setsockopt(zmq.RECONNECT_IVL, _NEVER_MS)
            events |= zmq.EVENT_CONNECT_RETRIED
        place = f"inproc://{secrets.token_hex(8)}"
        self._monitor: s.Socket = self._socket.get_monitor_socket(events, place)
        self._socket.connect(self._address.endpoint)

    def _hang_up(self) -> None:
        if not self._socket.closed:
            self._socket.disable_monitor()
            self._monitor.close(0)
            self._socket.close()
