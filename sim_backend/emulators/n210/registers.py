"""What the host has written to the FPGA and to the chips behind it, read as physical settings."""

import math
from collections import defaultdict
from dataclasses import dataclass

from sim_backend.emulators.n210.clock import CYCLES_PER_S
from sim_backend.front_end import Tuning

TX_FULL_SCALE_DBM = -11.5
RX_FULL_SCALE_DBM = -10.0
"""Both at a gain of 0 dB. An SBX gives about 20 dBm at its highest gain, 31.5 dB."""

TIME_HIGH, TIME_LOW, TIME_AT_ONCE = 10, 11, 13
RX_CONTROL = (32, 80)
RX_DSP = (48, 96)
TX_CLEAR, TX_POLICY = 144, 147
TX_DSP = 160

_SPI_SELECT, _SPI_DATA = 21, 22
_RX_SYNTHESIZER, _TX_SYNTHESIZER, _ADC = 16, 128, 256
_ADC_GAIN_STEPS_DB = {0x17: 0.5, 0x1A: 0.05}
_DAUGHTERBOARD_PINS = 187
_CORDIC_GAIN = 1.65


def bits(word: int, lowest: int, width: int) -> int:
    return (word >> lowest) & ((1 << width) - 1)


@dataclass(frozen=True)
class Dsp:
    """An up- or down-converter. The host makes up for its gain, which is not always 1."""

    divider: int
    shift_hz: float
    gain: float


class Registers:
    def __init__(self) -> None:
        self._words = [0] * 256
        self._chips: dict[int, dict[int, int]] = defaultdict(lambda: defaultdict(int))

    def __getitem__(self, address: int) -> int:
        return self._words[address]

    def __setitem__(self, address: int, word: int) -> None:
        self._words[address] = word
        if address == _SPI_DATA:
            chip = bits(self[_SPI_SELECT], 0, 24)
            if chip == _ADC:
                self._chips[chip][bits(word, 24, 7)] = bits(word, 16, 8)
            elif chip in (_RX_SYNTHESIZER, _TX_SYNTHESIZER):
                self._chips[chip][bits(word, 0, 3)] = word

    @property
    def tx_gain_db(self) -> float:
        return bits(self[_DAUGHTERBOARD_PINS], 24, 6) / 2

    @property
    def rx_gain_db(self) -> float:
        adc = self._chips[_ADC]
        digital_db = sum(bits(adc[at], 0, 4) * step for at, step in _ADC_GAIN_STEPS_DB.items())
        return bits(self[_DAUGHTERBOARD_PINS], 8, 6) / 2 + digital_db

    def dsp(self, base: int) -> Dsp:
        phase_step, scale, rate = self._words[base : base + 3]
        cic = max(1, bits(rate, 0, 8))
        growth = cic ** (3 if base == TX_DSP else 4)
        return Dsp(
            divider=cic << bits(rate, 8, 2).bit_count(),
            shift_hz=((phase_step / 2**32 + 0.5) % 1 - 0.5) * CYCLES_PER_S,
            gain=scale / 2**17 * _CORDIC_GAIN * growth / 2 ** math.ceil(math.log2(growth)),
        )

    def tx_tuning(self) -> Tuning:
        dsp = self.dsp(TX_DSP)
        carrier_hz = self._oscillator_hz(_TX_SYNTHESIZER) + dsp.shift_hz
        return Tuning(carrier_hz, CYCLES_PER_S / dsp.divider, TX_FULL_SCALE_DBM + self.tx_gain_db)

    def rx_tuning(self) -> Tuning:
        """A station has one receive chain, so the second down-converter follows the first."""
        dsp = self.dsp(RX_DSP[0])
        carrier_hz = self._oscillator_hz(_RX_SYNTHESIZER) - dsp.shift_hz
        return Tuning(carrier_hz, CYCLES_PER_S / dsp.divider, RX_FULL_SCALE_DBM - self.rx_gain_db)

    def _oscillator_hz(self, chip: int) -> float:
        """An ADF4350 with its output divider in the loop: f = f_pfd (INT + FRAC / MOD)."""
        count, modulus, reference = (self._chips[chip][address] for address in range(3))
        divider = max(1, bits(reference, 14, 10)) << bits(reference, 24, 1)
        comparison_hz = (CYCLES_PER_S << bits(reference, 25, 1)) / divider
        fraction = bits(count, 3, 12) / max(1, bits(modulus, 3, 12))
        return comparison_hz * (bits(count, 15, 16) + fraction)
