"""Starts the project's processes by forking an interpreter that has its imports done.

The tests start hundreds of processes, and torch alone takes seconds to import. A forked one is
still a child of the test with its own memory, pipes, environment, signals and exit status, and
``subprocess.Popen`` handles it as any other. For Linux.
"""

import atexit
import ctypes
import gc
import importlib
import os
import pickle
import pkgutil
import runpy
import socket
import subprocess
import sys
import threading
import time
from _posixsubprocess import fork_exec
from contextlib import suppress
from pathlib import Path

TEMPLATE = "template"
"""The whole command line of a controller's template."""

XDIST_WORKER = "import sys;exec(eval(sys.stdin.readline()))"
CONTROLLERS = ("testbed", "testbed.experiment.sweep.worker", "dask_worker", XDIST_WORKER)
"""These start processes themselves, so each gets a template of its own."""

_PATH = sys.path.copy()
_OURS = ("testbed", "sim_backend", "tests", "dask_worker")
_NOT_PRELOADED = ("__main__", "drivers.hosted.", "antenna.dc", "testbed.testing", "sweep.cluster")
_ROOM_FOR_A_COMMAND = " " * 4096
_PR_SET_CHILD_SUBREAPER = 36
_LONGEST_REQUEST = 2**18
_LIBC = ctypes.CDLL(None)


def _at_start_up(environment):
    """The variables that an interpreter reads only as it starts."""
    return {key: value for key, value in environment.items() if key.startswith(("PYTHON", "LD_"))}


def _arguments(command):
    """``sys.argv`` with the program first, or nothing if this is not a command to fork."""
    match command:
        case [sys.executable, "-m", module, *rest] | [sys.executable, "-P", "-m", module, *rest]:
            return [module, *rest] if module.partition(".")[0] in _OURS else []
        case [sys.executable, "-u", "-c", code] if code == XDIST_WORKER:
            return [code]
    return []


class Template:
    """``spawn`` stands in for the function with which ``Popen`` forks and executes."""

    def __init__(self, line):
        self._line, self._lock = line, threading.Lock()
        self._start_up = _at_start_up(os.environ)

    @classmethod
    def start(cls):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            template = cls(ours)
            command = [sys.executable, "-P", __file__, _ROOM_FOR_A_COMMAND]
            template.process = subprocess.Popen(command, stdin=theirs, process_group=0)
        return template

    def close(self):
        self._line.close()
        self.process.wait()

    def spawn(self, *given):
        command, _, _, _, cwd, variables, stdin, _, _, stdout, _, stderr = given[:12]
        new_session, group = given[15:17]
        command = list(map(os.fsdecode, command))
        listed = (os.fsdecode(variable).split("=", 1) for variable in variables or ())
        environment = dict(listed) or dict(os.environ)
        if (
            not _arguments(command)
            or _at_start_up(environment) != self._start_up
            or new_session
            or any(map(callable, given))
        ):
            return fork_exec(*given)
        place = str(Path(cwd or ".").absolute()), os.getpgrp() if group < 0 else group, os.nice(0)
        streams = [own if fd < 0 else fd for own, fd in enumerate((stdin, stdout, stderr))]
        with self._lock, Path("/proc/thread-self/ns/net").open() as network:
            request, files = (command, environment, *place), [*streams, network.fileno()]
            # The new process is orphaned at once, and so passes to us.
            _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            try:
                socket.send_fds(self._line, [pickle.dumps(request)], files)
                return int(self._line.recv(32))
            finally:
                _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def _serve(line):
    """Returns only in a new process, with the module that it is to run."""
    while True:
        request, files, _, _ = socket.recv_fds(line, _LONGEST_REQUEST, 4)
        if not request:
            os._exit(0)
        if not _fork_orphan():
            for file in files:
                os.close(file)
            continue
        with line:
            module = _become(files, *pickle.loads(request))
            line.send(b"%d" % os.getpid())
        if module not in CONTROLLERS:
            return module
        ours, line = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if os.fork():
            line.close()
            subprocess._fork_exec = Template(ours).spawn
            return module
        ours.close()
        os.setpgid(0, 0)
        _show([TEMPLATE])
        _adopt([os.open(os.devnull, os.O_RDWR) for _ in range(3)])


def _fork_orphan():
    """True in the new process, once it has its new parent.

    If it joined that parent's process group any sooner, Linux could hang up on the whole group.
    """
    if go_between := os.fork():
        os.waitpid(go_between, 0)
        return False
    go_between = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == go_between:
        time.sleep(0.001)
    return True


def _adopt(streams):
    for own, stream in enumerate(streams):
        os.dup2(stream, own)
        os.close(stream)


def _show(command):
    """Overwrite the arguments that ``ps`` shows."""
    start, end = map(int, Path("/proc/self/stat").read_text().split()[47:49])
    line = b"\0".join(map(os.fsencode, command))[: end - start - 1]
    ctypes.memmove(start, line.ljust(end - start, b"\0"), end - start)


def _become(files, command, environment, cwd, group, niceness):
    *streams, network = files
    if not os.path.samestat(os.fstat(network), Path("/proc/self/ns/net").stat()):
        assert _LIBC.setns(network, 0) == 0
    os.close(network)
    _adopt(streams)
    for name, own in (("stdout", 1), ("stderr", 2)):  # The old ones remember if they could seek.
        old = getattr(sys, name)
        lines = 1 if old.line_buffering or old.write_through else -1
        setattr(sys, name, os.fdopen(own, "w", lines, old.encoding, old.errors, closefd=False))
    _show(command)
    os.setpgid(0, group)
    os.nice(niceness - os.nice(0))
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = _PATH if "-P" in command[:2] else [cwd, *_PATH]
    sys.orig_argv, sys.argv = command, _arguments(command)
    if sys.argv[0] != "testbed":  # Any other is a module, which runpy must not find imported.
        sys.modules.pop(sys.argv[0], None)
    return sys.argv[0]


def _preload():
    from testbed.core.errors import BenchError
    from testbed.drivers.host import find_interpreter

    for package in map(importlib.import_module, ("testbed", "sim_backend")):
        for _, name, _ in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not any(part in name for part in _NOT_PRELOADED):
                importlib.import_module(name)
    for name in ("matplotlib.backends.backend_agg", "scipy.signal", "scipy.stats"):
        importlib.import_module(name)
    for component in ("iio", "uhd"):
        with suppress(BenchError):
            find_interpreter(component)
    gc.freeze()


def _main():
    status = []

    @atexit.register
    def leave():
        """Runs last. Python would now free every object, and so copy every page of the template."""
        if status and not isinstance(status[0], str):
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
            os._exit(status[0] or 0)

    _preload()
    module = _serve(socket.socket(fileno=os.dup(0)))
    try:
        if module == XDIST_WORKER:
            exec(module, {"__name__": "__main__"})
        else:
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        sys.exit()
    except SystemExit as ending:
        status.append(ending.code)
        raise


if __name__ == "__main__":
    _main()
