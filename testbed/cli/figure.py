"""``testbed figure``."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json
from testbed.core.errors import InputError, one_line

_WARNINGS_SHOWN = 10
_Scale = Annotated[
    Literal["auto", "linear", "log"],
    typer.Option(help="Of that axis; 'auto' is logarithmic where the values call for it."),
]
_Label = Annotated[str | None, typer.Option(metavar="TEXT", help="Your own label for that axis.")]


def figure(
    sweep: Annotated[
        Path, typer.Argument(metavar="SWEEP", help="A sweep's folder, finished or not.")
    ],
    x: Annotated[
        str | None,
        typer.Option(
            "--x",
            metavar="KEY",
            help="A varied setting, or snr_db; by default the only one besides the scheme.",
        ),
    ] = None,
    y: Annotated[
        str | None,
        typer.Option(
            "--y",
            metavar="METRIC",
            help="Any number of a run's summary, such as accuracy, loss, aggregation_nmse_db, "
            "airtime_s or energy_j; by default the task's first metric.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A .pdf or .png, with a .csv beside it; figure.pdf in the sweep's folder.",
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=A,B,...",
            help="Keep only these values of a setting, in this order. SCHEME:KEY=A gives one "
            "scheme a value of its own, such as its tuned step size.",
        ),
    ] = None,
    lines: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY",
            help="The setting whose values are the lines; by default every other varied one.",
        ),
    ] = None,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LINE",
            help="Draw differences from this scheme, or KEY=VALUE, paired seed by seed.",
        ),
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VALUE=TEXT", help="Rename a scheme or another value, such as vanilla=Baseline."
        ),
    ] = None,
    x_label: _Label = None,
    y_label: _Label = None,
    math: Annotated[
        bool, typer.Option("--math", help="Set $...$ in labels as a formula, as TeX would.")
    ] = False,
    x_scale: _Scale = "auto",
    y_scale: _Scale = "auto",
    columns: Annotated[
        int, typer.Option(min=1, max=2, help="The width in IEEE columns: 3.5 or 7.16 inches.")
    ] = 1,
    height: Annotated[
        float | None,
        typer.Option(metavar="INCHES", help="From 1 to 10; by default 2.3 and the legend's."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace an earlier figure, but never another file.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Draw a paper's figure from a sweep, with 95% intervals over its seeds."""
    from testbed.records.figure.drawing import Look
    from testbed.records.figure.lines import Choices
    from testbed.records.figure.writing import write_figure

    if height is not None and not 1 <= height <= 10:
        raise InputError(f"--height {height:g}: give from 1 to 10 inches")
    out = out or sweep / "figure.pdf"
    choices = Choices(x, y, lines or (), where or (), against or ())
    look = Look(columns, height, x_label, y_label, x_scale, y_scale, math)
    chart, table, rows, warnings = write_figure(sweep, out, choices, look, label or (), force)
    for text in warnings[:_WARNINGS_SHOWN]:
        print(f"warning: {one_line(text)}", file=sys.stderr)
    if more := warnings[_WARNINGS_SHOWN:]:
        print(f"warning: and {len(more)} more; {table} has each status", file=sys.stderr)
    if as_json:
        drawn = {"x": chart.x, "y": chart.y, "against": chart.against or None, "points": rows}
        print_json({"figure": str(out), "table": str(table)} | drawn | {"warnings": warnings})
    else:
        print(f"Figure: {out}\nNumbers: {table}")
