"""A run's progress on stderr: a live bar in a terminal, and ten plain lines in a log."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from testbed.core.errors import one_line
from testbed.records.metrics import as_text, metrics_in


@contextmanager
def round_progress(
    label: str, rounds: int, folder: Path
) -> Iterator[Callable[[dict[str, Any]], None]]:
    console = Console(stderr=True)
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=None),
        MofNCompleteColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        TimeRemainingColumn(compact=True),
        console=console,
        disable=not console.is_terminal,
        refresh_per_second=4,
    )
    bar = progress.add_task(label, total=rounds, status="starting the bench")
    tested, hint = "", f"Watch it with: testbed watch {one_line(shlex.quote(str(folder)))}"

    def show(record: dict[str, Any]) -> None:
        nonlocal tested, hint
        index = record["round"]
        if hint and index < rounds:
            console.print(hint, markup=False, highlight=False, soft_wrap=True)
        hint = ""
        name, value = next(iter(metrics_in(record).items()), ("", None))
        if value is not None:
            tested = f"  {name.replace('_', ' ')} {as_text(value, 3)}"
        loss = "" if record["loss"] is None else f"loss {as_text(record['loss'], 3)}"
        status = f"{loss}{tested}".strip()
        for event in record.get("events", ()):
            console.print(f"round {index}: {event}", markup=False, highlight=False, soft_wrap=True)
        progress.update(bar, completed=index, status=status)
        if not console.is_terminal and index * 10 // rounds > (index - 1) * 10 // rounds:
            print(f"round {index}/{rounds}  {status}", file=sys.stderr)

    with progress:
        yield show
