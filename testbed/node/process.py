"""A node process: started by hand, it serves session after session; as a child, just one."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import closing
from typing import NoReturn

import msgspec

from testbed.core.errors import printable
from testbed.net.children import ChildCredentials
from testbed.net.connection import Address, Connection, TurnedAway
from testbed.net.lease import Lease
from testbed.net.session import Terms
from testbed.node.agent import Agent
from testbed.node.command_loop import CommandLoop, Worker
from testbed.node.limits import Limits
from testbed.plugins.imports import restrict
from testbed.processes.children import end_with_parent, ignore_termination

_REFUSED_PAUSE_S = 5.0


def serve(
    name: str,
    address: Address,
    make_agent: Callable[[], Worker],
    limits: Limits | None = None,
    stay: bool = False,
) -> None:
    """Serve until a run ends as it should, or with ``stay`` for ever. For the main thread.

    After a session the process replaces itself with a new one of the same command line. So no
    half-finished import, and no old version of a user's code or of a key, reaches the next.
    """

    def say(text: str) -> None:
        print(f"{name}: {printable(text)}", file=sys.stderr, flush=True)

    say(f"waiting for the controller at {address.endpoint}")
    ending, refused = None, ""
    while ending is None:
        try:
            with closing(Connection(address, Terms())) as connection:
                lease = Lease(connection)
                lease.join(name)
                say("joined a run")
                ending = CommandLoop(lease, make_agent(), limits, _start_afresh).work()
        except TurnedAway as refusal:
            if not stay:
                raise
            if str(refusal) != refused:
                say(refused := str(refusal))
            time.sleep(_REFUSED_PAUSE_S)
    say(ending.reason)
    if stay or not ending.finished:
        _start_afresh()


def _start_afresh() -> NoReturn:
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _serve_parent(name: str, endpoint: str, *allow: str) -> None:
    if not (told := sys.stdin.readline()):
        return
    credentials = msgspec.json.decode(told, type=ChildCredentials)
    end_with_parent()
    restrict(allow)
    # The parent holds its port for as long as this process lives.
    with closing(
        Connection(Address(endpoint, credentials.keys), credentials.terms, trusts=True)
    ) as connection:
        lease = Lease(connection)
        try:
            lease.join(name, credentials.ticket)
        except TurnedAway as refusal:
            sys.exit(f"{name}: {refusal}")
        CommandLoop(lease, Agent(), None, lambda: os._exit(1)).work()


if __name__ == "__main__":
    try:
        _serve_parent(*sys.argv[1:])
    finally:
        ignore_termination()
