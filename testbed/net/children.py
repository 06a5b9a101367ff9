"""The nodes that the controller starts itself. Each process serves one session."""

import secrets
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import msgspec

from testbed.net.keys import ClientKeys
from testbed.net.listener import Listener
from testbed.net.membership import Member
from testbed.net.session import Terms, now_s
from testbed.processes.children import child
from testbed.processes.watching import Watched

_LEAVING_S = 10.0


@dataclass(frozen=True)
class ChildCredentials:
    """What a child is told on stdin, since other users can read a command line."""

    ticket: str
    terms: Terms
    keys: ClientKeys | None


class Child:
    def __init__(
        self, member: Member, listener: Listener, address: str, allow: Sequence[str], restarts: int
    ) -> None:
        self.member = member
        self.restarts_left = restarts
        self._terms, self._keys = listener.terms, listener.authenticator.enrol(member.name)
        self._arguments = (member.name, address, *allow)
        self._running = ExitStack()
        self._start()

    @property
    def ending(self) -> str | None:
        """How the process ended, if it has."""
        return self._watched.ending

    @property
    def spent(self) -> bool:
        """Its process has had its session, or has ended without one."""
        return self.member.token is None and (
            self.member.ended_token != self._earlier_token or self.ending is not None
        )

    def retire(self) -> None:
        """Kill a spent process that lingers: it is frozen or stuck, unless it said goodbye.

        One that has yet to join holds no lease that could run out, so it is watched instead.
        """
        if self.spent:
            if now_s() >= self.member.quiet_at_s + _LEAVING_S * self.member.confirmed:
                self.process.kill()
        elif self.member.token is None:
            self._watched.kill_if_frozen()

    def restart(self) -> None:
        if self.restarts_left and self.spent and self.ending:
            self.restarts_left -= 1
            self._running.close()
            self._start()

    def close(self) -> None:
        if self.spent and self.member.confirmed:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_LEAVING_S)
        self._running.close()

    def _start(self) -> None:
        self._earlier_token = self.member.ended_token
        self.member.ticket = secrets.token_hex(16)
        self.process = self._running.enter_context(child("testbed.node.process", *self._arguments))
        self._watched = Watched(self.process, self._terms.lease_s)
        assert self.process.stdin
        credentials = ChildCredentials(self.member.ticket, self._terms, self._keys)
        print(msgspec.json.encode(credentials).decode(), file=self.process.stdin, flush=True)
