"""Asking a controller to silence its bench."""

import os
from contextlib import closing
from pathlib import Path

from testbed.core.errors import BenchError, one_line
from testbed.net import neighbours
from testbed.net import session as s
from testbed.net.connection import Address, Connection, TurnedAway
from testbed.net.marks import stop_socket_prefixes

_CONNECT_S = 5.0
_ANSWER_S = 60.0
_REPEAT_S = 1.0


def local_runs(key: str | None) -> list[Address]:
    """A stop socket of each run here that this user may stop: of one bench, or of all."""
    return [address for address, user in _stop_sockets(key) if _may_stop(user)]


def foreign_runs(key: str | None) -> list[Address]:
    return [address for address, user in _stop_sockets(key) if not _may_stop(user)]


def label(address: Address) -> str:
    return one_line(address.endpoint.rpartition("/")[2])


def stop_run(address: Address) -> s.Stopped:
    """Returns when every node has fallen silent, or its lease has run out."""
    with closing(
        Connection(address, s.Terms(), trusts=os.geteuid() == neighbours.ROOT)
    ) as connection:
        started_at_s = s.now_s()
        deadline_s, ask_at_s = started_at_s + _CONNECT_S, 0.0
        while s.now_s() < deadline_s:
            if isinstance(answer := connection.receive(wait=True), s.Stopped):
                return answer
            connection.dropped()
            if connection.objection:
                raise TurnedAway(
                    f"the controller at {label(address)} refused: {connection.objection}"
                )
            if connection.up and s.now_s() >= ask_at_s:
                deadline_s, ask_at_s = started_at_s + _ANSWER_S, s.now_s() + _REPEAT_S
                connection.tell(s.Stop())
    raise BenchError(
        f"no answer from a controller at {label(address)}; check the address. "
        "If it is dead or frozen, its nodes fall silent within their lease"
    )


def _stop_sockets(key: str | None) -> list[tuple[Address, int]]:
    """A run has one for each of its marks. Anyone may open one, so each comes with its holder."""
    lines = Path("/proc/net/unix").read_bytes().decode("ascii", "replace").split("\n")
    names = {line.rpartition(" ")[2] for line in lines}
    prefixes = tuple(stop_socket_prefixes(key))
    sockets = {}
    for name in sorted(name for name in names if name.startswith(prefixes)):
        if (user := neighbours.holder(name)) is not None:
            address = Address(f"ipc://{name}")
            sockets[label(address), user] = address, user
    return list(sockets.values())


def _may_stop(user: int) -> bool:
    return os.geteuid() in (user, neighbours.ROOT)
