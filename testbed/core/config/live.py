"""A class or function that Python hands over itself, such as a notebook's scheme.

It is used as it is, since loading its file again would lose whatever the program has set on it.
So its reference holds in this process alone.
"""

import re
import secrets
from typing import Any

from testbed.core.errors import InputError

_REFERENCE = re.compile(r"live_[0-9a-f]{8}:\w+")
_objects: dict[str, Any] = {}


def reference_to(given: Any) -> str:
    """The same for the same object, and not that of any other, here or in a stored run."""
    for reference, known in _objects.items():
        if known is given:
            return reference
    name = getattr(getattr(given, "func", given), "__name__", "")
    reference = f"live_{secrets.token_hex(4)}:{name if name.isidentifier() else 'scheme'}"
    _objects[reference] = given
    return reference


def is_live(reference: str) -> bool:
    return bool(_REFERENCE.fullmatch(reference))


def load(reference: str, setting: str = "scheme") -> Any:
    if reference not in _objects:
        name = reference.rpartition(":")[2]
        raise InputError(
            f"{setting}: {name} was given as a Python object, in another process; save it in a "
            f'file, and write {setting} = "path/file.py:{name}" in the experiment, or keep '
            "simulated nodes in one process with control.processes = 0"
        )
    return _objects[reference]
