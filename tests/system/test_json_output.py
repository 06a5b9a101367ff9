"""With --json, stdout is one object, whatever the user's code prints."""

import json

import pytest

from tests.support import cli

LOADER = """
import os, numpy as np
print("from an import")
def read(split):
    print("from a call")
    os.write(1, b"from below Python\\n")
    inputs = np.random.default_rng(len(split)).normal(size=(40, 2))
    return inputs, (inputs[:, 0] > 0) * 1
"""
EXPERIMENT = "devices = 2\nrounds = 2\n[data]\nsource = 'loader.py:read'\nclasses = 2\n"


@pytest.mark.parametrize(("verb", "key"), [("run", "rounds"), ("sweep", "finished")])
def test_what_a_loader_prints_goes_to_stderr(tmp_path, verb, key):
    (tmp_path / "loader.py").write_text(LOADER)
    (tmp_path / "e.toml").write_text(EXPERIMENT)
    command = verb, "e.toml", "--bench", "ideal", "--out", "out", "--json"
    result = cli(*command, cwd=tmp_path, process=True)
    assert result.returncode == 0 and json.loads(result.stdout)[key] > 0
    assert all(f"from {where}" in result.stderr for where in ("an import", "a call", "below"))


def test_an_error_after_such_a_print_is_one_object_too(tmp_path):
    (tmp_path / "loader.py").write_text("print('from an import')")
    (tmp_path / "e.toml").write_text(EXPERIMENT)
    result = cli("run", "e.toml", "--bench", "ideal", "--json", cwd=tmp_path)
    assert result.returncode == 2 and "defines no 'read'" in json.loads(result.stdout)["error"]


def test_a_figure_s_warnings_and_errors_leave_one_object(tmp_path):
    (tmp_path / "loader.py").write_text(LOADER)
    (tmp_path / "e.toml").write_text(EXPERIMENT)
    assert cli("sweep", "e.toml", "--bench", "ideal", "--out", "out", cwd=tmp_path).returncode == 0
    first, again = (cli("figure", "out", "--json", cwd=tmp_path) for _ in range(2))
    assert json.loads(first.stdout)["points"][0]["ci95_low"] is None and "one seed" in first.stderr
    assert again.returncode == 2 and "--force" in json.loads(again.stdout)["error"]


def test_help_stays_on_stdout():
    assert "--bench" in cli("run", "--json", "--help").stdout


def test_help_explains_arguments_and_has_plain_brackets():
    shown = cli("resume", "--help").stdout
    assert "DIR  The run's folder.  [required]" in shown and "\\" not in shown
