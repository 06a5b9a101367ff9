"""Loading a user's own code.

Loading a reference runs code. A node gets its experiment over a socket, so it calls ``restrict``
first, and from then on loads only what its own command line allows.
"""

import shlex
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from testbed.core.config import live
from testbed.core.config.references import anchored, checked, is_file, is_reference
from testbed.core.errors import InputError, UserFacingError, suggest
from testbed.plugins import sources

_allowed: frozenset[str] | None = None
_pins: ContextVar[dict[str, sources.Loaded] | None] = ContextVar("pins", default=None)


def restrict(allowed: Iterable[str]) -> None:
    """From now on this process loads these references and no others."""
    global _allowed
    try:
        _allowed = frozenset(anchored(checked(reference), Path()) for reference in allowed)
    except ValueError as error:
        raise InputError(f"--allow: {error}") from error


def allows(reference: str) -> bool:
    return _allowed is None or reference in _allowed


def load(reference: str, setting: str = "") -> Any:
    """The object that a reference names, as its file has it now.

    ``setting`` is where it was given, for messages.
    """
    return live.load(reference) if live.is_live(reference) else _load(reference, setting)[0]


def fingerprints(settings: Mapping[str, str]) -> dict[str, str]:
    """SHA-256 of the code that ``load`` gives for each of these settings that names a file."""
    return {
        key: _load(text, key)[1]
        for key, text in settings.items()
        if is_reference(text) and not live.is_live(text)
    }


@contextmanager
def pinned() -> Iterator[None]:
    """Within it, a file stays as it was first loaded, so that one run has one version of it."""
    outer = _pins.get()
    token = _pins.set({} if outer is None else outer)
    try:
        yield
    finally:
        _pins.reset(token)


@contextmanager
def blamed(action: str) -> Iterator[None]:
    """Whatever a user's code raises becomes a short error, with the line that is theirs."""
    try:
        yield
    except UserFacingError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f" at {f.filename}:{f.lineno}" for f in frames if not _is_library(f.filename)]
        raise InputError(
            f"{action} failed{lines[-1] if lines else ''}: {type(error).__name__}: {error!s:.300}"
        ) from error


def _is_library(filename: str) -> bool:
    ours = str(Path(__file__).parents[1])
    return filename.startswith(("<", ours, str(Path(traceback.__file__).parent))) or (
        "site-packages" in filename
    )


def _load(reference: str, setting: str) -> tuple[Any, str]:
    where = f"{setting}: " if setting else ""
    try:
        reference = anchored(checked(reference), Path())
    except ValueError as error:
        raise InputError(f"{where}{error}") from error
    if not allows(reference):
        raise InputError(
            f"{where}this node runs only the code that it was started with; if you trust "
            f"this code, start the node with --allow {shlex.quote(reference)}"
        )
    place, _, name = reference.rpartition(":")
    pins = _pins.get()
    module, sha256 = loaded = (pins or {}).get(place) or _current(place, where)
    if pins is not None:
        pins[place] = loaded
    if not hasattr(module, name):
        remedy = suggest(name, [key for key in vars(module) if not key.startswith("_")] or [name])
        raise InputError(f"{where}{place} defines no '{name}'; {remedy}")
    return getattr(module, name), sha256


def _current(place: str, where: str) -> sources.Loaded:
    if is_file(place) and not Path(place).is_file():
        raise InputError(f"{where}there is no file {place}; correct the path")
    with blamed(f"{where}importing {place}"):
        try:
            return sources.from_file(place) if is_file(place) else sources.installed(place)
        except ModuleNotFoundError as error:
            if is_file(place) or not f"{place}.".startswith(f"{error.name}."):
                raise
            raise InputError(
                f"{where}there is no module '{place}'; install its package, "
                "or name its file as 'path/file.py:name'"
            ) from error
