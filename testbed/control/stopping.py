"""Asking a controller to silence its bench, and silencing radios that no controller holds."""

from contextlib import closing
from pathlib import Path

from testbed.control import session as s
from testbed.control.claims import claimed
from testbed.control.door import side_door_prefix
from testbed.control.line import Address, Line, TurnedAway
from testbed.core.config.bench import Bench, RadioSpec, Safety
from testbed.core.errors import BenchError
from testbed.drivers.opening import open_radio

_CONNECT_S = 5.0
_ANSWER_S = 60.0
_REPEAT_S = 1.0


def local_runs(bench: str | None) -> list[Address]:
    """The side doors of the runs on this computer: of one bench, or of all."""
    lines = Path("/proc/net/unix").read_text(errors="replace").splitlines()
    names = {line.rpartition(" ")[2] for line in lines}
    prefix = side_door_prefix(bench)
    return [Address(f"ipc://{name}") for name in sorted(names) if name.startswith(prefix)]


def label(address: Address) -> str:
    return address.endpoint.rpartition("/")[2]


def stop_run(address: Address) -> s.Stopped:
    """Returns when every node has fallen silent, or its lease has run out."""
    with closing(Line(address, s.Terms())) as line:
        started_at_s = s.now_s()
        deadline_s, ask_at_s = started_at_s + _CONNECT_S, 0.0
        while s.now_s() < deadline_s:
            if isinstance(answer := line.receive(wait=True), s.Stopped):
                return answer
            line.dropped()
            if line.objection and address.endpoint.startswith("ipc:"):
                raise TurnedAway(
                    f"the run at {label(address)} is another user's; ask them, or root"
                )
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
