"""The controller's side: start or await the nodes, send commands, gather the replies."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from testbed.core.config.control import Control, NodeFault
from testbed.core.errors import BenchError, InputError, NodesLost
from testbed.drivers.hosted.serve import GRACE_S
from testbed.net import session as s
from testbed.net.children import Child
from testbed.net.listener import Listener
from testbed.net.membership import Member, Membership
from testbed.net.messages import Command, Reply
from testbed.net.rehearsal import Schedule
from testbed.net.wire import Codec
from testbed.processes.watching import Watch


class Hub:
    """Whoever holds the lock reads the socket: the caller while it waits, else ``keep``.

    So a command costs no hand-over between threads, and nodes are served while the caller thinks.
    """

    def __init__(
        self, control: Control, listener: Listener, names: Sequence[str], watch: Watch | None = None
    ) -> None:
        self.membership = Membership(listener, names)
        self.children: dict[str, Child] = {}
        self.refusals = listener.refusals
        """How often each kind of connection or message was turned away."""
        self.timeout_s = control.timeout_s
        self._watch = watch
        self._terms = listener.terms
        self._members = self.membership.members
        self._faults = Schedule(control.faults)
        self._codec = Codec(Reply)
        self._lock = threading.Lock()
        self._sequence = 0
        self._tend_at_s = 0.0

    @property
    def lost(self) -> dict[str, str]:
        """Each lost node's cause."""
        return {name: member.cause for name, member in self._members.items() if member.cause}

    @property
    def gone(self) -> set[str]:
        """The lost nodes that cannot come back, since their restarts are used up."""
        return {name for name, own in self.children.items() if own.spent and not own.restarts_left}

    @property
    def logs(self) -> dict[str, str]:
        return {
            f"{member.name} {radio}": text
            for member in self._members.values()
            for radio, text in member.logs.items()
        }

    def ask(self, commands: Mapping[str, Command]) -> dict[str, Any]:
        """Send each node its command, so that they work at once, and return their replies.

        Each command is carried out at most once, and may take ``control.timeout_s``.
        None goes out while a lost node might still transmit, or if one of these is lost already.
        """
        asked = [self._members[name] for name in commands]
        with self._lock:
            if self.membership.troubled:
                self._require_present(asked)
                self._serve_until(self._all_quiet)
                self._require_present(asked)
            if self._faults.waiting:
                self._rehearse(self._faults.before(commands.values()))
            self._send(asked, commands)
            timeout_s, awaited = self.timeout_s, self.membership.awaited
            self._serve_until(lambda: not awaited, timeout_s)
            for name in list(awaited):
                cause = (
                    f"did not answer within {timeout_s:g} s; check it, or raise control.timeout_s"
                )
                self.membership.lose(self._members[name], cause)
            replies = {each.name: each.reply for each in asked if each.reply is not None}
            if len(replies) < len(asked):
                self._require_present([each for each in asked if each.reply is None], replies)
            if self._faults.waiting:
                self._rehearse(self._faults.after(commands.values()))
            return replies

    def returned(self, wait_s: float = 0.0) -> list[str]:
        """Take back the lost nodes that have joined again; each awaits ``Setup``.

        It restarts the controller's own nodes, and waits up to ``wait_s`` for the first to come
        back, unless none can.
        """
        with self._lock:

            def back() -> list[str]:
                return [name for name in self.lost if self._members[name].token]

            def settled() -> bool:
                self._require_present([])
                for child in self.children.values():
                    child.restart()
                return self.lost.keys() <= self.gone or bool(back())

            self._serve_until(settled, wait_s)
            names = back()
            for name in names:
                self._members[name].cause = None
            return names

    def admit(self) -> None:
        """Wait until all the nodes are in session."""

        def missing() -> list[str]:
            self._require_present([])
            for name, child in self.children.items():
                if child.spent:
                    raise BenchError(f"node {name} {child.ending or child.member.cause}")
            return [name for name, member in self._members.items() if member.token is None]

        with self._lock:
            self._serve_until(lambda: not missing(), self.timeout_s)
            if names := missing():
                raise BenchError(
                    f"{', '.join(names)} did not join within {self.timeout_s:g} s; "
                    "check that node, or raise the bench's control.timeout_s"
                )
            for member in self._members.values():
                member.cause = None

    def dismiss(self, finished: bool) -> None:
        """Have every node silence its radios, whatever state the run is in."""
        with self._lock:
            reason = "the run is over" if finished else "the run was cut short"
            self.membership.close(s.Dismissed(reason, finished))
            self._serve_until(self._all_quiet)
            self._tend()

    def keep(self, over: threading.Event) -> None:
        """Serve the nodes whenever nobody else does."""
        while not over.wait(s.TICK_S):
            if s.now_s() >= self._tend_at_s and self._lock.acquire(blocking=False):
                try:
                    self._tend()
                finally:
                    self._lock.release()

    def _send(self, asked: Sequence[Member], commands: Mapping[str, Command]) -> None:
        encoded: dict[int, list[bytes]] = {}
        for command in commands.values():
            if id(command) not in encoded:
                encoded[id(command)] = self._codec.encode(command)
                self._terms.require_fit(command, encoded[id(command)])
        self._sequence += 1
        self.membership.awaited.clear()
        for member in asked:
            member.reply = None
            self.membership.command(member, self._sequence, encoded[id(commands[member.name])])

    def _serve_until(self, done: Callable[[], bool], within_s: float = float("inf")) -> None:
        deadline_s = s.now_s() + within_s
        while not done():
            now_s = s.now_s()
            if now_s >= self._tend_at_s or now_s >= deadline_s:
                self._tend()
                if now_s >= deadline_s:
                    return
            else:
                self.membership.receive(wait=True)

    def _tend(self) -> None:
        if self._watch and (failure := self._watch.failure()):
            self.membership.close(s.Dismissed(failure))
        self.membership.tend()
        for child in self.children.values():
            if ending := child.ending:
                self.membership.lose(child.member, ending)
                # Its radios' own processes notice, and take this long at most to silence them.
                child.member.quiet_at_s = min(child.member.quiet_at_s, s.now_s() + GRACE_S)
            child.retire()
        if self.membership.stop_askers and self._all_quiet():
            served = [each for each in self._members.values() if each.ended_token]
            report = s.Stopped(
                [each.name for each in served if each.confirmed],
                [each.name for each in served if not each.confirmed],
            )
            while self.membership.stop_askers:
                token, peer = self.membership.stop_askers.popitem()
                self.membership.tell(peer, token, report)
        self._tend_at_s = s.now_s() + s.TICK_S

    def _all_quiet(self) -> bool:
        now_s = s.now_s()
        return all(member.quiet_at_s <= now_s for member in self._members.values())

    def _require_present(
        self, members: Sequence[Member], replies: Mapping[str, Any] | None = None
    ) -> None:
        if self.membership.closed:
            raise BenchError(self.membership.closed.reason)
        causes = {member.name: member.cause for member in members if member.cause}
        for name, cause in causes.items():
            if self._members[name].bad_input:
                raise InputError(f"{name}: {cause}")
        if causes:
            message = "; ".join(f"{name}: {cause}" for name, cause in causes.items())
            raise NodesLost(message, list(causes), replies or {})

    def _rehearse(self, faults: Sequence[NodeFault]) -> None:
        for fault in faults:
            member = self._members[fault.node]
            self.membership.tell(
                member.peer, member.token, s.Rehearse(fault.kind, fault.duration_s)
            )


@contextmanager
def open_hub(
    control: Control,
    names: Sequence[str],
    allow: Sequence[str] = (),
    bench: str = "",
    watch: Watch | None = None,
    logs: dict[str, str] | None = None,
) -> Iterator[Hub]:
    """A hub with all these nodes admitted. It starts those that are not started by hand.

    Those may import the references in ``allow``. ``testbed stop`` knows the run by the key
    ``bench``, as ``marks.bench_key`` makes it. A failure that ``watch`` sees ends the run.
    At the end, however it comes, ``logs`` gains the vendors' logs, by node and radio.
    """
    named = {"manual_nodes": control.manual_nodes, "faults": [f.node for f in control.faults]}
    for key, nodes in named.items():
        if unknown := set(nodes) - set(names):
            raise InputError(
                f"control.{key}: this run has no node {', '.join(sorted(unknown))}; "
                f"choose from {', '.join(names)}"
            )
    with ExitStack() as stack:
        listener = Listener(stack, control, bench)
        hub = Hub(control, listener, names, watch)
        if logs is not None:
            stack.callback(lambda: logs.update(hub.logs))
        for name in names:
            if name in control.manual_nodes:
                print(f"Waiting for: {_join_command(control, name)}", file=sys.stderr)
                continue
            address = f"tcp://{control.local_address}:{listener.port}"
            child = Child(hub.membership.members[name], listener, address, allow, control.restarts)
            hub.children[name] = child
            stack.callback(child.close)
        over = threading.Event()
        keeper = threading.Thread(target=hub.keep, args=(over,), daemon=True)
        keeper.start()
        stack.callback(keeper.join)
        stack.callback(over.set)
        stack.push(lambda failure, *_: hub.dismiss(finished=failure is None))
        hub.admit()
        yield hub


def _join_command(control: Control, name: str) -> str:
    host = control.listen if control.listen == control.local_address else "THIS-COMPUTER"
    keys = " --keys DIR" if control.keys else ""
    return f"testbed node {name} --controller tcp://{host}:{control.port}{keys}"
