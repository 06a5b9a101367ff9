"""iiod's text protocol, as libiio 0.x speaks it over TCP.

A request is a line, and a reply starts with a number: a length, or a negated errno. Clients use
one connection for attributes and one more for each buffer.
"""

import errno
import socket
import socketserver
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from sim_backend.emulators.pluto import context

BYTES_PER_SAMPLE = 4

_VERSION = b"0.25.emulate\n"
_I_AND_Q = "00000003"
_MAX_LINE_BYTES = 1024
_MAX_PAYLOAD_BYTES = 1 << 26
_MAX_KERNEL_BUFFERS = 64


def refusal(code: int = errno.EINVAL) -> OSError:
    return OSError(code, "refused")


def within(value: float, limits: tuple[float, float]) -> float:
    if not limits[0] <= value <= limits[1]:
        raise refusal()
    return value


class Attributes(Protocol):
    def describe(self) -> bytes: ...

    def file_of(self, device: str, path: list[str]) -> str | None: ...

    def read(self, device: str, file: str) -> str: ...

    def write(self, device: str, file: str, value: str) -> None: ...


class Stream(Protocol):
    kernel_buffers: int

    def open(self, samples: int, cyclic: bool) -> None: ...

    def transfer(self, payload: bytes) -> bytes:
        """Push a buffer and return nothing, or take nothing and return a buffer."""

    def close(self) -> None: ...


class Server(socketserver.ThreadingTCPServer):
    """Takes a free port of ``host``, and once started answers from its own thread."""

    daemon_threads = True

    def __init__(self, host: str) -> None:
        super().__init__((host, 0), _Connection)
        self.clients: set[socket.socket] = set()
        self.answering = True

    def start(self, attributes: Attributes, streams: Mapping[str, Stream]) -> None:
        self.attributes = attributes
        self.streams = streams
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def fall_silent(self) -> None:
        """Take no new connections, and leave the open ones waiting for ever."""
        self.answering = False
        self.shutdown()
        self.server_close()

    def close(self) -> None:
        self.fall_silent()
        for client in list(self.clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        self._opened: str | None = None
        self._buffer_bytes = 0
        self.server.clients.add(self.connection)
        try:
            with suppress(OSError):
                self._converse()
        finally:
            self._release()
            self.server.clients.discard(self.connection)

    def _converse(self) -> None:
        while line := self.rfile.readline(_MAX_LINE_BYTES):
            words = line.decode(errors="replace").split()
            if words == ["EXIT"]:
                return
            if not words or not self.server.answering:
                continue
            try:
                reply = self._answer(words)
            except (ValueError, OverflowError):
                reply = _number(-errno.EINVAL)
            except OSError as error:
                reply = _number(-(error.errno or errno.EIO))
            if self.server.answering:
                self.wfile.write(reply)

    def _answer(self, words: list[str]) -> bytes:
        attributes = self.server.attributes
        match words:
            case ["VERSION"]:
                return _VERSION
            case ["PRINT"]:
                return _counted(attributes.describe())
            case ["TIMEOUT", _]:
                return _number(0)
            case ["GETTRIG", _]:
                raise refusal(errno.ENOENT)
            case ["READ", device, *path]:
                file = _file(attributes, device, path)
                return _counted(attributes.read(device, file).encode() + b"\0")
            case ["WRITE", device, *path, length]:
                value = self._payload(int(length))
                file = _file(attributes, device, path)
                attributes.write(device, file, value.decode().strip("\0 \n"))
                return _number(len(value))
            case ["SET", device, "BUFFERS_COUNT", count] if 0 < int(count) <= _MAX_KERNEL_BUFFERS:
                self._stream(device).kernel_buffers = int(count)
                return _number(0)
            case ["OPEN", device, samples, mask, *mode] if mask == _I_AND_Q and not self._opened:
                self._buffer_bytes = _bounded(int(samples) * BYTES_PER_SAMPLE)
                self._stream(device).open(int(samples), cyclic=mode == ["CYCLIC"])
                self._opened = device
                return _number(0)
            case ["CLOSE", device] if device == self._opened:
                self._release()
                return _number(0)
            case ["WRITEBUF", context.DAC, length] if self._opened == context.DAC:
                self.wfile.write(_number(0))
                self._stream(context.DAC).transfer(self._payload(int(length)))
                return _number(int(length))
            case ["READBUF", context.ADC, length] if self._opened == context.ADC:
                if int(length) != self._buffer_bytes:
                    raise refusal()
                block = self._stream(context.ADC).transfer(b"")
                return _number(len(block)) + f"{_I_AND_Q}\n".encode() + block
        raise refusal()

    def _payload(self, length: int) -> bytes:
        payload = self.rfile.read(_bounded(length))
        if len(payload) < length:
            raise refusal(errno.EPIPE)
        return payload

    def _stream(self, device: str) -> Stream:
        if device not in self.server.streams:
            raise refusal(errno.ENODEV)
        return self.server.streams[device]

    def _release(self) -> None:
        """iiod destroys a buffer when its client goes, however it goes."""
        if self._opened:
            self._stream(self._opened).close()
            self._opened = None


def _file(attributes: Attributes, device: str, path: list[str]) -> str:
    file = attributes.file_of(device, path)
    if file is None:
        raise refusal(errno.ENOENT)
    return file


def _bounded(length: int) -> int:
    if not 0 < length <= _MAX_PAYLOAD_BYTES:
        raise refusal()
    return length


def _number(value: int) -> bytes:
    return b"%d\n" % value


def _counted(data: bytes) -> bytes:
    return _number(len(data)) + data + b"\n"
