"""One session of a node at work: obey commands, and leave the radios silent however it ends."""

import signal
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, Protocol

from msgspec.structs import replace

from testbed.core.errors import InputError, UserFacingError, one_line
from testbed.drivers.host import failed_host
from testbed.drivers.vendor_log import take_logs
from testbed.net import session as s
from testbed.net.lease import Lease
from testbed.net.messages import Command, Reply, Setup
from testbed.node.limits import Limits
from testbed.plugins import imports

_INTERRUPT = signal.SIGUSR1


class Worker(Protocol):
    def handle(self, command: Command) -> Reply: ...

    def make_safe(self) -> None:
        """Called from another thread only while ``handle`` is stuck beyond a signal's reach."""

    def close(self) -> None: ...


class _Interrupted(BaseException):
    """Not an ``Exception``, so that a driver's or a task's own handlers let it pass."""


class CommandLoop:
    """Runs in the main thread. A second thread keeps the lease while a command is at work.

    When the session ends in mid-command, that thread interrupts the main one with a signal, which
    then silences the radios itself, since drivers are not written for two threads. Only if it is
    stuck in native code does the second thread silence them, and then ``abandon`` the process.
    """

    def __init__(
        self, lease: Lease, agent: Worker, limits: Limits | None, abandon: Callable[[], NoReturn]
    ) -> None:
        self._lease = lease
        self._agent = agent
        self._limits = limits
        self._abandon = abandon
        self._busy = self._interrupted = False
        self._unwound = threading.Event()
        self._leaving = threading.Lock()

    def work(self) -> s.Dismissed:
        """Returns how the session ended."""
        signal.signal(_INTERRUPT, self._interrupt)
        keeper = threading.Thread(target=self._keep, daemon=True)
        keeper.start()
        left = s.Left("was ended on its own computer")
        try:
            with suppress(_Interrupted), imports.pinned():
                self._obey()
            assert self._lease.ended
            left = s.Left(f"left, as {self._lease.ended.reason}"[: s.MAX_TEXT])
        except Exception as error:
            left = s.Left(self._explain(error), isinstance(error, InputError))
        finally:
            self._busy = False
            self._unwound.set()
            try:
                self._leave(left)
                keeper.join()
            finally:
                self._agent.close()
        assert self._lease.ended
        return self._lease.ended

    def _obey(self) -> None:
        while (command := self._lease.next_command()) is not None:
            if self._limits and isinstance(command, Setup):
                command = self._limits.impose(command)
            try:
                self._busy = True
                if self._lease.ended:
                    return
                reply = self._agent.handle(command)
            finally:
                self._busy = False
            self._lease.answer(reply)

    def _keep(self) -> None:
        lease = self._lease
        while not lease.ended:
            if self._unwound.wait(s.TICK_S):
                return
            lease.tend()
            # A command finds a failed driver by itself, and has more to say about it.
            if not self._busy and (problem := failed_host()):
                lease.ended = lease.ended or s.Dismissed(problem)
        signal.pthread_kill(threading.main_thread().ident or 0, _INTERRUPT)
        if not self._unwound.wait(lease.terms.heartbeat_s) and self._busy:
            self._leave(s.Left(f"left in mid-command, as {lease.ended.reason}"[: s.MAX_TEXT]))
            if not self._unwound.wait(lease.terms.lease_s):
                self._abandon()

    def _interrupt(self, _number: int, _frame: object) -> None:
        if self._busy and self._lease.ended and not self._interrupted:
            self._interrupted = True
            raise _Interrupted

    def _leave(self, left: s.Left) -> None:
        with self._leaving:
            try:
                self._agent.make_safe()
            except Exception as error:
                reason = f"{left.reason}; it could not silence its radios: {self._explain(error)}"
                left = s.Left(reason[: s.MAX_TEXT], left.bad_input, silenced=False)
            self._lease.leave(replace(left, logs=_logs()))

    def _explain(self, error: Exception) -> str:
        text = str(error)
        if not isinstance(error, UserFacingError):
            place = traceback.extract_tb(error.__traceback__)[-1]
            text = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}: {text}"
        if self._limits and "safety." in text:
            text += f" (this node is also held to {self._limits.origin})"
        return text.encode(errors="replace").decode()[: s.MAX_TEXT]


def _logs() -> dict[str, str]:
    logs = take_logs()
    share = s.MAX_LOG_CHARACTERS // max(len(logs), 1)
    return {one_line(name)[:100]: text[-share:] for name, text in logs.items()}
