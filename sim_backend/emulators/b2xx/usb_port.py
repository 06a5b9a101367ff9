"""A device's end of the emulated USB: its endpoints, and who has claimed its interfaces."""

import contextlib
import itertools
import select
import socket
import struct
from collections import defaultdict, deque
from collections.abc import Callable
from pathlib import Path

_SETUP = struct.Struct("<BBHHH")
_CLAIM, _RELEASE = 0x7E, 0x7F
_ACCESS_DENIED, _BUSY, _STALLED = b"\x03", b"\x06", b"\x09"
_LARGEST_PACKET = 2**14
_PACKETS_AT_ONCE = 256

Control = Callable[[int, int, int, int, bytes], bytes | None]
"""From a request, its value, index, length and data to its answer, or to ``None`` for a stall."""

_numbers = itertools.count()


class UsbPort:
    """For one thread. ``take`` gets each bulk packet with its endpoint."""

    def __init__(self, control: Control, take: Callable[[int, bytes], None]) -> None:
        self.permitted = True
        """Whether udev lets the user open the device."""
        self._control, self._take = control, take
        self._listener: socket.socket | None = None
        self._endpoints: dict[socket.socket, int | None] = {}
        self._claims: dict[int, socket.socket] = {}
        self._outgoing: dict[int | None, deque[bytes]] = defaultdict(deque)

    def plug(self, bus: Path, vendor_id: int, product_id: int) -> None:
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        # It shows on the bus only once it answers.
        self._path = bus / f"{vendor_id:04x}-{product_id:04x}-{next(_numbers)}"
        hidden = self._path.with_name(f".{self._path.name}")
        self._listener.bind(str(hidden))
        self._listener.listen()
        hidden.rename(self._path)

    def unplug(self) -> None:
        if self._listener:
            self._path.unlink(missing_ok=True)
            self._listener.close()
        self._listener = None
        for connection in list(self._endpoints):
            self._drop(connection)

    def send(self, endpoint: int, packet: bytes) -> None:
        self._outgoing[endpoint].append(packet)

    def wait(self, timeout_s: float) -> list[socket.socket]:
        stuck = [own for own, endpoint in self._endpoints.items() if self._outgoing[endpoint]]
        readers = [*self._endpoints, *filter(None, [self._listener])]
        return select.select(readers, stuck, [], timeout_s)[0]

    def read(self, ready: list[socket.socket]) -> None:
        for connection in ready:
            if connection is self._listener:
                accepted = connection.accept()[0]
                accepted.setblocking(False)
                self._endpoints[accepted] = None
            elif connection in self._endpoints:
                try:
                    self._drain(connection)
                except BlockingIOError:
                    pass
                except OSError:
                    self._drop(connection)

    def flush(self) -> None:
        for connection, endpoint in self._endpoints.items():
            queue = self._outgoing[endpoint]
            with contextlib.suppress(OSError):
                while queue:
                    connection.send(queue[0], socket.MSG_NOSIGNAL)
                    queue.popleft()

    def _drain(self, connection: socket.socket) -> None:
        for _ in range(_PACKETS_AT_ONCE):
            if not (packet := connection.recv(_LARGEST_PACKET)):
                raise ConnectionResetError
            match self._endpoints[connection]:
                case None:
                    self._endpoints[connection] = packet[0]
                case 0:
                    connection.send(self._answer(connection, packet), socket.MSG_NOSIGNAL)
                case int(endpoint):
                    self._take(endpoint, packet)

    def _answer(self, connection: socket.socket, packet: bytes) -> bytes:
        """A byte that is 0 or libusb's error, and then the data."""
        kind, request, value, index, length = _SETUP.unpack_from(packet)
        if not self.permitted:
            return _ACCESS_DENIED
        if kind in (_CLAIM, _RELEASE):
            if self._claims.setdefault(index, connection) is not connection:
                return _BUSY
            if kind == _RELEASE:
                del self._claims[index]
            return b"\0"
        answer = self._control(request, value, index, length, packet[_SETUP.size :])
        return _STALLED if answer is None else b"\0" + answer[:length]

    def _drop(self, connection: socket.socket) -> None:
        self._outgoing.pop(self._endpoints.pop(connection), None)
        self._claims = {key: own for key, own in self._claims.items() if own is not connection}
        connection.close()
