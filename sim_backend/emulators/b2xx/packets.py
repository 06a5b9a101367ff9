"""A B2xx's packets on the wire: CHDR, in words whose least significant byte is first."""

import struct
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sim_backend.emulators.usrp.converter import bits
from testbed.core.units import Array

SEQUENCES = 2**12

_PAIR = struct.Struct("<II")
_CONTEXT, _HAS_TIME, _END_OF_BURST = 31, 29, 28


@dataclass(frozen=True)
class Packet:
    stream: int
    sequence: int
    payload: bytes
    count: int | None = None
    """Its time."""
    context: bool = False
    last: bool = False

    @classmethod
    def read(cls, wire: bytes) -> "Packet":
        header, stream = _PAIR.unpack_from(wire)
        timed = bits(header, _HAS_TIME, 1)
        high, low = _PAIR.unpack_from(wire, _PAIR.size) if timed else (0, 0)
        return cls(
            stream,
            bits(header, 16, 12),
            wire[_PAIR.size * (1 + timed) : bits(header, 0, 16)],
            high << 32 | low if timed else None,
            last=bool(bits(header, _END_OF_BURST, 1)),
        )

    def wire(self) -> bytes:
        body = (b"" if self.count is None else long_word(self.count)) + self.payload
        header = self.context << _CONTEXT | (self.count is not None) << _HAS_TIME
        header |= self.last << _END_OF_BURST | self.sequence % SEQUENCES << 16
        return _PAIR.pack(header | _PAIR.size + len(body), self.stream) + body

    @property
    def words(self) -> tuple[int, int]:
        """Of a command: the register and its value."""
        return _PAIR.unpack(self.payload)

    @property
    def rails(self) -> Array:
        """I is the upper half of a word, and so comes second."""
        return np.frombuffer(self.payload, "<i2").reshape(-1, 2)[:, ::-1]


def long_word(value: int) -> bytes:
    return _PAIR.pack(bits(value, 32, 32), bits(value, 0, 32))


def way_back(stream: int) -> int:
    return bits(stream, 0, 16) << 16 | bits(stream, 16, 16)


class ChdrFramer:
    def __init__(self, send: Callable[[bytes], None]) -> None:
        self.sequence = self.stream = self.packet_samples = 0
        self._send = send

    def send_samples(self, start: int, rails: Array, last: bool) -> None:
        payload = rails[:, ::-1].astype("<i2").tobytes()
        self._send(Packet(self.stream, self.sequence, payload, start, last=last).wire())
        self.sequence += 1

    def send_error(self, count: int, code: int) -> None:
        self._send(Packet(self.stream, self.sequence, long_word(code << 32), count, True).wire())
