"""The N210's soft processor: discovery, EEPROMs and the registers that it reaches."""

import socket
import struct
from collections.abc import Callable

from sim_backend.emulators.usrp.clock import Clock

_PROTOCOL_VERSION = 12
_PACKET_BYTES = 36
_HEADER = struct.Struct(">III")
_REGISTER = struct.Struct(">IIB")
_PEEK_FPGA, _POKE_FPGA, _PEEK_FIRMWARE, _POKE_FIRMWARE = 1, 3, 5, 6
_READBACK_BASE = 0x5C00
_CLOCK_CONTROL, _EXTERNAL_REFERENCE = 0x7000, 0x1C
_MINOR_VERSION_REGISTER = 7
_N210_R4 = 0x0A11
_SERIAL_OFFSET = 24
_SBX_TX, _SBX_RX = 0x55, 0x54


def _daughterboard_eeprom(board_id: int) -> bytes:
    content = struct.pack("<BH28x", 0xDB, board_id)
    return content + bytes([-sum(content) % 256])


class Firmware:
    def __init__(
        self, host: str, serial: str, clock: Clock, read_back: Callable[[int], int]
    ) -> None:
        self._clock = clock
        self._read_back = read_back
        self._address = socket.inet_aton(host)
        mac = b"\x02\x00" + self._address
        board = struct.pack("<H", _N210_R4) + mac + b"\xff" * 4 + self._address
        self._eeproms = {
            0x50: board.ljust(_SERIAL_OFFSET, b"\xff") + serial.encode() + b"\0",
            0x54: _daughterboard_eeprom(_SBX_TX),
            0x55: _daughterboard_eeprom(_SBX_RX),
        }
        self._cursor = 0
        self._registers = {_MINOR_VERSION_REGISTER: 4}

    def answer(self, packet: bytes) -> bytes:
        """A request is named by a letter, and its answer by the same letter in upper case."""
        _, request, sequence = _HEADER.unpack_from(packet)
        body = packet[_HEADER.size : _PACKET_BYTES]
        letter = chr(request & 0x7F)
        match letter:
            case "a":
                body = self._address
            case "h":
                self._cursor = body[2]
            case "i":
                content = self._eeproms.get(body[0], b"").ljust(256, b"\xff")
                body = body[:2] + content[self._cursor : self._cursor + body[1]]
                self._cursor += body[1]
            case "r":
                address, word, action = _REGISTER.unpack_from(body)
                body = _REGISTER.pack(address, self._access(address, word, action), action)
            case "l":
                # UHD sizes its packets by echoes with a 20 ms timeout, which a busy computer
                # misses. Told that there is no echo, it keeps Ethernet's usual size.
                letter = " "
        header = _HEADER.pack(_PROTOCOL_VERSION, ord(letter.upper()), sequence)
        return (header + body).ljust(_PACKET_BYTES, b"\0")

    def _access(self, address: int, word: int, action: int) -> int:
        if action == _PEEK_FPGA:
            return self._read_back((address - _READBACK_BASE) // 4)
        if action == _PEEK_FIRMWARE:
            return self._registers.get(address, 0)
        if action == _POKE_FIRMWARE:
            self._registers[address] = word
        elif action == _POKE_FPGA and address == _CLOCK_CONTROL:
            self._clock.external = word == _EXTERNAL_REFERENCE
        return word
