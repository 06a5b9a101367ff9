"""The committed reference is what the code says now."""

import re

import pytest

import testbed
import testbed.testing
from docs.generate.markup import prose, table
from docs.generate.reference import FOLDER, PAGES
from tests.support import cli_json


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_up_to_date(name):
    if (FOLDER / name).read_text(encoding="utf-8") != PAGES[name]():
        pytest.fail(f"docs/reference/{name} is out of date; run `make reference` and commit it")


def test_every_public_name_is_explained():
    entries = dict(re.findall(r"^### `(\w+)`\n(.*?)^(?=#)", PAGES["api.md"](), re.M | re.S))
    assert entries.keys() == {*testbed.__all__, *testbed.testing.__all__} - {"__version__"}
    markup = re.compile(r"```.*?```|`.*?`|\*+[\w .]+\*+|\W", re.S)
    assert [name for name, text in entries.items() if not markup.sub("", text)] == []


def test_every_setting_that_init_writes_is_listed(tmp_path):
    cli_json("init", ".", cwd=tmp_path)
    written = "".join(path.read_text() for path in tmp_path.glob("*.toml"))
    keys = set(re.findall(r"^(?:# )?(\w+) = ", written, re.MULTILINE))
    assert len(keys) > 100
    assert keys - set(re.findall(r"(\w+)\]*`", PAGES["settings.md"]())) == set()


def test_a_formula_stays_text_in_a_table():
    row = table(["Meaning"], [[prose("|h| * g <= ``a * b``\nor _x_")]]).splitlines()[-1]
    assert row == r"| \|h\| \* g &lt;= `a * b` or \_x_ |"
