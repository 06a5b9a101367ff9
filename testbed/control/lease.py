"""A node's side of one session: it hands out each command once, and only under a live lease."""

import threading

from testbed import __version__
from testbed.control import session as s
from testbed.control.line import Line, TurnedAway
from testbed.control.messages import Command, Reply
from testbed.control.rehearsal import suffer
from testbed.core.errors import printable
from testbed.core.wire import Codec, Malformed

_HELLO_S = 0.5


class Lease:
    """The main thread serves the line while it waits for a command; ``tend`` is for another."""

    def __init__(self, line: Line) -> None:
        self.ended: s.Dismissed | None = None
        self._line = line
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
        return self._line.terms

    def join(self, name: str, ticket: str = "") -> None:
        """Wait for a controller, for as long as it takes."""
        line, hello_at_s, refused_at_s = self._line, 0.0, None
        while True:
            match line.receive(wait=True):
                case s.Welcome():
                    return
                case s.Dismissed() as dismissal:
                    self._take(dismissal)
                    return
                case s.Terms() as terms:
                    line.redial(terms)
                case s.Refused(reason, retry_s):
                    refused_at_s = refused_at_s or s.now_s()
                    if not s.now_s() < refused_at_s + retry_s:
                        raise TurnedAway(f"the controller refused this node: {printable(reason)}")
            line.dropped()
            if line.objection:
                raise TurnedAway(f"the controller refused this node: {line.objection}")
            if not line.up:
                hello_at_s = 0.0
            elif s.now_s() >= hello_at_s:
                hello_at_s = s.now_s() + _HELLO_S
                line.tell(s.Hello(name, __version__, line.terms, ticket))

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
                    self._take(self._line.receive(wait=True))
        return None

    def answer(self, reply: Reply) -> None:
        frames = self._codec.encode(reply)
        self.terms.require_fit(reply, frames)
        with self._lock:
            # A later command has come only if the controller no longer waits for this answer.
            if not self._pending:
                self._answer = self._sequence, frames
                self._line.send(*self._answer)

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
            self._line.tell(left)
            deadline_s = s.now_s() + self.terms.patience_s
            while self._line.up and not self._released and s.now_s() < deadline_s:
                self._take(self._line.receive(wait=True))
                self._line.dropped()

    def _tend(self) -> None:
        line = self._line
        while message := line.receive(wait=False):
            self._take(message)
        dropped, now_s = line.dropped(), s.now_s()
        if dropped:
            self._dropped_at_s, self._renew_at_s = self._dropped_at_s or now_s, 0.0
        if self._dropped_at_s and now_s > self._dropped_at_s + self.terms.grace_s:
            self.ended = self.ended or s.Dismissed("the controller has gone")
        elif line.up and now_s >= self._renew_at_s:
            self._renew_at_s = now_s + self.terms.trust_s / 3
            line.tell(s.Renew(now_s))
        self._tend_at_s = now_s + s.TICK_S

    def _take(self, message: s.Packet | s.ToNode | None) -> None:
        if isinstance(message, s.Packet):
            if message.sequence > self._sequence:
                self._pending, self._sequence, self._answer = message, message.sequence, None
            elif self._answer and message.sequence == self._sequence:
                self._line.send(*self._answer)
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
