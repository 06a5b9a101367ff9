"""``testbed report``."""

from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json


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
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML page about runs and sweeps, with its figures as PDFs."""
    from testbed.records.report.writing import write_report

    page, figures = write_report(
        sources, out or (sources[0] if len(sources) == 1 else Path()) / "report"
    )
    if as_json:
        print_json({"page": str(page), "figures": list(map(str, figures))})
    else:
        print(f"Report: {page}")
