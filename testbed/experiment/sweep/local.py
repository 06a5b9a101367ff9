"""Points in processes on this computer."""

from collections.abc import Generator, Iterable
from pathlib import Path
from typing import NamedTuple

from testbed.processes.pool import answers


class Order(NamedTuple):
    name: str
    settings: str
    out: Path
    """If it exists, the run there goes on."""
    force: bool


Endings = Generator[tuple[str, str | None], None, None]
"""Each point's name as it ends, and its error if it failed."""


def run_locally(orders: Iterable[Order], workers: int) -> Endings:
    requests = ((one.name, [one.settings, str(one.out), one.force]) for one in orders)
    return answers(f"{__package__}.worker", requests, workers)
