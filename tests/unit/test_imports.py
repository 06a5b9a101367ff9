import hashlib
import importlib
import json
import os
import py_compile
import sys

import pytest

from testbed import plugins
from testbed.core.errors import InputError
from testbed.plugins import imports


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


def edit(path, text):
    """As within one second, which Python's bytecode cache cannot see."""
    path.write_text(text)
    os.utime(path, (1e9, 1e9))
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture
def package(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    (folder / "lab").mkdir()
    (folder / "lab" / "__init__.py").touch()
    yield folder / "lab"
    for name in ("lab", "lab.mine"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("reference", ["lab/mine.py:made", "lab.mine:made"])
def test_an_edited_file_is_loaded_anew_and_its_hash_is_that_of_what_ran(reference, package):
    path = package / "mine.py"
    edit(path, "made = [0]")
    py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    for version in (1, 2):
        sha256 = edit(path, f"made = [{version}]")
        assert plugins.load("schemes", reference) == [version]
        assert imports.load(reference) is imports.load(reference)
        assert imports.fingerprints({"scheme": reference, "other": "sgd"}) == {"scheme": sha256}
    with imports.pinned():
        imports.load(reference)
        edit(path, "made = [3(")
        assert imports.load(reference) == [2]
        assert imports.fingerprints({"scheme": reference}) == {"scheme": sha256}
    with pytest.raises(InputError, match="SyntaxError"):
        imports.load(reference)
    edit(path, "renamed = [4]")
    with pytest.raises(InputError, match="defines no 'made'"):
        imports.load(reference)


@pytest.mark.parametrize("edited", [False, True])
def test_a_module_that_the_user_imported_is_kept_unless_it_was_edited(edited, package):
    (package / "mine.py").write_text("made = [1]")
    py_compile.compile(package / "mine.py")
    theirs = importlib.import_module("lab.mine").made
    if edited:
        edit(package / "mine.py", "made = [2]")
        assert imports.load("lab.mine:made") == sys.modules["lab"].mine.made == [2]
    else:
        assert imports.load("lab.mine:made") is theirs


def test_a_restricted_process_runs_only_what_was_allowed(folder):
    (folder / "good.py").write_text("one, two = 1, 2")
    (folder / "other.py").write_text("open('ran', 'w').close()")
    imports.restrict(["good.py:one"])
    assert imports.load(f"{folder}/good.py:one") == 1
    for reference in (f"{folder}/good.py:two", f"{folder}/other.py:one", "json:loads"):
        with pytest.raises(InputError, match=f"--allow {reference}"):
            imports.load(reference)
    assert not (folder / "ran").exists()
