"""The nodes that the controller starts itself. Each process serves one session."""

import secrets
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import msgspec

from testbed.control.door import Door
from testbed.control.keys import ClientKeys
from testbed.control.roster import Member
from testbed.control.session import Terms, now_s
from testbed.core.processes import child
from testbed.core.watching import Watched

_LEAVING_S = 10.0


@dataclass(frozen=True)
class Papers:
    """What a child is told on stdin, since other users can read a command line."""

    ticket: str
    terms: Terms
    keys: ClientKeys | None


class Child:
    def __init__(
        self, member: Member, door: Door, address: str, allow: Sequence[str], restarts: int
    ) -> None:
        self.member = member
        self.restarts_left = restarts
        self._terms, self._keys = door.terms, door.porter.enrol(member.name)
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
        self.process = self._running.enter_context(child("testbed.control.node", *self._arguments))
        self._watched = Watched(self.process, self._terms.lease_s)
        assert self.process.stdin
        papers = Papers(self.member.ticket, self._terms, self._keys)
        print(msgspec.json.encode(papers).decode(), file=self.process.stdin, flush=True)
