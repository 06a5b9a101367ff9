"""Running a user's code anew, for code that may have trained an object in a module's globals."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from testbed.core.config.references import is_file
from testbed.plugins import folders, imports

_NEVER = ("sim_backend", "firmware_configs", "flwr", "_testbed_user_")
"""Wherever they lie: those that the product holds objects of, and those that a folder keeps."""
_brought_in: set[str] = set()


def forget(reference: str) -> None:
    """Its module runs anew when it is next loaded, with those that were imported ``noting``."""
    place = reference.rpartition(":")[0]
    if imports.is_pinned(place):
        return
    if is_file(place):
        folders.forget(Path(place).parent)
    elif place != "__main__":
        _brought_in.add(place)
    while _brought_in:
        package, _, child = (name := _brought_in.pop()).rpartition(".")
        module = sys.modules.pop(name, None)
        # Or `from package import child` would find the old one.
        if module and package in sys.modules and vars(sys.modules[package]).get(child) is module:
            delattr(sys.modules[package], child)


@contextmanager
def noting(reference: str) -> Iterator[None]:
    """The Python files that it imports from outside the libraries, or from its own package."""
    before, package = set(sys.modules), reference.rpartition(":")[0].partition(".")[0]
    try:
        yield
    finally:
        for name in sys.modules.keys() - before:
            file = str(getattr(sys.modules[name], "__dict__", {}).get("__file__"))
            is_own = name.partition(".")[0] == package or not imports.is_library(file)
            if (
                is_own
                and is_file(file)
                and Path(file).is_absolute()
                and not name.startswith(_NEVER)
            ):
                _brought_in.add(name)
