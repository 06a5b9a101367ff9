"""The N210's samples and events on the wire: VITA-49, most significant byte first."""

import struct
from collections.abc import Callable

import numpy as np

from sim_backend.emulators.n210.registers import Registers
from sim_backend.emulators.usrp.converter import bits
from testbed.core.units import Array

FLOW_CONTROL = 0

_STREAM_ID, _PACKET_SAMPLES = 5, 7
_HEADER = struct.Struct(">IIQ")
_DATA, _CONTEXT, _END_OF_BURST = 0x1410_0000, 0x5010_0000, 1 << 24
_EVENT = struct.Struct(">IIQII")
_EVENT_STREAM = 2


def read_samples(packet: bytes) -> tuple[int, int | None, Array, bool]:
    """A transmit packet's number, its time if any, its rails, and whether it ends a burst."""
    sequence, header = struct.unpack_from(">II", packet)
    has_stream, has_trailer, has_time = (bits(header, at, 1) for at in (28, 26, 20))
    first = 8 + 4 * has_stream + 8 * has_time
    rails = np.frombuffer(packet[first : 4 + 4 * (bits(header, 0, 16) - has_trailer)], ">i2")
    start = int.from_bytes(packet[first - 8 : first]) if has_time else None
    return sequence, start, rails.reshape(-1, 2), bool(bits(header, 24, 1))


def event(count: int, code: int, sequence: int = 0) -> bytes:
    return _EVENT.pack(_CONTEXT | _EVENT.size // 4, _EVENT_STREAM, count, code, sequence)


class VitaFramer:
    """Of the receive channel whose control registers begin at ``base``."""

    def __init__(self, registers: Registers, base: int, send: Callable[[bytes], None]) -> None:
        self.sequence = 0
        self._registers, self._base, self._send = registers, base, send

    @property
    def packet_samples(self) -> int:
        return self._registers[self._base + _PACKET_SAMPLES]

    def send_samples(self, start: int, rails: Array, last: bool) -> None:
        trailer = bytes(4)
        self._packet(_DATA | last * _END_OF_BURST, start, rails.astype(">i2").tobytes() + trailer)

    def send_error(self, count: int, code: int) -> None:
        self._packet(_CONTEXT, count, code.to_bytes(4))

    def _packet(self, kind: int, count: int, payload: bytes) -> None:
        header = kind | (self.sequence % 16) << 16 | (_HEADER.size + len(payload)) // 4
        self.sequence += 1
        self._send(_HEADER.pack(header, self._registers[self._base + _STREAM_ID], count) + payload)
