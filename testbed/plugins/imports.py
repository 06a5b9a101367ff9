"""Loading a user's own code.

Loading a reference runs code. A node gets its experiment over a socket, so it calls ``restrict``
first, and from then on loads only what its own command line allows, with what that imports.
"""

import hashlib
import shlex
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from testbed.core.config import live
from testbed.core.config.references import anchored, checked, is_file, is_reference
from testbed.core.errors import InputError, UserFacingError, suggest
from testbed.plugins import folders, sources
from testbed.plugins.neighbours import Neighbours


@dataclass
class Pins:
    """The version of the code that one run has."""

    by_place: dict[str, sources.Loaded] = field(default_factory=dict)
    by_folder: dict[Path, folders.Folder] = field(default_factory=dict)


_OURS = str(Path(__file__).parents[1])
_allowed: frozenset[str] | None = None
_pins: ContextVar[Pins | None] = ContextVar("pins", default=None)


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


def is_pinned(place: str) -> bool:
    return place in (_pins.get() or Pins()).by_place


def fingerprints(settings: Mapping[str, str]) -> dict[str, str]:
    """SHA-256 of the code that ``load`` gives for each of these settings that names any.

    That of a file covers the neighbours that it imports.
    """
    return {
        key: _load(text, key)[1]
        for key, text in settings.items()
        if is_reference(text) and not live.is_live(text)
    }


def fingerprints_on_disk(settings: Mapping[str, str]) -> dict[str, str]:
    """Likewise, without running the code. What is not on this computer is left out."""
    found = {}
    for key, text in settings.items():
        place = text.rpartition(":")[0]
        with suppress(OSError, ImportError):
            if is_file(place):
                found[key] = Neighbours(Path(place).parent).checksum(Path(place))
            elif place and (spec := find_spec(place)) and spec.origin:
                found[key] = hashlib.sha256(Path(spec.origin).read_bytes()).hexdigest()
    return found


def with_neighbours(settings: Mapping[str, str], recorded: Mapping[str, str]) -> dict[str, str]:
    """A record's checksums. One that is of a file alone vouches for no neighbour, so while that
    file is unchanged it stands for whichever the file has now."""
    widened = dict(recorded)
    for key in settings.keys() & recorded.keys():
        if is_file(place := settings[key].rpartition(":")[0]):
            with suppress(OSError):
                if hashlib.sha256(Path(place).read_bytes()).hexdigest() == recorded[key]:
                    widened |= fingerprints_on_disk({key: settings[key]})
    return widened


@contextmanager
def pinned(earlier: Pins | None = None) -> Iterator[Pins]:
    """Within it, a file stays as it was first loaded, so that one run has one version of it.

    It can go on with what an ``earlier`` one gave.
    """
    pins = earlier or _pins.get() or Pins()
    token = _pins.set(pins)
    try:
        yield pins
    finally:
        _pins.reset(token)


@contextmanager
def blamed(action: str) -> Iterator[None]:
    """Whatever a user's code raises becomes a short error, with the line that is theirs."""
    try:
        yield
    except UserFacingError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        if isinstance(error, SystemExit) and frames[-1].filename.startswith(_OURS):
            raise  # A signal's handler is ending this process.
        lines = [f" at {f.filename}:{f.lineno}" for f in frames if not is_library(f.filename)]
        if isinstance(error, SyntaxError) and error.lineno and not is_library(str(error.filename)):
            lines.append(f" at {error.filename}:{error.lineno}")
        raise InputError(
            f"{action} failed{lines[-1] if lines else ''}: {type(error).__name__}: {error!s:.300}"
        ) from error


def is_library(filename: str) -> bool:
    return filename.startswith(("<", _OURS, str(Path(traceback.__file__).parent))) or (
        "site-packages" in filename or "dist-packages" in filename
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
    pins = _pins.get() or Pins()
    if place not in pins.by_place:
        pins.by_place[place] = _current(place, where, pins)
    module, sha256 = pins.by_place[place]
    if not hasattr(module, name):
        remedy = suggest(name, [key for key in vars(module) if not key.startswith("_")] or [name])
        raise InputError(f"{where}{place} defines no '{name}'; {remedy}")
    return getattr(module, name), sha256


def _current(place: str, where: str, pins: Pins) -> sources.Loaded:
    if is_file(place) and not Path(place).is_file():
        raise InputError(f"{where}there is no file {place}; correct the path")
    with blamed(f"{where}importing {place}"):
        try:
            return _from_file(Path(place), pins) if is_file(place) else sources.installed(place)
        except ModuleNotFoundError as error:
            if is_file(place) or not f"{place}.".startswith(f"{error.name}."):
                raise
            raise InputError(
                f"{where}there is no module '{place}'; install its package, "
                "or name its file as 'path/file.py:name'"
            ) from error


def _from_file(file: Path, pins: Pins) -> sources.Loaded:
    if file.parent not in pins.by_folder:
        pins.by_folder[file.parent] = folders.current(file.parent)
    return pins.by_folder[file.parent].load(file)
