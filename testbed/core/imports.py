"""A user's own code, named as ``package.module:name`` or ``path/file.py:name``.

Loading a reference runs code. A node gets its experiment over a socket, so it calls ``restrict``
first, and from then on loads only what its own command line allows.
"""

import hashlib
import importlib.machinery
import importlib.util
import shlex
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from testbed.core.errors import InputError, UserFacingError
from testbed.core.plugins import suggest

_allowed: frozenset[str] | None = None


def is_reference(text: str) -> bool:
    """As opposed to a built-in name."""
    return ":" in text


def checked(reference: str) -> str:
    """For a schema: raises ``ValueError`` unless it is well formed. Nothing is imported."""
    place, _, name = reference.strip().rpartition(":")
    is_module = all(part.isidentifier() for part in place.split("."))
    if not name.isidentifier() or not (is_module or _is_file(place)) or "\0" in place:
        raise ValueError(
            f"{reference!r:.80} is not of the form 'package.module:name' or 'path/file.py:name'"
        )
    return reference.strip()


def anchored(reference: str, folder: Path) -> str:
    """With a file's path made absolute. A module's reference, or a plain name, stays as it is."""
    place, _, name = reference.rpartition(":")
    if not _is_file(place):
        return reference
    return f"{(folder / Path(place).expanduser()).resolve()}:{name}"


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
    """The object that a reference names. ``setting`` is where it was given, for messages."""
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
    if _is_file(place) and not Path(place).is_file():
        raise InputError(f"{where}there is no file {place}; correct the path")
    with blamed(f"{where}importing {place}"):
        module = _from_file(place) if _is_file(place) else _installed(place, where)
    if not hasattr(module, name):
        remedy = suggest(name, [key for key in vars(module) if not key.startswith("_")] or [name])
        raise InputError(f"{where}{place} defines no '{name}'; {remedy}")
    return getattr(module, name)


def fingerprints(settings: Mapping[str, str]) -> dict[str, str]:
    """SHA-256 of the file behind each of these settings that names the user's own code."""
    found = {}
    for setting, reference in settings.items():
        if is_reference(reference):
            load(reference, setting)
            place = anchored(reference, Path()).rpartition(":")[0]
            file = place if _is_file(place) else getattr(sys.modules[place], "__file__", None)
            found[setting] = hashlib.sha256(Path(file).read_bytes() if file else b"").hexdigest()
    return found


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


def _is_file(place: str) -> bool:
    return place.lower().endswith(".py")


def _is_library(filename: str) -> bool:
    ours = str(Path(__file__).parents[1])
    return filename.startswith(("<", ours, str(Path(traceback.__file__).parent))) or (
        "site-packages" in filename
    )


def _installed(name: str, where: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise InputError(
            f"{where}there is no module '{name}'; install its package, "
            "or name its file as 'path/file.py:name'"
        ) from error


def _from_file(path: str) -> ModuleType:
    """Run once in a process, under a name that no other file or package has."""
    name = f"_testbed_user_{hashlib.sha256(path.encode()).hexdigest()[:16]}"
    if name not in sys.modules:
        loader = importlib.machinery.SourceFileLoader(name, path)
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
