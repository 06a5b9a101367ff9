import json

import pytest

from testbed.core import imports
from testbed.core.errors import InputError


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(imports, "_allowed", None)
    return tmp_path


def test_a_module_and_a_file_named_like_it(folder):
    (folder / "json.py").write_bytes(b"\xef\xbb\xbfloads = []\r\n")
    assert imports.load("json:loads") is json.loads
    assert imports.load("json.py:loads") == []
    assert imports.load("json.py:loads") is imports.load(f"{folder}/json.py:loads")


@pytest.mark.parametrize(
    ("reference", "text", "message"),
    [
        ("mine.py", "", "is not of the form"),
        ("other.py:Net", "", "no file .*other.py"),
        ("absent.package:Net", "", "no module 'absent.package'"),
        ("mine.py:Net", "class Nets: ...", "defines no 'Net'.*Nets"),
        ("mine.py:Net", "\nimport absent", r"mine.py:2: ModuleNotFoundError"),
        ("mine.py:Net", "def (", r"SyntaxError.*line 1"),
    ],
)
def test_a_failure_is_named(reference, text, message, folder):
    (folder / "mine.py").write_text(text)
    for _ in range(2):
        with pytest.raises(InputError, match=f"learning.model: .*{message}"):
            imports.load(reference, "learning.model")


def test_a_restricted_process_runs_only_what_was_allowed(folder):
    (folder / "good.py").write_text("one, two = 1, 2")
    (folder / "other.py").write_text("open('ran', 'w').close()")
    imports.restrict(["good.py:one"])
    assert imports.load(f"{folder}/good.py:one") == 1
    for reference in (f"{folder}/good.py:two", f"{folder}/other.py:one", "json:loads"):
        with pytest.raises(InputError, match=f"--allow {reference}"):
            imports.load(reference)
    assert not (folder / "ran").exists()
