"""The AD9363's three fractional PLLs, and the dividers between the baseband's and the samples.

Each is programmed for the reference that ``xo_correction`` says it has. The kernel works a
frequency out again from the programmed words, and rounds down at every step. So a unit that is
within 0.01 S/s of 1 MS/s, but below it, reads 999999.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

from sim_backend.emulators.pluto.iiod import refusal

_BASEBAND_MODULUS = 2_088_960
_CARRIER_MODULUS = 8_388_593
_MAX_BASEBAND_PLL_HZ = 1_430_143_000
_MIN_VCO_HZ = 6_000_000_000
_MIN_ADC_HZ, _MAX_ADC_HZ, _MAX_DAC_HZ = 25_000_000, 640_000_000, 320_000_000
_MAX_RATE_HZ = 61_440_000
_HALF_BANDS = {12: (3, 2), 8: (2, 2), 6: (3, 1), 4: (2, 2), 3: (3, 1), 2: (2, 1), 1: (1, 1)}
"""What three filters divide by together, and the first two of them each."""


@dataclass(frozen=True)
class SampleClock:
    """For a rate that was asked for, which the kernel remembers when the reference changes."""

    asked_hz: int
    fir_factor: int
    half_bands: int

    @classmethod
    def planned(cls, rate_hz: int, fir_factor: int, highest_osr: bool) -> "SampleClock":
        filtered_hz = rate_hz * fir_factor
        may_triple = highest_osr or 8 * filtered_hz < _MIN_ADC_HZ
        for ratio in list(_HALF_BANDS)[not may_triple :]:
            if _MIN_ADC_HZ <= filtered_hz * ratio <= _MAX_ADC_HZ and rate_hz <= _MAX_RATE_HZ:
                return cls(rate_hz, fir_factor, ratio)
        raise refusal()

    @property
    def max_taps(self) -> int:
        return 16 * self.fir_factor * self.half_bands // self._dac_divider

    def multiple(self, assumed_hz: int) -> Fraction:
        """The sample rate over the reference's frequency."""
        divider = self._adc_divider * self.half_bands * self.fir_factor
        return _nearest(self.asked_hz * divider, assumed_hz, _BASEBAND_MODULUS) / divider

    def reported_hz(self, assumed_hz: int) -> int:
        return math.floor(self.multiple(assumed_hz) * assumed_hz)

    def path_rates(self, assumed_hz: int, transmit: bool) -> str:
        adc = self.half_bands * self.fir_factor
        converter = adc // (self._dac_divider if transmit else 1)
        first, second = _HALF_BANDS[converter // self.fir_factor]
        factors = (converter, converter // first, converter // first // second, self.fir_factor, 1)
        stages = "BBPLL DAC T2 T1 TF TXSAMP" if transmit else "BBPLL ADC R2 R1 RF RXSAMP"
        rate_hz = self.multiple(assumed_hz) * assumed_hz
        pairs = zip(stages.split(), (adc * self._adc_divider, *factors), strict=True)
        return " ".join(f"{stage}:{math.floor(rate_hz * factor)}" for stage, factor in pairs)

    @property
    def _adc_hz(self) -> int:
        return self.asked_hz * self.fir_factor * self.half_bands

    @property
    def _adc_divider(self) -> int:
        return next(d for d in (64, 32, 16, 8, 4, 2) if d * self._adc_hz <= _MAX_BASEBAND_PLL_HZ)

    @property
    def _dac_divider(self) -> int:
        return 1 if self._adc_hz <= _MAX_DAC_HZ else 2


def carrier_multiple(carrier_hz: int, assumed_hz: int) -> Fraction:
    """An LO's frequency over the reference's, which is doubled on its way to the synthesizer."""
    divider = 2
    while carrier_hz * divider <= _MIN_VCO_HZ:
        divider *= 2
    return 2 * _nearest(_even(carrier_hz) * divider, 2 * assumed_hz, _CARRIER_MODULUS) / divider


def reported_carrier_hz(carrier_hz: int, assumed_hz: int) -> int:
    return _even(math.floor(carrier_multiple(carrier_hz, assumed_hz) * assumed_hz))


def _even(frequency_hz: int) -> int:
    """The kernel keeps carriers halved, to fit them into 32 bits."""
    return frequency_hz // 2 * 2


def _nearest(wanted_hz: int, reference_hz: int, modulus: int) -> Fraction:
    return Fraction((wanted_hz * modulus + reference_hz // 2) // reference_hz, modulus)
