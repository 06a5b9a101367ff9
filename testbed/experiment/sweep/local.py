"""Points in processes on this computer."""

from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from testbed.processes.pool import answers


class Order(NamedTuple):
    name: str
    settings: str
    out: Path
    """If it exists, the run there goes on."""
    force: bool


class Ending(NamedTuple):
    error: str | None = None
    infeasible: bool = False


Endings = Generator[tuple[str, Ending], None, None]
"""With each point's name, as it ends."""


def run_locally(orders: Iterable[Order], workers: int) -> Endings:
    requests = ((one.name, [one.settings, str(one.out), one.force]) for one in orders)
    with closing(answers(f"{__package__}.worker", requests, workers)) as ended:
        for name, answer in ended:
            yield name, Ending(answer) if isinstance(answer, str) else Ending(*answer)
