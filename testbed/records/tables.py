"""Tables as CSV files that a spreadsheet opens safely."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from testbed.records.run_folder import FORMAT_VERSION, write_whole

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """The last column is the format's version. A value that is missing leaves its cell empty."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*header, "format_version"])
    writer.writerows([*map(_cell, row), FORMAT_VERSION] for row in rows)
    write_whole(path, text.getvalue().encode())


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.8g}"
    return value
