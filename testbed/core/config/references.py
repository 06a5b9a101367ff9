"""How a setting names a user's own code: ``package.module:name`` or ``path/file.py:name``."""

from pathlib import Path


def is_reference(text: str) -> bool:
    """As opposed to a built-in name."""
    return ":" in text


def checked(reference: str) -> str:
    """For a schema: raises ``ValueError`` unless it is well formed. Nothing is imported."""
    place, _, name = reference.strip().rpartition(":")
    is_module = all(part.isidentifier() for part in place.split("."))
    if not name.isidentifier() or not (is_module or is_file(place)) or "\0" in place:
        raise ValueError(
            f"{reference!r:.80} is not of the form 'package.module:name' or 'path/file.py:name'"
        )
    return reference.strip()


def anchored(reference: str, folder: Path) -> str:
    """With a file's path made absolute. A module's reference, or a plain name, stays as it is."""
    place, _, name = reference.rpartition(":")
    if not is_file(place):
        return reference
    return f"{(folder / Path(place).expanduser()).resolve()}:{name}"


def is_file(place: str) -> bool:
    return place.lower().endswith(".py")
