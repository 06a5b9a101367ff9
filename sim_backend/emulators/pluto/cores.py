"""The FPGA between a DMA and the transceiver: a divider, an IQ correction, and tones to send."""

import math

import numpy as np

from sim_backend.emulators.pluto.context import tone_prefixes
from sim_backend.emulators.pluto.iiod import refusal, within
from sim_backend.emulators.pluto.streams import Dma, Waveform
from testbed.core.units import Array

_DIVIDERS = (1, 8)
_STATUS_REGISTER = 0x80000088
_GAP_BIT = {"out": 0b001, "in": 0b100}
_TONE_STEPS = 0xFFFF
_TONE_HZ_AT_POWER_ON = 9_280_000


class Core:
    def __init__(self, side: str, dma: Dma) -> None:
        self.divider = 1
        self._dma = dma
        self._gap_bit = _GAP_BIT[side]
        self._register = 0
        self._coefficients = {
            f"{side}_voltage0_calibscale": (0, 0),
            f"{side}_voltage0_calibphase": (0, 1),
            f"{side}_voltage1_calibphase": (1, 0),
            f"{side}_voltage1_calibscale": (1, 1),
        }

    def read(self, file: str, rate_hz: int) -> str:
        """``rate_hz`` is the transceiver's, as that reads."""
        if file in self._coefficients:
            return f"{self._dma.iq_correction[self._coefficients[file]]:f}"
        if file == "direct_reg_access":
            return hex((self._register == _STATUS_REGISTER and self._dma.gap_seen) * self._gap_bit)
        if file.endswith("_available"):
            return "".join(f"{rate_hz // divider} " for divider in _DIVIDERS)
        return str(rate_hz // self.divider)

    def write(self, file: str, value: str, rate_hz: int) -> None:
        if file in self._coefficients:
            self._dma.iq_correction[self._coefficients[file]] = within(float(value), (-2, 2))
        elif file == "direct_reg_access":
            self._register, *written = (int(word, 0) for word in value.split())
            if self._register == _STATUS_REGISTER and sum(written) & self._gap_bit:
                self._dma.gap_seen = False
        elif int(value) > 0 and (divider := round(rate_hz / int(value))) in _DIVIDERS:
            self.divider = divider
        else:
            raise refusal()


class Tones:
    """Two for each rail of each channel. At power-on they are switched on, at a scale of zero."""

    def __init__(self, channels: int) -> None:
        self._prefixes = tone_prefixes(channels)
        self._enabled = True
        self._values = {
            f"{prefix}_{name}": value
            for prefix in self._prefixes
            for name, value in (("scale", 0.0), ("frequency", _TONE_HZ_AT_POWER_ON), ("phase", 0))
        }

    @property
    def sounding(self) -> bool:
        return self._enabled and any(self._values[f"{one}_scale"] for one in self._prefixes)

    def switch_off(self) -> None:
        self._enabled = False

    def read(self, file: str) -> str:
        if file.endswith("raw"):
            return str(int(self._enabled))
        return f"{self._values[file]:f}" if file.endswith("scale") else str(int(self._values[file]))

    def write(self, file: str, value: str, rate_hz: int) -> None:
        if file.endswith("raw"):
            # One switch serves all the tones, whichever channel it is written through.
            self._enabled = bool(int(value))
        elif file.endswith("frequency"):
            step = int(within(int(float(value)), (0, rate_hz // 2))) * _TONE_STEPS // rate_hz | 1
            self._values[file] = step * rate_hz / _TONE_STEPS
        else:
            limits = (-1, 1) if file.endswith("scale") else (0, 360_000)
            self._values[file] = within(float(value), limits)

    def waveform(self, rate_hz: float) -> Waveform | None:
        """The first channel's. The second has no socket outside the case."""
        first = [prefix for prefix in self._prefixes if "_TX1_" in prefix]
        scales, frequencies_hz, phases_mdeg = (
            np.array([self._values[f"{prefix}_{name}"] for prefix in first])
            for name in ("scale", "frequency", "phase")
        )
        weights = scales * [1 if "_I_" in prefix else 1j for prefix in first]
        if not (self._enabled and weights.any()):
            return None

        def samples(ticks: Array) -> Array:
            turns = np.outer(ticks, frequencies_hz / rate_hz) + phases_mdeg / 360_000
            return np.sin(math.tau * (turns % 1)) @ weights

        return samples
