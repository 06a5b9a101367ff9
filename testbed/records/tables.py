"""Tables as CSV files that a spreadsheet opens safely."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from numbers import Number
from pathlib import Path
from typing import Any

from testbed.records.run_folder import FORMAT_VERSION, write_whole

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# Where the comma is the decimal mark, a spreadsheet starts a cell at each semicolon, quoted or not.
_FORMULA_STARTS = re.compile(
    r"""(?:^|(?<=;))(?=[\s"\u200b-\u200f\u2060\ufeff]*[-=+@\uff0d\uff1d\uff0b\uff20])"""
)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    write_whole(path, as_csv(header, rows))


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """The last column is the format's version. A value that is missing leaves its cell empty.

    In text, control characters are written as escapes, and an apostrophe disarms a formula.
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*map(_cell, header), "format_version"])
    writer.writerows([*map(_cell, row), FORMAT_VERSION] for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.8g}"
    if value is None or isinstance(value, Number):
        return value
    text = _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(value))
    return _FORMULA_STARTS.sub("'", text)
