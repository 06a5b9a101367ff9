"""Asking a controller to silence its bench, and silencing radios that no controller holds."""

import os
from contextlib import closing
from pathlib import Path

from testbed.control import neighbours
from testbed.control import session as s
from testbed.control.claims import claimed
from testbed.control.line import Address, Line, TurnedAway
from testbed.control.marks import side_door_prefixes
from testbed.core.config.bench import Bench, RadioSpec, Safety
from testbed.core.errors import BenchError, one_line
from testbed.drivers.opening import open_radio

_CONNECT_S = 5.0
_ANSWER_S = 60.0
_REPEAT_S = 1.0


def local_runs(key: str | None) -> list[Address]:
    """A side door of each run on this computer that this user may stop: of one bench, or of all."""
    return [address for address, user in _side_doors(key) if _may_stop(user)]


def foreign_runs(key: str | None) -> list[Address]:
    return [address for address, user in _side_doors(key) if not _may_stop(user)]


def label(address: Address) -> str:
    return one_line(address.endpoint.rpartition("/")[2])


def stop_run(address: Address) -> s.Stopped:
    """Returns when every node has fallen silent, or its lease has run out."""
    with closing(Line(address, s.Terms(), trusts=os.geteuid() == neighbours.ROOT)) as line:
        started_at_s = s.now_s()
        deadline_s, ask_at_s = started_at_s + _CONNECT_S, 0.0
        while s.now_s() < deadline_s:
            if isinstance(answer := line.receive(wait=True), s.Stopped):
                return answer
            line.dropped()
            if line.objection:
                raise TurnedAway(f"the controller at {label(address)} refused: {line.objection}")
            if line.up and s.now_s() >= ask_at_s:
                deadline_s, ask_at_s = started_at_s + _ANSWER_S, s.now_s() + _REPEAT_S
                line.tell(s.Stop())
    raise BenchError(
        f"no answer from a controller at {label(address)}; check the address. "
        "If it is dead or frozen, its nodes fall silent within their lease"
    )


def silence_radio(spec: RadioSpec, bench: Bench) -> None:
    """Opening a radio turns it down, whatever a program that was killed has left running."""
    with claimed(spec.address):
        open_radio(spec, bench.model_copy(update={"safety": Safety()})).close()


def _side_doors(key: str | None) -> list[tuple[Address, int]]:
    """A run has one for each of its marks. Anyone may open one, so each comes with its holder."""
    lines = Path("/proc/net/unix").read_bytes().decode("ascii", "replace").split("\n")
    names, prefixes = {line.rpartition(" ")[2] for line in lines}, tuple(side_door_prefixes(key))
    doors = {}
    for name in sorted(name for name in names if name.startswith(prefixes)):
        if (user := neighbours.holder(name)) is not None:
            address = Address(f"ipc://{name}")
            doors[label(address), user] = address, user
    return list(doors.values())


def _may_stop(user: int) -> bool:
    return os.geteuid() in (user, neighbours.ROOT)
