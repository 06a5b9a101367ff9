"""The figure's file and its table. Nothing but an earlier figure is ever replaced."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from testbed.core.errors import InputError
from testbed.records.figure.drawing import MAKER, Look, rendered
from testbed.records.figure.lines import Chart, Choices, chart_of
from testbed.records.figure.points import read_points
from testbed.records.figure.wording import Wording
from testbed.records.run_folder import write_whole
from testbed.records.sweep_folder import Row
from testbed.records.tables import as_csv

_KINDS = ("pdf", "png")
_LAST_COLUMNS = b",mean,ci95_low,ci95_high,seeds,status,skipped,format_version"


class Written(NamedTuple):
    chart: Chart
    table: Path
    rows: list[Row]
    warnings: list[str]


def write_figure(
    sweep: Path, out: Path, choices: Choices, look: Look, labels: Sequence[str], force: bool
) -> Written:
    kind = out.suffix.lower().removeprefix(".")
    if kind not in _KINDS or out.is_dir():
        raise InputError(f"--out {out}: name a file that ends in .pdf or .png, such as figure.pdf")
    chart = chart_of(read_points(sweep), choices)
    wording, table = Wording(chart, labels), out.with_suffix(".csv")
    rows = _rows(chart, wording)
    numbers = as_csv(list(rows[0]), (list(row.values()) for row in rows))
    _require_replaceable(out, table, numbers, force)
    picture, warnings = rendered(chart, wording, look, kind)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_whole(table, numbers)
        write_whole(out, picture)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}; choose another --out") from error
    return Written(chart, table, rows, _omissions(chart, wording) + warnings)


def _rows(chart: Chart, wording: Wording) -> list[Row]:
    def known(value: Any) -> Any:
        return None if isinstance(value, float) and math.isnan(value) else value

    return [
        {
            "line": wording.line(line),
            **line.settings,
            **chart.own_settings(line, cell),
            chart.along: cell.setting,
            chart.x: known(cell.x),
            "metric": chart.y,
            "against": wording.reference or None,
            "mean": known(cell.estimate.mean),
            "ci95_low": known(cell.estimate.ends[0]),
            "ci95_high": known(cell.estimate.ends[1]),
            "seeds": cell.estimate.samples,
            "status": cell.status,
            "skipped": cell.reasons or None,
        }
        for line in chart.lines
        for cell in line.cells
    ]


def _omissions(chart: Chart, wording: Wording) -> list[str]:
    said = []
    for line in chart.lines:
        name = f"{wording.line(line)} at " if line.settings else ""
        for cell in line.cells:
            place = f"{name}{chart.along}={wording.value(chart.along, cell.setting)}"
            if skipped := cell.skipped.total():
                seeds = skipped + cell.estimate.samples
                said.append(f"{place}: skipped {skipped} of {seeds} seeds ({cell.reasons})")
            elif chart.is_numeric and math.isnan(cell.x):
                said.append(f"{place}: not drawn, as its runs recorded no SNR")
    if all(cell.estimate.samples < 2 for line in chart.lines for cell in line.cells):
        said.insert(0, "one seed gives no interval; repeat the sweep's command with --seeds 5")
    return said


def _require_replaceable(out: Path, table: Path, numbers: bytes, force: bool) -> None:
    """A table that already has these numbers may stay, so a PDF and a PNG can share it."""
    for path in (out, table):
        if not (path.exists() or path.is_symlink()):
            continue
        content = path.read_bytes() if path.is_file() else b""
        header = content.partition(b"\n")[0].rstrip()
        if not (MAKER.encode() in content if path == out else header.endswith(_LAST_COLUMNS)):
            raise InputError(
                f"{path} exists, and `testbed figure` did not write it; give --out another name"
            )
        if not force and content != numbers:
            raise InputError(f"{path} exists already; give --out another file, or add --force")
