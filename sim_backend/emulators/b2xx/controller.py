"""The USB controller, an FX3. It has no firmware after power-on, and the FPGA no image."""

import struct
from collections.abc import Callable

_STRING, _LOAD_FIRMWARE = 0x06, 0xA0
_START_FPGA, _FPGA_DATA, _RESET_FPGA, _RESET_LINK = 0x02, 0x12, 0x55, 0x72
_GET_VERSION, _GET_SPEED, _GET_STATE, _ECHO, _READ_EEPROM = 0x15, 0x80, 0x83, 0x22, 0xBB
_SET_IMAGE_HASH, _GET_IMAGE_HASH = 0x1C, 0x1D
_READY, _CONFIGURING, _RUNNING, _UNCONFIGURED = 1, 2, 4, 5
_VERSION, _USB_3 = bytes([8, 0]), bytes([3])
_EEPROM_SIGNATURE, _BOARD_ADDRESS, _REVISION = 0xB2145943, 0x04DC, 4


class Controller:
    def __init__(
        self, product: str, code: int, serial: str, loaded: bool, reset: Callable[[], None]
    ) -> None:
        self.loaded = loaded
        self.rebooting = False
        """Firmware has arrived, and the device is to leave the bus and come back with it."""
        self._strings = ("Ettus Research LLC", f"USRP {product}", serial)
        self._eeprom = {
            0: struct.pack("<I", _EEPROM_SIGNATURE),
            _BOARD_ADDRESS: struct.pack("<HH23s9s", _REVISION, code, b"", serial.encode()),
        }
        self._reset = reset
        self._state = _UNCONFIGURED
        self._image_hash = bytes(4)

    @property
    def fpga_runs(self) -> bool:
        return self._state == _RUNNING

    def answer(
        self, request: int, value: int, index: int, length: int, data: bytes
    ) -> bytes | None:
        if request == _STRING:
            bare = ("Cypress", "WestBridge", "0000000004BE")
            return (self._strings if self.loaded else bare)[(value & 0xFF) - 1].encode()
        if not self.loaded:
            self.rebooting = request == _LOAD_FIRMWARE and not length
            return b"" if request == _LOAD_FIRMWARE else None
        states = {_RESET_FPGA: _READY, _START_FPGA: _CONFIGURING, _FPGA_DATA: _RUNNING}
        if request in states:
            self._state = states[request]
        elif request == _SET_IMAGE_HASH:
            self._image_hash = data
        elif request == _RESET_LINK:
            self._reset()
        else:
            return {
                _GET_VERSION: _VERSION,
                _GET_SPEED: _USB_3,
                _GET_STATE: bytes([self._state]),
                _GET_IMAGE_HASH: self._image_hash,
                _ECHO: bytes(length),
                _READ_EEPROM: self._eeprom.get(index),
            }.get(request)
        return b""
