"""Backends, benches and the parts that users replace are found by name, through entry points."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any, Literal

from testbed.core.config.references import is_reference
from testbed.core.errors import InputError, suggest
from testbed.plugins import imports

Group = Literal[
    "backends",
    "benches",
    "channels",
    "drivers",
    "emulators",
    "overlays",
    "schemes",
    "stages",
    "tasks",
]


def names(group: Group) -> list[str]:
    return sorted(entry_points(group=f"testbed.{group}").names)


_names_at_first = cache(names)


def exists(group: Group, name: str) -> bool:
    """Listing reads every installed package, so only a name that is new causes another."""
    return name in _names_at_first(group) or name in names(group)


def load(group: Group, name: str) -> Any:
    """An entry point, or the user's own ``path/file.py:name``."""
    return imports.load(name) if is_reference(name) else _entry_point(group, name)


@cache
def _entry_point(group: Group, name: str) -> Any:
    found = entry_points(group=f"testbed.{group}", name=name)
    if not found:
        raise InputError(f"'{name}' is not among the {group}; {suggest(name, names(group))}")
    return found[name].load()
