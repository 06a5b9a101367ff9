"""A user's code that is split over several files."""

import hashlib
import os
import pickle
import py_compile
import shutil
import sys

import pytest

from testbed.core.errors import InputError
from testbed.plugins import imports


def write(folder, files):
    """All within one second, which Python's bytecode cache cannot see."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        os.utime(folder / name, (1e9, 1e9))
    return f"{folder / next(iter(files))}:get"


def checksum(reference):
    loaded = imports.fingerprints({"code": reference})
    assert loaded == imports.fingerprints_on_disk({"code": reference, "plain": "softmax"})
    return loaded["code"]


def getting(statement, value):
    return f"{statement}\ndef get(): return {value}"


X = "X = 1"
FROM_TASK = getting("from app.task import X", "X")
# The first file is named, and the last has the value.
LAYOUTS = {
    "import": {"net.py": getting("import helper", "helper.X"), "helper.py": X},
    "odd name": {"my-net.v2.py": getting("from layers import *", "X"), "layers.py": X},
    "lazy": {
        "net.py": "def get():\n from a import f\n return f()",
        "a.py": "def f():\n import b\n return b.X",
        "b.py": X,
    },
    "package": {
        "net.py": getting("from pkg.sub import X", "X"),
        "pkg/__init__.py": "",
        "pkg/sub.py": X,
    },
    "bare folders": {"net.py": getting("import a.b.c", "a.b.c.X"), "a/b/c.py": X},
    "alias": {"net.py": getting("import a.b.c as c", "c.X"), "a/b/c.py": X},
    "member": {"net.py": getting("from pkg import sub", "sub.X"), "pkg/sub.py": X},
    "star": {
        "net.py": getting("from pkg import *", "sub.X"),
        "pkg/__init__.py": "__all__ = ['sub']",
        "pkg/sub.py": X,
    },
    "a name over its module": {
        "net.py": getting("import pkg.X", "pkg.X"),
        "pkg/__init__.py": "from .X import X",
        "pkg/X.py": X,
    },
    "back out of a package": {
        "net.py": getting("from pkg.sub import X", "X"),
        "pkg/sub.py": "from utils import X",
        "pkg/utils.py": "",
        "utils.py": X,
    },
    "relative": {
        "app/nets/net.py": getting("from ..task import X", "X"),
        "app/__init__.py": "",
        "app/task.py": X,
    },
    "relative, no package": {"net.py": getting("from . import helper", "helper.X"), "helper.py": X},
    "flower": {"app/client_app.py": FROM_TASK, "app/__init__.py": "", "app/task.py": X},
    "flower, no package": {"app/client_app.py": FROM_TASK, "app/task.py": X},
    "exported": {
        "app/client.py": FROM_TASK,
        "app/__init__.py": "from .client import get",
        "app/task.py": X,
    },
    "the package itself": {"app/__init__.py": FROM_TASK, "app/task.py": X},
    "beside, in a package": {
        "app/net.py": getting("from task import X", "X"),
        "app/__init__.py": "",
        "app/task.py": X,
    },
    "beside the package": {
        "app/net.py": getting("from common import X", "X"),
        "app/__init__.py": "",
        "common.py": X,
    },
    "circular": {
        "net.py": "import a\nY = 0\ndef get(): return a.f()",
        "a.py": "import net, b\ndef f(): return net.Y + b.X",
        "b.py": X,
    },
    "named like its package": {
        "net.py": getting("from net.sub import X", "X"),
        "net/__init__.py": "",
        "net/sub.py": X,
    },
    "by name": {
        "net.py": getting("import importlib.util", "importlib.import_module('a.b').X"),
        "a/b.py": X,
    },
    "reloaded": {"net.py": getting("import importlib, a", "importlib.reload(a).X"), "a.py": X},
    "over an installed one": {"net.py": getting("from rich import X", "X"), "rich.py": X},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_neighbour_is_found_counted_and_loaded_anew(layout, tmp_path):
    files, path, modules = LAYOUTS[layout], list(sys.path), set(sys.modules)
    reference, last = write(tmp_path / "one", files), list(files)[-1]
    py_compile.compile(tmp_path / "one" / last)
    first = checksum(reference)
    assert imports.load(reference)() == 1 and checksum(reference) == first
    assert pickle.loads(pickle.dumps(imports.load(reference))) is imports.load(reference)
    shutil.copytree(tmp_path / "one", tmp_path / "a copy.v2")
    copy = reference.replace("/one/", "/a copy.v2/")
    assert checksum(copy) == first
    write(tmp_path / "one", {last: "X = 2"})
    assert [imports.load(one)() for one in (reference, copy)] == [2, 1]
    assert checksum(reference) != first
    assert sys.path == path
    assert all(name.startswith("_testbed_user_") for name in set(sys.modules) - modules)


ALONE = {
    "standard and the product's": {
        "net.py": "import random, numpy, testbed\nget = random.seed, numpy.pi, testbed.Plan",
        "random.py": "1/0",
        "numpy.py": "1/0",
        "testbed.py": "1/0",
    },
    "named like its library": {"rich.py": "from rich import get_console as get"},
    "in a folder named so": {"rich/table.py": "from rich.table import Table as get"},
    "a folder of logs": {"net.py": "from rich import get_console as get", "rich/log.txt": ""},
    "in a package": {
        "app/net.py": "from rich import get_console as get",
        "app/__init__.py": "1/0",
        "app/rich.py": "1/0",
    },
    "only as a script": {
        "net.py": 'get = 1\nif __name__ == "__main__":\n import plots',
        "plots.py": "",
    },
}


@pytest.mark.parametrize("layout", ALONE)
def test_a_file_that_imports_no_neighbour_has_its_own_checksum(layout, tmp_path):
    files = ALONE[layout]
    text = next(iter(files.values()))
    assert checksum(write(tmp_path, files)) == hashlib.sha256(text.encode()).hexdigest()


def test_the_programs_own_module_of_that_name_is_neither_used_nor_touched(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "helper", os)
    assert imports.load(write(tmp_path, LAYOUTS["import"]))() == 1
    assert sys.modules["helper"] is os


def test_the_files_of_a_folder_share_their_modules(tmp_path):
    model = write(tmp_path, {"model.py": "class get: ..."})
    task = write(tmp_path, {"task.py": "from model import get"})
    assert imports.load(model) is imports.load(task)


def test_a_run_keeps_the_neighbour_that_it_has_hashed_though_it_imports_it_later(tmp_path):
    reference = write(tmp_path, LAYOUTS["lazy"])
    with imports.pinned() as pins:
        imports.load(reference)
    write(tmp_path, {"b.py": "X = 2"})
    assert imports.load(reference)() == 2
    with imports.pinned(pins):
        assert imports.load(reference)() == 1


def test_a_neighbour_that_comes_or_goes_is_noticed(tmp_path):
    optional = "try:\n from extra.sub import get\nexcept ImportError:\n get = 0"
    reference = write(tmp_path, {"net.py": optional})
    assert imports.load(reference) == 0
    write(tmp_path, {"extra/sub.py": "get = 1"})
    assert imports.load(reference) == 1
    (tmp_path / "extra" / "sub.py").unlink()
    assert imports.load(reference) == 0


def test_a_module_whose_name_is_computed_is_loaded_anew_too(tmp_path):
    text = (
        "from importlib import import_module as load\ndef get(it): return load(it, __package__).X"
    )
    reference = write(tmp_path, {"net.py": text})
    for value in (1, 2):
        write(tmp_path, {"nets/deep.py": f"X = {value}"})
        assert [imports.load(reference)(name) for name in ("nets.deep", ".nets.deep")] == [
            value
        ] * 2


def test_a_packages_module_without_source_is_left_to_python(tmp_path):
    files = {"net.py": "from pkg.fast import X\nfrom pkg import other\nget = X + other.X"}
    reference = write(tmp_path, files | {"pkg/__init__.py": "", "source.py": X})
    for name in ("fast", "other"):
        py_compile.compile(tmp_path / "source.py", tmp_path / "pkg" / f"{name}.pyc")
    assert imports.load(reference) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n1 / 0", "helper.py:2: ZeroDivisionError"),
        ("\n\ndef (", "helper.py:3: SyntaxError"),
        ("import absent", "helper.py:1: ModuleNotFoundError: No module named 'absent'"),
        ("import net.absent", "helper.py:1: ModuleNotFoundError: No module named 'net.absent'"),
        ("from .absent import X", "helper.py:1: ModuleNotFoundError: No module named '.absent'"),
        ("from .. import X", "helper.py:1: ImportError: attempted relative import beyond"),
    ],
)
def test_a_failure_names_the_neighbour_and_its_line(text, message, tmp_path):
    reference = write(tmp_path, LAYOUTS["import"] | {"helper.py": text})
    for _ in range(2):
        with pytest.raises(InputError, match=f"at {tmp_path}/{message}"):
            imports.load(reference)


def test_allowing_a_file_lets_no_message_name_its_neighbours(tmp_path, monkeypatch):
    monkeypatch.setattr(imports, "_allowed", None)
    reference = write(tmp_path, LAYOUTS["import"] | {"other.py": "1/0"})
    imports.restrict([reference])
    assert imports.load(reference)() == 1
    for other in (f"{tmp_path}/helper.py:X", "helper:X", f"{tmp_path}/other.py:X"):
        with pytest.raises(InputError, match="--allow"):
            imports.load(other)


def test_a_recorded_checksum_of_the_file_alone_holds_while_that_file_does(tmp_path):
    files = LAYOUTS["import"]
    code = {"code": write(tmp_path, files)}
    alone = {"code": hashlib.sha256(files["net.py"].encode()).hexdigest(), "data": "0"}
    whole = alone | imports.fingerprints(code)
    assert imports.with_neighbours(code, alone) == whole != alone
    write(tmp_path, {"helper.py": "X = 2"})
    assert imports.with_neighbours(code, whole) == whole
    write(tmp_path, {"net.py": "import helper"})
    assert imports.with_neighbours(code, alone) == alone
