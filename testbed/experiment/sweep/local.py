"""Points in processes on this computer. Each process imports torch once, and runs many."""

import json
import os
import selectors
from collections.abc import Generator, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import Popen
from typing import NamedTuple

from testbed.processes.children import child


class Order(NamedTuple):
    name: str
    settings: str
    out: Path
    """If it exists, the run there goes on."""
    force: bool


Endings = Generator[tuple[str, str | None], None, None]
"""Each point's name as it ends, and its error if it failed."""


def run_locally(orders: Iterable[Order], workers: int) -> Endings:
    """Points start in the order given. A process that dies costs only the point that it had."""
    waiting = iter(orders)
    idle: list[Popen[str]] = []
    with ExitStack() as stack, selectors.DefaultSelector() as busy:
        while True:
            while len(busy.get_map()) < workers and (order := next(waiting, None)):
                if not idle:
                    idle.append(stack.enter_context(child(f"{__package__}.worker", piped=True)))
                worker = idle.pop()
                assert worker.stdin and worker.stdout
                line = json.dumps([order.settings, str(order.out), order.force]) + "\n"
                with suppress(BrokenPipeError):
                    os.write(worker.stdin.fileno(), line.encode())
                busy.register(worker.stdout, selectors.EVENT_READ, (order.name, worker))
            if not busy.get_map():
                return
            for key, _ in busy.select():
                name, worker = busy.unregister(key.fileobj).data
                assert worker.stdout
                if answer := worker.stdout.readline():
                    idle.append(worker)
                    yield name, json.loads(answer)
                else:
                    yield name, f"its process ended with status {worker.wait()}; out of memory?"
