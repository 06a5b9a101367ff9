"""Who is in session with the controller: joining, renewing, losing and fencing nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from testbed import __version__
from testbed.core.errors import one_line, printable
from testbed.net import session as s
from testbed.net.listener import Listener, Peer
from testbed.net.messages import Reply
from testbed.net.wire import Codec, Malformed

_MAX_DRAINED = 1000


@dataclass
class Member:
    name: str
    ticket: str = ""
    token: bytes | None = None
    """Of its session, while it has one."""
    ended_token: bytes | None = None
    peer: Peer | None = None
    dropped_at_s: float | None = None
    cause: str | None = None
    """Why it was lost. It stays lost, also in a new session, until the hub takes it back."""
    bad_input: bool = False
    quiet_at_s: float = 0.0
    """When a lost node has surely fallen silent."""
    confirmed: bool = False
    """It said itself that it has."""
    command: s.Packet | None = None
    """Sent, and not answered yet."""
    reply: Any = None
    logs: dict[str, str] = field(default_factory=dict)
    """What it has handed in on leaving, by radio."""


class Membership:
    """For use by one thread at a time."""

    def __init__(self, listener: Listener, names: Sequence[str]) -> None:
        self.members = {name: Member(name) for name in names}
        self.awaited: set[str] = set()
        """The members with a command."""
        self.troubled = False
        """Whether any session has ever ended."""
        self.closed: s.Dismissed | None = None
        self.stop_askers: dict[bytes, Peer] = {}
        self._listener = listener
        self._terms = listener.terms
        self._sessions: dict[bytes, Member] = {}
        self._replies = Codec(Reply)
        self._signals = Codec(s.ToController)
        self._ping_at_s = 0.0

    def command(self, member: Member, sequence: int, frames: Sequence[bytes]) -> None:
        assert member.token and member.peer
        member.command = s.Packet(member.token, sequence, frames)
        self.awaited.add(member.name)
        member.peer.send(member.command)

    def tell(self, peer: Peer | None, token: bytes | None, message: s.ToNode) -> bool:
        """Whether the connection is still up."""
        frames = self._signals.encode(message)
        return bool(peer and token and peer.send(s.Packet(token, 0, frames)))

    def receive(self, wait: bool, stop_socket: bool = False) -> None:
        if not (received := self._listener.receive(wait, stop_socket)):
            return
        peer, packet = received
        member = None if stop_socket else self._sessions.get(packet.token)
        owner = peer.identity.owner
        if member and owner not in (None, member.name):
            self._listener.note_refusal(f"the key of '{owner}' in the name of '{member.name}'")
        elif packet.sequence:
            self._take_reply(member, packet)
        else:
            try:
                message = self._signals.decode(packet.frames[:1])
            except Malformed:
                self._listener.note_refusal("a malformed message")
                return
            if not (peer.identity.known or member or self._has_ticket(message)):
                self._listener.note_refusal("a caller who is not known to be the run's owner")
            elif not stop_socket or isinstance(message, s.Stop):
                self._take_signal(member, peer, packet.token, message)

    def tend(self) -> None:
        """Read what has come, then see whose connection has dropped and whose lease is over."""
        self._listener.authenticate()
        self.receive(wait=False, stop_socket=True)
        for _ in range(_MAX_DRAINED):
            if not self._listener.has_mail:
                break
            self.receive(wait=False)
        for member in self.members.values():
            if (
                member.token
                and member.peer
                and self._listener.authenticator.revoked(member.peer.identity)
            ):
                self.lose(member, "had its key revoked")
        now_s, lease_s = s.now_s(), self._terms.lease_s
        if now_s < self._ping_at_s:
            return
        self._ping_at_s = now_s + self._terms.heartbeat_s
        for member in self.members.values():
            if member.token is None:
                continue
            if member.dropped_at_s is None:
                if not self.tell(member.peer, member.token, s.Ping()):
                    member.dropped_at_s = s.now_s()
            elif now_s > member.dropped_at_s + lease_s:
                self.lose(member, f"was not heard for its lease of {lease_s:g} s")

    def lose(self, member: Member, cause: str) -> None:
        """End its session. Nothing more is sent under that token but its dismissal."""
        if member.token is None:
            return
        self.tell(member.peer, member.token, self.closed or s.Dismissed(f"this node {cause}"))
        self._sessions.pop(member.ended_token or b"", None)
        member.ended_token, member.token, member.command = member.token, None, None
        member.cause, member.bad_input, member.confirmed = cause, False, False
        member.quiet_at_s = (member.dropped_at_s or s.now_s()) + self._terms.lease_s
        self.awaited.discard(member.name)
        self.troubled = True

    def close(self, dismissal: s.Dismissed) -> None:
        """End every session, and admit nobody."""
        self.closed, self.troubled = self.closed or dismissal, True
        for member in self.members.values():
            self.lose(member, self.closed.reason)

    def _has_ticket(self, message: s.ToController) -> bool:
        if not isinstance(message, s.Hello) or message.name not in self.members:
            return False
        return bool(message.ticket) and message.ticket == self.members[message.name].ticket

    def _take_reply(self, member: Member | None, packet: s.Packet) -> None:
        if member is None:
            self._listener.note_refusal("an answer from outside any session")
        elif member.command is None or member.command[:2] != packet[:2]:
            # Also what a node rightly sends twice, when its connection drops at the wrong moment.
            self._listener.refusals["a repeated answer"] += 1
        else:
            try:
                if not self._terms.fits(packet.frames):
                    raise Malformed("message larger than control.max_message_mb")
                member.reply = self._replies.decode(packet.frames)
            except Malformed as error:
                self.lose(member, f"answered with a {printable(str(error))}")
            member.command = None
            self.awaited.discard(member.name)

    def _take_signal(
        self, member: Member | None, peer: Peer, token: bytes, message: s.ToController
    ) -> None:
        if isinstance(message, s.Stop):
            self.stop_askers[token] = peer
            self.close(s.Dismissed(s.STOPPED))
        elif isinstance(message, s.Left):
            self.tell(peer, token, s.Released())
            if member:
                self._see_off(member, token, message)
        elif member and member.token == token:
            self.tell(peer, token, message if isinstance(message, s.Renew) else s.Welcome())
            # Within a connection TCP loses nothing, so only a new one needs the command again.
            if peer != member.peer and member.command:
                peer.send(member.command)
            member.peer, member.dropped_at_s = peer, None
        elif member or isinstance(message, s.Renew):
            over = s.Dismissed("the controller has given up on this node, or is another one")
            self.tell(peer, token, self.closed or over)
        elif not self.closed and (answer := self._admit(peer, token, message)):
            self.tell(peer, token, answer)

    def _see_off(self, member: Member, token: bytes, left: s.Left) -> None:
        for name, text in left.logs.items():
            if name in member.logs or len(member.logs) < s.MAX_LOGS:
                member.logs[name] = (member.logs.get(name, "") + text)[-s.MAX_LOG_CHARACTERS :]
        if member.token == token:
            self.lose(member, printable(left.reason))
            member.bad_input = left.bad_input
        if left.silenced:
            member.confirmed, member.quiet_at_s = True, min(member.quiet_at_s, s.now_s())

    def _admit(self, peer: Peer, token: bytes, hello: s.Hello) -> s.ToNode | None:
        name, member = one_line(hello.name), self.members.get(hello.name)
        owner, refusal = peer.identity.owner, None
        if owner not in (None, hello.name):
            refusal = s.Refused(f"its key is that of '{owner}'; give each node its own key")
        elif hello.version != __version__:
            refusal = s.Refused(
                f"it has version {one_line(hello.version)} and the controller {__version__}; "
                "install the same on both"
            )
        elif member is None or hello.ticket != member.ticket:
            manual = [other.name for other in self.members.values() if not other.ticket]
            only = f"only {', '.join(manual):.1000}" if manual else "nor any other"
            refusal = s.Refused(f"no node '{name}' is awaited, {only}; see control.manual_nodes")
        elif hello.terms != self._terms:
            return self._terms
        elif member.token is None:
            member.token, member.peer, member.dropped_at_s = token, peer, None
            self._sessions[token] = member
            return s.Welcome()
        elif member.dropped_at_s is None:
            # The holder may be this node's own earlier life, whose drop is yet to be noticed.
            return s.Refused(f"another process serves as '{name}'; end that", self._terms.grace_s)
        if refusal:
            self._listener.note_refusal(f"'{name}': {refusal.reason}")
        return refusal
