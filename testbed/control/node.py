"""A node process: started by hand, it serves session after session; as a child, just one."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import closing
from typing import NoReturn

import msgspec

from testbed.control.agent import Agent
from testbed.control.children import Papers
from testbed.control.lease import Lease
from testbed.control.limits import Limits
from testbed.control.line import Address, Line, TurnedAway
from testbed.control.session import Terms
from testbed.control.shift import Shift, Worker
from testbed.core.imports import restrict
from testbed.core.processes import end_with_parent

_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 30.0
_REFUSED_PAUSE_S = 5.0


def serve(
    name: str,
    address: Address,
    make_agent: Callable[[], Worker],
    limits: Limits | None = None,
    stay: bool = False,
) -> None:
    """Serve until a run ends as it should, or with ``stay`` for ever. For the main thread."""
    pause_s, said = _FIRST_PAUSE_S, ""

    def say(text: str) -> None:
        nonlocal said
        if text != said:
            print(f"{name}: {text}", file=sys.stderr, flush=True)
        said = text

    say(f"waiting for the controller at {address.endpoint}")
    while True:
        try:
            with closing(Line(address, Terms())) as line:
                lease = Lease(line)
                lease.join(name)
                say("joined a run")
                joined_at_s = time.monotonic()
                shift = Shift(lease, make_agent(), limits, _start_afresh)
                ending = shift.work()
        except TurnedAway as refusal:
            if not stay:
                raise
            say(str(refusal))
            time.sleep(_REFUSED_PAUSE_S)
            continue
        say(ending.reason)
        if ending.finished and not stay:
            return
        if shift.interrupted:
            _start_afresh()
        # A radio that fails at once, again and again, must not hold up every round.
        if ending.finished or time.monotonic() - joined_at_s > _LONGEST_PAUSE_S:
            pause_s = _FIRST_PAUSE_S
        say("waiting to join again")
        time.sleep(pause_s)
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


def _start_afresh() -> NoReturn:
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _serve_parent(name: str, endpoint: str, *allow: str) -> None:
    if not (told := sys.stdin.readline()):
        return
    papers = msgspec.json.decode(told, type=Papers)
    end_with_parent()
    restrict(allow)
    with closing(Line(Address(endpoint, papers.keys), papers.terms)) as line:
        lease = Lease(line)
        try:
            lease.join(name, papers.ticket)
        except TurnedAway as refusal:
            sys.exit(f"{name}: {refusal}")
        Shift(lease, Agent(), None, lambda: os._exit(1)).work()


if __name__ == "__main__":
    _serve_parent(*sys.argv[1:])
