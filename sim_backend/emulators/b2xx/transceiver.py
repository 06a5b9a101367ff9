"""The AD9361's registers, as UHD programs them over SPI, read as physical settings."""

from collections import defaultdict

from sim_backend.emulators.usrp.converter import bits

HIGHEST_TX_GAIN_DB = 89.75

_REFERENCE_HZ = 40e6
_BASEBAND_MODULUS, _RF_MODULUS = 2088960, 8388593
_SYNTHESIZER = {"rx": 0x230, "tx": 0x270}
_RX_FILTERS, _RF_DIVIDERS, _BASEBAND_DIVIDER = 0x003, 0x005, 0x00A
_BASEBAND_FRACTION, _BASEBAND_COUNT = (0x043, 0x042, 0x041), 0x044
_STATE_CONTROL, _STATE = 0x014, 0x017
_ASLEEP, _ALERT, _FULL_DUPLEX = 0x0, 0x5, 0xA
_TX_ATTENUATION, _RX_GAIN = (0x073, 0x075), (0x109, 0x10C)
_RX_TRACKING = 0x169
_LOCK_FLAGS = (0x247, 0x287)
_FIXED = {
    0x00C: 0x02,  # The temperature is ready,
    0x00E: 70,
    0x016: 0x00,  # every calibration is over,
    0x037: 0x0A,  # it is an AD9361,
    0x05E: 0x80,  # the baseband synthesizer is locked,
    0x244: 0x80,  # both charge pumps are calibrated,
    0x284: 0x80,
    0x1E6: 0x01,  # and the receive filter has found its resistor and capacitors.
    0x1EB: 0x05,
    0x1EC: 0x20,
}


class Transceiver:
    def __init__(self) -> None:
        self.locks = {"rx": 0, "tx": 0}
        self._registers: dict[int, int] = defaultdict(int)

    def exchange(self, word: int, synthesizers_lock: bool) -> int:
        """One SPI transaction of 24 bits."""
        address, value = bits(word, 8, 14), bits(word, 0, 8)
        if bits(word, 23, 1):
            self._write(address, value)
        if address in _LOCK_FLAGS:
            return 0x02 * synthesizers_lock
        return _FIXED.get(address, self._registers[address])

    @property
    def awake(self) -> bool:
        return self._registers[_STATE] != _ASLEEP

    @property
    def active(self) -> bool:
        """It is not while it tunes, and UHD leaves it so if that fails."""
        return self._registers[_STATE] == _FULL_DUPLEX

    @property
    def tracks_iq(self) -> bool:
        return bool(bits(self._registers[_RX_TRACKING], 0, 2))

    @property
    def clock_hz(self) -> float:
        """The rate of its samples, which is the FPGA's clock."""
        fraction = self._number(*_BASEBAND_FRACTION) / _BASEBAND_MODULUS
        vco_hz = _REFERENCE_HZ * (self._registers[_BASEBAND_COUNT] + fraction)
        filters = self._registers[_RX_FILTERS]
        halvings = bits(self._registers[_BASEBAND_DIVIDER], 0, 3) + bits(filters, 2, 2).bit_count()
        halvings += max(bits(filters, 0, 2) - 1, 0)
        return vco_hz / 2**halvings / (1 + bits(filters, 4, 2))

    def oscillator_hz(self, direction: str) -> float:
        base = _SYNTHESIZER[direction]
        count = bits(self._number(base + 1, base + 2), 0, 11)
        fraction = self._number(base + 3, base + 4, base + 5) / _RF_MODULUS
        halvings = 1 + bits(self._registers[_RF_DIVIDERS], 4 * (direction == "tx"), 4)
        return 2 * _REFERENCE_HZ * (count + fraction) / 2**halvings

    def tx_gain_db(self, chain: int) -> float:
        low = _TX_ATTENUATION[chain]
        return HIGHEST_TX_GAIN_DB - self._number(low, low + 1) / 4

    def rx_gain_db(self, chain: int) -> float:
        return self._registers[_RX_GAIN[chain]]

    def _write(self, address: int, value: int) -> None:
        self._registers[address] = value
        if address == _STATE_CONTROL:
            state = _FULL_DUPLEX if bits(value, 5, 1) else _ALERT if value else _ASLEEP
            self._registers[_STATE] = state
        for direction, base in _SYNTHESIZER.items():
            self.locks[direction] += address == base + 1

    def _number(self, *addresses: int) -> int:
        """From the lowest byte up."""
        return int.from_bytes(bytes(self._registers[address] for address in addresses), "little")
