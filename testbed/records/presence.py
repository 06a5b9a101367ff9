"""Whether a run is going, told without taking its lock, which could turn a resume away.

The kernel can be asked about a record lock, but not about a ``flock``. So a run holds both.
"""

import fcntl
import struct
from contextlib import suppress
from pathlib import Path
from typing import IO

_FLOCK = struct.Struct("hhqqi4x")
_WHOLE_FILE = _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0)


def show_presence(lock: IO[str]) -> None:
    """Until the file is closed. On NFS this is refused, as the flock is a record lock already."""
    with suppress(OSError):
        fcntl.fcntl(lock, fcntl.F_OFD_SETLK, _WHOLE_FILE)


def is_present(lock: Path) -> bool:
    with suppress(OSError), lock.open("rb") as file:
        return _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_OFD_GETLK, _WHOLE_FILE))[0] != fcntl.F_UNLCK
    return False
