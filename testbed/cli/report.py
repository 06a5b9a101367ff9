"""``testbed report``."""

from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json
from testbed.core.errors import one_line

_UNFINISHED_SHOWN = 5


def report(
    sources: Annotated[
        list[Path], typer.Argument(metavar="RUN_OR_SWEEP...", help="Folders, finished or not.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="A folder, or FILE.html for the page alone; 'report' in a single source's folder.",
        ),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="GROUP",
            help="The reference for paired differences: a scheme, KEY=VALUE or a group's number; "
            "by default the first scheme.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML page about runs and sweeps, with its figures as PDFs."""
    from testbed.records.report.writing import write_report

    page, figures, comparisons, unfinished = write_report(
        sources, out or (sources[0] if len(sources) == 1 else Path()) / "report", against
    )
    if as_json:
        begun = [{"folder": str(r.path), "state": r.state, "rounds": r.rounds} for r in unfinished]
        files = {"page": str(page), "figures": list(map(str, figures))}
        compared = [one.as_json() for one in comparisons]
        print_json(files | {"comparisons": compared, "unfinished": begun})
    else:
        for run in unfinished[:_UNFINISHED_SHOWN]:
            print(f"Unfinished: {one_line(str(run.path))} ({run.state}, {run.progress} rounds)")
        print(f"Report: {page}")
