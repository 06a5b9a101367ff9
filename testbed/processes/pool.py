"""Work shared out among processes on this computer. Each imports torch once, and does much.

A JSON line on a worker's stdin asks, and one on its stdout answers.
"""

import json
import os
import queue
import selectors
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, suppress
from subprocess import Popen
from typing import Any, TypeVar

from testbed.core.errors import BenchError, InputError
from testbed.processes.children import child, reserve_stdout, unwind_on_termination

K = TypeVar("K")

_MOST_WORKERS_UNASKED = 8


def usual_workers() -> int:
    """Each holds its own torch, and on `sim` its own nodes."""
    return min(os.cpu_count() or 1, _MOST_WORKERS_UNASKED)


def answers(
    module: str, requests: Iterable[tuple[K, Any]], workers: int
) -> Generator[tuple[K, Any], None, None]:
    """Each request's key and answer, as they end. They start in the order given.

    ``module`` must call ``serve``. A process that dies costs only the request that it had, whose
    answer is then a text that says so.
    """
    waiting = iter(requests)
    idle: list[Popen[str]] = []
    with ExitStack() as stack, selectors.DefaultSelector() as busy:
        while True:
            while len(busy.get_map()) < workers and (request := next(waiting, None)):
                if not idle:
                    idle.append(stack.enter_context(child(module, piped=True)))
                worker = idle.pop()
                assert worker.stdin and worker.stdout
                with suppress(BrokenPipeError):
                    os.write(worker.stdin.fileno(), f"{json.dumps(request[1])}\n".encode())
                busy.register(worker.stdout, selectors.EVENT_READ, (request[0], worker))
            if not busy.get_map():
                return
            for ready, _ in busy.select():
                key, worker = busy.unregister(ready.fileobj).data
                assert worker.stdout
                if answer := worker.stdout.readline():
                    idle.append(worker)
                    yield key, json.loads(answer)
                else:
                    yield key, f"its process ended with status {worker.wait()}; out of memory?"


def with_failures(answer: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Its errors become the answers ``{"bad_input": text}`` and ``{"failure": text}``, or for any
    other a text, as when its process dies."""

    def guarded(request: Any) -> Any:
        try:
            return answer(request)
        except InputError as error:
            return {"bad_input": str(error)}
        except BenchError as error:
            return {"failure": str(error)}
        except Exception as error:
            return traceback.format_exception_only(error)[-1].strip()

    return guarded


def serve(answer: Callable[[Any], Any]) -> None:
    unwind_on_termination()
    output = reserve_stdout()  # A user's model may print.
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    main_thread = threading.get_ident()

    def listen() -> None:
        """Stdin closes when the parent ends, even by SIGKILL, and this process ends with it."""
        with os.fdopen(os.dup(sys.stdin.fileno())) as lines:
            for line in lines:
                requests.put(line)
        signal.pthread_kill(main_thread, signal.SIGTERM)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        print(json.dumps(answer(json.loads(requests.get()))), file=output, flush=True)
