import csv
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from testbed.records.tables import write_csv


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table.csv"


@given(st.text("a=+-@,;\"' \t\r\n\0\x0b\x0c\x1b\x1e\x85\xa0\u2028\u2029", max_size=8))
@example("a\r=1+1")
@example("  =1+1")
@example('a;"=1+1"')
def test_no_text_starts_a_row_or_a_formula(path, text):
    write_csv(path, [text, "b"], [[text, Path(f"{text}x")]])
    lines = path.read_bytes().decode().splitlines()
    assert len(lines) == 2 and not re.search(r"[\x00-\x1f\x7f-\x9f]", "".join(lines))
    assert [len(row) for row in csv.reader(lines)] == [3, 3]
    for separator in ",;":
        cells = [cell for row in csv.reader(lines, delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]


def test_numbers_and_plain_text_stay_as_they_are(path):
    row = [-1, -2.5, np.int64(-3), np.float32(-0.5), None, np.nan, 'é, "b"; c-d', [1, -2], "a\rb"]
    write_csv(path, "abcdefghi", [row])
    _, read = csv.reader(path.read_text().splitlines())
    assert read[:-1] == ["-1", "-2.5", "-3", "-0.5", "", "", 'é, "b"; c-d', "[1, -2]", r"a\rb"]
