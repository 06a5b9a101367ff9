"""Child processes that do not outlive their parent, however the parent ends."""

import atexit
import gc
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

_GRACE_S = 10.0
_ENDINGS = (signal.SIGTERM, signal.SIGHUP)
# The processes of a bench share the cores, and a thread pool in each would fight over them.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


@contextmanager
def child(module: str, *arguments: str, piped: bool = False) -> Iterator["subprocess.Popen[str]"]:
    """Run ``python -m module``, which must call ``end_with_parent``.

    The child has a process group of its own, so Ctrl-C reaches only the parent, which then stops
    its children in order. A session of its own would escape ``nice``, which Linux applies within
    sessions. Unless ``piped``, its output goes to stderr and leaves stdout to results.
    """
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE if piped else 2,
        text=True,
        env=os.environ | _ONE_THREAD,
        process_group=0,
    )
    with process:
        try:
            yield process
        finally:
            process.terminate()
            process.send_signal(signal.SIGCONT)
            try:
                process.wait(_GRACE_S)
            except subprocess.TimeoutExpired:
                process.kill()


def reserve_stdout() -> TextIO:
    """For results. What else goes to stdout from now on, also from C or a child, goes to stderr."""
    reserved = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return reserved


def collect_less() -> None:
    """Save a second of each process's life, which the collector spends on torch's own objects."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


def unwind_on_termination() -> None:
    """Turn the first SIGTERM or SIGHUP into ``SystemExit``, so that clean-up code runs."""

    def unwind(number: int, _frame: object) -> None:
        ignore_termination()
        sys.exit(128 + number)

    for ending in _ENDINGS:
        signal.signal(ending, unwind)


def ignore_termination() -> None:
    """For a process that is ending anyway, where ``SystemExit`` would cut its clean-up short."""
    for ending in _ENDINGS:
        signal.signal(ending, signal.SIG_IGN)


def end_with_parent() -> None:
    """Unwind when the parent's end of stdin closes, as it does even on SIGKILL."""
    collect_less()
    unwind_on_termination()
    main_thread = threading.get_ident()

    def watch() -> None:
        while os.read(0, 4096):
            pass
        signal.pthread_kill(main_thread, signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
