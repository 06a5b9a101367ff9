"""Which user of this computer is at the other end of a connection, as the kernel tells it."""

import os
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = 0
# A socket that its process has closed is listed as root's, so no other state counts.
_ESTABLISHED, _LISTENING = "01", "0A"
_CREDENTIALS = struct.Struct("iII")

Place = tuple[str, int]
_NOWHERE = ("0.0.0.0", 0)


class _End(NamedTuple):
    user: int
    inode: int


def callers(port: int) -> dict[int, int | None]:
    """For each connection that has been accepted at this port: its inode, and who dialled."""
    ends = _ends()
    return {
        end.inode: ends[far, near].user if (far, near) in ends else None
        for (near, far), end in ends.items()
        if near[1] == port and far != _NOWHERE and end.inode
    }


def descriptors() -> dict[int, int]:
    """Of this process's sockets, by inode."""
    found = {}
    for path in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            kind, _, inode = str(path.readlink()).partition(":")
            if kind == "socket":
                found[int(inode.strip("[]"))] = int(path.name)
    return found


def hang_up(descriptor: int, inode: int) -> None:
    """Unless the descriptor has passed to another connection meanwhile."""
    with suppress(OSError), _copy(descriptor) as connection:
        if os.fstat(connection.fileno()).st_ino == inode:
            connection.shutdown(socket.SHUT_RDWR)


def answerer(descriptor: int) -> int | None:
    """Who has accepted a connection that we dialled, if it still stands."""
    with suppress(OSError, KeyError), _copy(descriptor) as connection:
        return _ends()[connection.getpeername(), connection.getsockname()].user
    return None


def listener(place: Place) -> int | None:
    """Who listens at an address and port."""
    ends = _ends()
    end = ends.get((place, _NOWHERE)) or ends.get(((_NOWHERE[0], place[1]), _NOWHERE))
    return end.user if end else None


def holder(name: str) -> int | None:
    """Who listens at an abstract Unix socket, given as ``@name``."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        probe.connect(f"\0{name[1:]}")
        told = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        return _CREDENTIALS.unpack(told)[1]
    return None


def _copy(descriptor: int) -> socket.socket:
    return socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM)


def _ends() -> dict[tuple[Place, Place], _End]:
    """This computer's TCP sockets, by their own place and their peer's."""
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:])
    return {
        (_place(row[1]), _place(row[2])): _End(int(row[7]), int(row[9]))
        for row in rows
        if row[3] in (_ESTABLISHED, _LISTENING)
    }


def _place(text: str) -> Place:
    host, port = (int(part, 16) for part in text.split(":"))
    return socket.inet_ntoa(host.to_bytes(4, sys.byteorder)), port
