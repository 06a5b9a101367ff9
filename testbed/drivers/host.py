"""A vendor library in a long-lived child process, under a watchdog.

GNU Radio is built against its own interpreter and NumPy, and vendor calls can block for ever when
a radio is unplugged. A child process solves both. Its side is ``hosted.serve``.
"""

import functools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import zmq

from testbed.core.config.control import DEFAULT_LEASE_S
from testbed.core.errors import BenchError
from testbed.drivers.hosted.serve import GRACE_S, pack, unpack, watch_peer
from testbed.drivers.vendor_log import VendorLog

INTERPRETER_VARIABLE = "TESTBED_GNURADIO_PYTHON"

_START_TIMEOUT_S = 60.0
_POLL_MS = 50
_ENDING_S = 0.25
_MAX_SOCKET_FOLDER_CHARACTERS = 60
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_OUT_OF_REACH = re.compile(
    r"no answer|time.?out|timed out|no route|unreachable|connection|broken pipe|no such device"
    r"|no devices found|no control response|link dead|input/output error|LIBUSB_",
    re.IGNORECASE,
)
"""How the system, libiio and UHD say that a radio does not answer."""

_open_hosts: "weakref.WeakValueDictionary[int, Host]" = weakref.WeakValueDictionary()


def find_interpreter(component: str, python: str | None = None) -> str:
    """A Python that imports ``gnuradio.<component>`` and pyzmq, or a ``BenchError``.

    It is ``python`` if given, else the one that ``TESTBED_GNURADIO_PYTHON`` names, else the first
    that works of the active conda environment's, the one beside GNU Radio's tools, the system's
    and our own.
    """
    if named := python or os.environ.get(INTERPRETER_VARIABLE):
        path = shutil.which(Path(named).expanduser())
        problem = _import_problem(path, component) if path else "no such program"
        if path and not problem:
            return str(Path(path).absolute())
        raise BenchError(
            f"{named} cannot run GNU Radio's {component} blocks ({problem}); set "
            f"{'options.python' if python else INTERPRETER_VARIABLE} to the Python that GNU Radio "
            "was installed for, or leave it out"
        )
    conda, tool = os.environ.get("CONDA_PREFIX"), shutil.which("gnuradio-config-info")
    candidates = (
        conda and str(Path(conda, "bin", "python")),
        tool and str(Path(tool).absolute().with_name("python3")),
        "/usr/bin/python3",
        sys.executable,
    )
    for candidate in candidates:
        if candidate and not _import_problem(candidate, component):
            return candidate
    raise BenchError(
        f"GNU Radio with its {component} blocks was not found; run `make radio-stack` (Debian or "
        f"Ubuntu), or install gnuradio-{component} and pyzmq from conda-forge and set the radio's "
        "options.python to that environment's python"
    )


@functools.cache
def _import_problem(python: str, component: str) -> str | None:
    try:
        result = subprocess.run(
            [python, "-c", f"import zmq, gnuradio.{component}"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            cwd=Path(__file__).parent,
            timeout=_START_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (result.stderr.strip() or "it failed").splitlines()[-1] if result.returncode else None


def failed_host() -> str | None:
    """What has happened, if one of this process's hosts has died or frozen between two calls."""
    hosts = (reference() for reference in _open_hosts.valuerefs())
    return next(filter(None, (host.failure() for host in hosts if host)), None)


class Host:
    """Runs ``hosted/<program>.py`` and calls the methods of the service that it serves.

    ``name`` starts every error message. The program has answered by the time this is made.
    If either process freezes, the other notices within ``lease_s`` and the radio is silenced.
    """

    def __init__(
        self,
        name: str,
        program: str,
        python: str = sys.executable,
        timeout_s: float = 10.0,
        lease_s: float = DEFAULT_LEASE_S,
    ) -> None:
        self._name = name
        self._timeout_s = timeout_s
        self._serial = 0
        self._lock = threading.RLock()
        self._log = VendorLog(name)
        self._call_began = 0
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PAIR)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._dropped = watch_peer(self._socket, lease_s)
        drivers = Path(__file__).parent
        search_path = os.pathsep.join(filter(None, [str(drivers), os.environ.get("PYTHONPATH")]))
        # Only this user can enter the folder, and it is gone once the two ends have met.
        fits = len(tempfile.gettempdir()) <= _MAX_SOCKET_FOLDER_CHARACTERS
        with tempfile.TemporaryDirectory(dir=None if fits else "/tmp") as folder:
            endpoint = f"ipc://{folder}/host"
            self._socket.bind(endpoint)
            self._process = subprocess.Popen(
                [python, "-u", "-m", f"hosted.{program}", endpoint, str(lease_s)],
                stdin=subprocess.PIPE,
                stdout=self._log.file,
                stderr=self._log.file,
                cwd=drivers,
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": search_path},
                start_new_session=True,
            )
            try:
                self.call("hello", extra_s=_START_TIMEOUT_S)
            except BaseException:
                self.close()
                raise
        _open_hosts[id(self)] = self

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        with self._lock:
            return not self._socket.closed and not self._problem()

    def failure(self) -> str | None:
        """For any thread. It never waits: a call that is under way finds out by itself."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            problem = None if self._socket.closed else self._problem()
            return problem and f"{self._name}: {problem}"
        finally:
            self._lock.release()

    def call(self, method: str, /, *, extra_s: float = 0.0, **arguments: Any) -> dict[str, Any]:
        """Call a method, which may take the host's timeout plus ``extra_s``, or the host is ended.

        Arguments and results are JSON values, or arrays, which travel as complex64.
        """
        timeout_s = self._timeout_s + extra_s
        with self._lock:
            if self._socket.closed:
                raise BenchError(f"{self._name}: the radio is closed; open it again")
            self._serial += 1
            # What a program says as it starts belongs to its first request too.
            self._call_began = self._log.mark() if self._serial > 2 else 0
            deadline = time.monotonic() + timeout_s
            header = {"serial": self._serial, "method": method, "timeout_s": timeout_s}
            request = pack(header, arguments)
            while True:
                self._await(zmq.POLLOUT, method, deadline, timeout_s)
                # The process can end just now, which the next wait reports.
                with suppress(zmq.Again):
                    self._socket.send_multipart(request, zmq.DONTWAIT)
                    break
            reply: dict[str, Any] = {}
            # The answer to a call that was interrupted, by Ctrl-C for one, may come first.
            while reply.get("serial") != self._serial:
                self._await(zmq.POLLIN, method, deadline, timeout_s)
                reply, values = unpack(self._socket.recv_multipart())
            if "refusal" in reply:
                said = self._log.last_lines(self._call_began, only_alarming=True)
                self._log.add(f"'{method}' was refused: {reply['refusal']}")
                raise BenchError(f"{self._name}: {reply['refusal']}{said}")
            if "failure" in reply:
                error = self._error(f"'{method}' failed ({reply['failure']})", self._call_began)
                self._log.add(reply["traceback"])
                raise error
            return values

    def log(self) -> str:
        """What the program and its vendor's library have written. Also after ``close``."""
        return self._log.text()

    def close(self) -> None:
        """Have the program silence its radio and exit; kill it if it does not. Idempotent."""
        self._process.terminate()
        self._process.send_signal(signal.SIGCONT)
        try:
            self._process.wait(GRACE_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        with self._lock:
            if not self._socket.closed:
                self._socket.disable_monitor()
            for resource in (self._process.stdin, self._dropped, self._socket, self._log):
                if resource is not None:
                    resource.close()

    def _await(self, event: int, method: str, deadline: float, timeout_s: float) -> None:
        while not self._socket.poll(_POLL_MS, event):
            problem = self._problem()
            if not problem and time.monotonic() > deadline:
                problem = f"no answer to '{method}' in {timeout_s:g} s, so its driver was stopped"
            if problem:
                error = self._error(problem)
                self._log.add(problem)
                self.close()
                raise error

    def _problem(self) -> str | None:
        if self._process.poll() is None and not self._dropped.poll(0):
            return None
        try:
            # A process that is ending closes its socket first.
            return f"the driver's process ended with status {self._process.wait(_ENDING_S)}"
        except subprocess.TimeoutExpired:
            return "the driver's process is frozen"

    def _error(self, problem: str, since: int = 0) -> BenchError:
        said = self._log.last_lines(since, only_alarming=False)
        remedy = "if its log does not say why, report it with `testbed doctor --bundle FILE`"
        recent = self._log.last_lines(self._call_began, only_alarming=True)
        if _OUT_OF_REACH.search(problem + recent):
            remedy = "check the radio's power and cable"
        return BenchError(f"{self._name}: {problem}; {remedy}{said}")
