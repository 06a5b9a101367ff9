"""What the host has written to the FPGA and to the chips behind it, read as physical settings."""

from collections import defaultdict

from sim_backend.emulators.usrp.converter import Converter, bits
from sim_backend.emulators.usrp.radio import OTHER_PORT_DB
from sim_backend.front_end import Tuning

CYCLES_PER_S = 100_000_000
TX_FULL_SCALE_DBM = -11.5
RX_FULL_SCALE_DBM = -10.0
"""Both at a gain of 0 dB. An SBX gives about 20 dBm at its highest gain, 31.5 dB."""
_LATE_NOISE_DBFS_PER_HZ = -132.0
"""Of the stages behind the attenuator. It makes the noise figure 6 dB at 31.5 dB of gain."""

TIME_HIGH, TIME_LOW, TIME_AT_ONCE = 10, 11, 13
RX_CONTROL = (32, 80)
TX_CLEAR, TX_POLICY = 144, 147

_RX_CONVERTERS, _TX_CONVERTER = (48, 96), 160
_SPI_SELECT, _SPI_DATA = 21, 22
_RX_SYNTHESIZER, _TX_SYNTHESIZER, _ADC = 16, 128, 256
_ADC_GAIN_STEPS_DB = {0x17: 0.5, 0x1A: 0.05}
_PINS_WHILE_RECEIVING, _DAUGHTERBOARD_PINS = 185, 187
_RX2_PIN = 14
_RX_OFFSET, _OFFSET_IS_FIXED = 27, 31
_UNIT_SCALE = 2**17


class Registers:
    def __init__(self) -> None:
        self._words = [0] * 256
        self._chips: dict[int, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        self._locks = dict.fromkeys((_RX_SYNTHESIZER, _TX_SYNTHESIZER), 0)

    def __getitem__(self, address: int) -> int:
        return self._words[address]

    def __setitem__(self, address: int, word: int) -> None:
        self._words[address] = word
        if address == _SPI_DATA:
            chip = bits(self[_SPI_SELECT], 0, 24)
            if chip == _ADC:
                self._chips[chip][bits(word, 24, 7)] = bits(word, 16, 8)
            elif chip in self._locks:
                self._chips[chip][bits(word, 0, 3)] = word
                self._locks[chip] += bits(word, 0, 3) == 0

    @property
    def tx_gain_db(self) -> float:
        return bits(self[_DAUGHTERBOARD_PINS], 24, 6) / 2

    @property
    def cancels_rx_dc(self) -> bool:
        """An integrator before the down-converter does, unless the host fixes its offset."""
        return not bits(self[_RX_OFFSET], _OFFSET_IS_FIXED, 1)

    def tx(self) -> tuple[Tuning, Converter]:
        converter = Converter.of(self._words[_TX_CONVERTER:][:3], 3, _UNIT_SCALE)
        shift_hz = converter.shift_turns * CYCLES_PER_S
        tuning = Tuning(
            self._oscillator_hz(_TX_SYNTHESIZER) + shift_hz,
            CYCLES_PER_S / converter.divider,
            TX_FULL_SCALE_DBM + self.tx_gain_db,
            shift_hz,
            self._locks[_TX_SYNTHESIZER],
        )
        return tuning, converter

    def rx(self, channel: int) -> tuple[Tuning, Converter]:
        converter = Converter.of(self._words[_RX_CONVERTERS[channel] :][:3], 4, _UNIT_SCALE)
        shift_hz = -converter.shift_turns * CYCLES_PER_S
        tuning = Tuning(
            self._oscillator_hz(_RX_SYNTHESIZER) + shift_hz,
            CYCLES_PER_S / converter.divider,
            RX_FULL_SCALE_DBM - self._rx_gain_db(),
            shift_hz,
            self._locks[_RX_SYNTHESIZER],
            _LATE_NOISE_DBFS_PER_HZ,
        )
        return tuning, converter

    def _rx_gain_db(self) -> float:
        adc = self._chips[_ADC]
        digital_db = sum(bits(adc[at], 0, 4) * step for at, step in _ADC_GAIN_STEPS_DB.items())
        port_db = 0 if bits(self[_PINS_WHILE_RECEIVING], _RX2_PIN, 1) else OTHER_PORT_DB
        return bits(self[_DAUGHTERBOARD_PINS], 8, 6) / 2 + digital_db - port_db

    def _oscillator_hz(self, chip: int) -> float:
        """An ADF4350 with its output divider in the loop: f = f_pfd (INT + FRAC / MOD)."""
        count, modulus, reference = (self._chips[chip][address] for address in range(3))
        divider = max(1, bits(reference, 14, 10)) << bits(reference, 24, 1)
        comparison_hz = (CYCLES_PER_S << bits(reference, 25, 1)) / divider
        fraction = bits(count, 3, 12) / max(1, bits(modulus, 3, 12))
        return comparison_hz * (bits(count, 15, 16) + fraction)
