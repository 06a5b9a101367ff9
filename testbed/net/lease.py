"""A node's side of one session: it hands out each command once, and only under a live lease."""

import threading

from testbed import __version__
from testbed.core.errors import printable
from testbed.net import session as s
from testbed.net.connection import Connection, TurnedAway
from testbed.net.messages import Command, Reply
from testbed.net.rehearsal import suffer
from testbed.net.wire import Codec, Malformed

_HELLO_S = 0.5


class Lease:
    """The main thread reads the socket while it waits for a command; ``tend`` is for another."""

    def __init__(self, connection: Connection) -> None:
        self.ended: s.Dismissed | None = None
        self._connection = connection
        self._lock = threading.Lock()
        self._codec = Codec(Command)
        self._pending: s.Packet | None = None
        self._sequence = 0
        self._answer: tuple[int, list[bytes]] | None = None
        self._trusted_until_s = self._renew_at_s = self._tend_at_s = 0.0
        self._dropped_at_s: float | None = None
        self._released = False

    @property
    def terms(self) -> s.Terms:
        return self._connection.terms

    def join(self, name: str, ticket: str = "") -> None:
        """Wait for a controller, for as long as it takes."""
        connection, hello_at_s, refused_at_s = self._connection, 0.0, None
        while True:
            match connection.receive(wait=True):
                case s.Welcome():
                    return
                case s.Dismissed() as dismissal:
                    self._take(dismissal)
                    return
                case s.Terms() as terms:
                    connection.redial(terms)
                case s.Refused(reason, retry_s):
                    refused_at_s = refused_at_s or s.now_s()
                    if not s.now_s() < refused_at_s + retry_s:
                        raise TurnedAway(f"the controller refused this node: {printable(reason)}")
            connection.dropped()
            if connection.objection:
                raise TurnedAway(f"the controller refused this node: {connection.objection}")
            if not connection.up:
                hello_at_s = 0.0
            elif s.now_s() >= hello_at_s:
                hello_at_s = s.now_s() + _HELLO_S
                connection.tell(s.Hello(name, __version__, connection.terms, ticket))

    def next_command(self) -> Command | None:
        """``None`` once the session has ended."""
        with self._lock:
            while not self.ended:
                now_s = s.now_s()
                if now_s >= self._tend_at_s:
                    self._tend()
                # A node that wakes from a freeze finds commands waiting, but its trust run out.
                elif self._pending and now_s < self._trusted_until_s:
                    packet, self._pending = self._pending, None
                    if not self.terms.fits(packet.frames):
                        raise Malformed("a command was larger than control.max_message_mb")
                    return self._codec.decode(packet.frames)
                else:
                    self._take(self._connection.receive(wait=True))
        return None

    def answer(self, reply: Reply) -> None:
        frames = self._codec.encode(reply)
        self.terms.require_fit(reply, frames)
        with self._lock:
            # A later command has come only if the controller no longer waits for this answer.
            if not self._pending:
                self._answer = self._sequence, frames
                self._connection.send(*self._answer)

    def tend(self) -> None:
        if s.now_s() >= self._tend_at_s and self._lock.acquire(blocking=False):
            try:
                self._tend()
            finally:
                self._lock.release()

    def leave(self, left: s.Left) -> None:
        """Tell the controller, if it can be reached."""
        with self._lock:
            self.ended = self.ended or s.Dismissed(left.reason)
            self._connection.tell(left)
            deadline_s = s.now_s() + self.terms.patience_s
            while self._connection.up and not self._released and s.now_s() < deadline_s:
                self._take(self._connection.receive(wait=True))
                self._connection.dropped()

    def _tend(self) -> None:
        connection = self._connection
        while message := connection.receive(wait=False):
            self._take(message)
        dropped, now_s = connection.dropped(), s.now_s()
        if dropped:
            self._dropped_at_s, self._renew_at_s = self._dropped_at_s or now_s, 0.0
        if self._dropped_at_s and now_s > self._dropped_at_s + self.terms.grace_s:
            self.ended = self.ended or s.Dismissed("the controller has gone")
        elif connection.up and now_s >= self._renew_at_s:
            self._renew_at_s = now_s + self.terms.trust_s / 3
            connection.tell(s.Renew(now_s))
        self._tend_at_s = now_s + s.TICK_S

    def _take(self, message: s.Packet | s.ToNode | None) -> None:
        if isinstance(message, s.Packet):
            if message.sequence > self._sequence:
                self._pending, self._sequence, self._answer = message, message.sequence, None
            elif self._answer and message.sequence == self._sequence:
                self._connection.send(*self._answer)
            return
        match message:
            case s.Renew(asked_at_s):
                self._trusted_until_s, self._dropped_at_s = asked_at_s + self.terms.trust_s, None
            case s.Dismissed(reason, finished):
                self.ended = self.ended or s.Dismissed(printable(reason), finished)
            case s.Released():
                self._released = True
            case s.Rehearse() if not self.ended:
                suffer(message)
