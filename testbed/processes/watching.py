"""Noticing that a child process has frozen or died, and saying so.

The kernel tells a parent whether its child is stopped, so one that is busy is never taken for it.
"""

import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from testbed.core.errors import BenchError

_TICK_S = 0.1


class Watched:
    def __init__(self, process: "subprocess.Popen[str]", patience_s: float) -> None:
        self._process = process
        self._patience_s = patience_s
        self._stopped_at_s: float | None = None
        self._frozen = False

    @property
    def ending(self) -> str | None:
        """How the process ended, if it has."""
        status = self._process.poll()
        if status is None:
            return None
        if self._frozen:
            return f"was frozen for {self._patience_s:g} s"
        return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"

    def kill_if_frozen(self) -> None:
        """To be called again and again."""
        stopped = None
        with suppress(ChildProcessError):  # It has ended.
            stopped = os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
        now_s = time.monotonic()
        self._stopped_at_s = (self._stopped_at_s or now_s) if stopped else None
        if self._stopped_at_s and now_s - self._stopped_at_s >= self._patience_s:
            self._frozen = True
            self._process.kill()


class Watch:
    """Over a process that a bench cannot do without. It may be frozen for half a lease."""

    def __init__(self, lease_s: float) -> None:
        self._patience_s = lease_s / 2
        self._name = ""
        self._watched: Watched | None = None

    def failure(self) -> str | None:
        """For any thread."""
        if not (self._watched and (ending := self._watched.ending)):
            return None
        return f"{self._name} {ending}; check what stopped it, or if memory ran out, and try again"

    @contextmanager
    def over(self, process: "subprocess.Popen[str]", name: str) -> Iterator[None]:
        """Whatever goes wrong with the bench once the process has failed is put down to that."""
        self._name, self._watched = name, (watched := Watched(process, self._patience_s))
        over = threading.Event()

        def look() -> None:
            while not over.wait(_TICK_S):
                watched.kill_if_frozen()

        looker = threading.Thread(target=look, daemon=True)
        looker.start()
        try:
            yield
        except BenchError as error:
            if (failure := self.failure()) and process.returncode and failure not in str(error):
                raise BenchError(failure) from error
            raise
        finally:
            over.set()
            looker.join()
