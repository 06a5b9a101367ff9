"""The Pluto's settings: which values it accepts, and what they do to its station."""

import errno
import math

import numpy as np

from sim_backend.emulators.pluto.context import ADC, DAC, PHY, TONES, tone_prefix
from sim_backend.emulators.pluto.iiod import refusal
from sim_backend.emulators.pluto.streams import Receiver, Transmitter, Waveform
from sim_backend.emulators.real_time import RealTimeMedium
from sim_backend.front_end import Tuning
from testbed.core.units import Array

TX_FULL_SCALE_DBM = 7.0
RX_FULL_SCALE_DBM = 0.0
"""Both at a gain of 0 dB. They are assumptions, of the size that the data sheet suggests."""

_REFERENCE_HZ = 40_000_000
_CORRECTION_RANGE_HZ = (39_992_000, 40_008_000)
_CARRIER_HZ = (325_000_000, 3_800_000_000)
_MIN_RATE_HZ, _MAX_RATE_HZ = 2_083_333, 61_440_000
_TX_GAIN_DB = (-89.75, 0.0)
_GAIN_MODES = ("manual", "slow_attack", "fast_attack", "hybrid")
_CORE_DIVIDERS = (1, 8)
_STATUS_REGISTER = 0x80000088
_GAP_BIT = {DAC: 0b001, ADC: 0b100}
_CRYSTAL_PPM = 10.0
_CALIBRATION_RESIDUAL_PPM = 2.0

_RX_LO = "out_altvoltage0_RX_LO_frequency"
_TX_LO = "out_altvoltage1_TX_LO_frequency"
_RX_GAIN = "in_voltage0_hardwaregain"
_TX_GAIN = "out_voltage0_hardwaregain"
_GAIN_MODE = "in_voltage0_gain_control_mode"
_FIR_ENABLED = "out_voltage_filter_fir_en"
_QUADRATURE_TRACKING = "in_voltage_quadrature_tracking_en"
_AT_POWER_ON = {
    _RX_LO: "2400000000",
    _TX_LO: "2450000000",
    _RX_GAIN: "71",
    _TX_GAIN: "-10",
    _GAIN_MODE: "slow_attack",
    _FIR_ENABLED: "0",
    _QUADRATURE_TRACKING: "1",
    "in_voltage_rf_dc_offset_tracking_en": "1",
    "in_voltage_bb_dc_offset_tracking_en": "1",
    "in_voltage_rf_bandwidth": "18000000",
    "out_voltage_rf_bandwidth": "18000000",
    "in_voltage0_rf_port_select": "A_BALANCED",
    "out_voltage0_rf_port_select": "A",
    "loopback": "0",
    "xo_correction": str(_REFERENCE_HZ),
} | {
    f"{tone_prefix(index)}_{name}": "0"
    for index in range(len(TONES))
    for name in ("raw", "scale", "frequency", "phase")
}


class Transceiver:
    """Automatic gain control is not modelled: in its modes the gain rests at the highest."""

    def __init__(self, air: RealTimeMedium, station: int) -> None:
        self.transmitter = Transmitter(air, station)
        self.receiver = Receiver(air, station)
        self.rejects_frequency = False
        self._air = air
        self._oscillator = air.medium.stations[station].oscillator
        self._values = dict(_AT_POWER_ON)
        self._rate_hz = 30_720_000
        self._fir_decimation = 0
        self._core_divider = {DAC: 1, ADC: 1}
        self._register = {DAC: 0, ADC: 0}
        self._streams = {DAC: self.transmitter, ADC: self.receiver}
        self._retune()

    @property
    def attenuated(self) -> bool:
        return float(self._values[_TX_GAIN]) == _TX_GAIN_DB[0]

    def use_own_crystal(self) -> None:
        """As after a boot without the external reference: the factory's calibration applies."""
        self._oscillator.error_ppm += _CRYSTAL_PPM
        believed_ppm = _CRYSTAL_PPM - _CALIBRATION_RESIDUAL_PPM
        self.write(PHY, "xo_correction", str(round(_REFERENCE_HZ * (1 + believed_ppm * 1e-6))))

    def power_off(self) -> None:
        self.write(PHY, _TX_GAIN, str(_TX_GAIN_DB[0]))
        self.write(DAC, f"{tone_prefix(0)}_raw", "0")
        self.transmitter.close()
        self.receiver.close()

    def read(self, device: str, file: str) -> str:
        with self._air.lock:
            if file in (_RX_GAIN, _TX_GAIN):
                return f"{float(self._values[file]):f} dB"
            if file in self._values:
                return self._values[file]
            return self._read_phy(file) if device == PHY else self._read_core(device, file)

    def write(self, device: str, file: str, value: str) -> None:
        if file.endswith("_available") or file == "tx_path_rates":
            raise refusal(errno.EACCES)
        with self._air.lock:
            if device == PHY:
                self._write_phy(file, value)
            else:
                self._write_core(device, file, value)
            self._retune()

    def _read_phy(self, file: str) -> str:
        rate_hz = self._rate_hz
        low_db, high_db = self._rx_gain_range_db()
        ranges = {
            f"{_RX_LO}_available": (_CARRIER_HZ[0], 1, _CARRIER_HZ[1]),
            f"{_TX_LO}_available": (_CARRIER_HZ[0], 1, _CARRIER_HZ[1]),
            f"{_RX_GAIN}_available": (low_db, 1, high_db),
            f"{_TX_GAIN}_available": (_TX_GAIN_DB[0], 0.25, _TX_GAIN_DB[1]),
            "xo_correction_available": (_CORRECTION_RANGE_HZ[0], 1, _CORRECTION_RANGE_HZ[1]),
        }
        if file in ranges:
            return "[{} {} {}]".format(*ranges[file])
        if file == "tx_path_rates":
            factors = {"BBPLL": 32, "DAC": 8, "T2": 4, "T1": 2, "TF": 1, "TXSAMP": 1}
            return " ".join(f"{stage}:{rate_hz * factor}" for stage, factor in factors.items())
        if file == "filter_fir_config":
            return f"FIR decimation {self._fir_decimation}"
        return str(rate_hz)

    def _write_phy(self, file: str, value: str) -> None:
        if file in (_RX_LO, _TX_LO):
            if self.rejects_frequency:
                raise refusal()
            self._values[file] = str(_within(int(value), _CARRIER_HZ))
        elif file == _TX_GAIN:
            self._values[file] = str(math.ceil(_within(float(value), _TX_GAIN_DB) * 4) / 4)
        elif file == _RX_GAIN:
            if self._values[_GAIN_MODE] != "manual":
                raise refusal(errno.EOPNOTSUPP)
            self._values[file] = str(int(_within(float(value), self._rx_gain_range_db())))
        elif file == _GAIN_MODE:
            if value not in _GAIN_MODES:
                raise refusal()
            self._values[file] = value
            if value != "manual":
                self._values[_RX_GAIN] = str(self._rx_gain_range_db()[1])
        elif file == "xo_correction":
            self._values[file] = str(_within(int(value), _CORRECTION_RANGE_HZ))
        elif file.endswith("sampling_frequency"):
            self._rate_hz = self._possible_rate(int(value), self._values[_FIR_ENABLED] == "1")
        elif file == "filter_fir_config":
            words = value.split()
            self._fir_decimation = int(_within(int(words[words.index("DEC") + 1]), (1, 4)))
        elif file == _FIR_ENABLED:
            self._possible_rate(self._rate_hz, fir=bool(int(value)))
            self._values[file] = str(int(value))
        else:
            self._values[file] = value

    def _possible_rate(self, rate_hz: int, fir: bool) -> int:
        decimation = self._fir_decimation if fir else 1
        if not decimation:
            raise refusal()
        return int(_within(rate_hz, (_MIN_RATE_HZ // decimation, _MAX_RATE_HZ)))

    def _read_core(self, device: str, file: str) -> str:
        if file == "direct_reg_access":
            gap = self._register[device] == _STATUS_REGISTER and self._streams[device].gap_seen
            return hex(gap * _GAP_BIT[device])
        if file.endswith("_available"):
            return " ".join(str(self._rate_hz // divider) for divider in _CORE_DIVIDERS)
        return str(self._rate_hz // self._core_divider[device])

    def _write_core(self, device: str, file: str, value: str) -> None:
        if file == "direct_reg_access":
            self._register[device], *written = (int(word, 0) for word in value.split())
            if self._register[device] == _STATUS_REGISTER and sum(written) & _GAP_BIT[device]:
                self._streams[device].gap_seen = False
        elif file.endswith("sampling_frequency"):
            rates_hz = [self._rate_hz // divider for divider in _CORE_DIVIDERS]
            self._core_divider[device] = _CORE_DIVIDERS[rates_hz.index(int(value))]
        else:
            _within(float(value), (0, 1 if file.endswith(("raw", "scale")) else _MAX_RATE_HZ))
            # One switch serves all the tone generators, whichever channel it is written through.
            switches = [f"{tone_prefix(index)}_raw" for index in range(len(TONES))]
            self._values |= dict.fromkeys(switches if file in switches else [file], value)
            self.transmitter.set_tones(self._tones())

    def _tones(self) -> Waveform | None:
        settings = [
            [float(self._values[f"{tone_prefix(index)}_{name}"]) for index in range(len(TONES))]
            for name in ("raw", "scale", "frequency", "phase")
        ]
        enabled, scales, frequencies_hz, phases_mdeg = np.array(settings)
        weights = enabled * scales * [1 if "_I_" in name else 1j for name in TONES]
        if not weights.any():
            return None

        def samples(ticks: Array) -> Array:
            rate_hz = self._rate_hz / self._core_divider[DAC]
            turns = np.outer(ticks, frequencies_hz / rate_hz) + phases_mdeg / 360_000
            return np.sin(math.tau * (turns % 1)) @ weights

        return samples

    def _rx_gain_range_db(self) -> tuple[int, int]:
        return (-1, 73) if int(self._values[_RX_LO]) <= 1_300_000_000 else (-3, 71)

    def _retune(self) -> None:
        """The synthesizers divide by the reference that ``xo_correction`` says they have."""
        values = self._values
        pull = _REFERENCE_HZ / int(values["xo_correction"])
        tx_rate_hz, rx_rate_hz = (self._rate_hz * pull / self._core_divider[d] for d in (DAC, ADC))
        tx_dbm = TX_FULL_SCALE_DBM + float(values[_TX_GAIN])
        rx_dbm = RX_FULL_SCALE_DBM - float(values[_RX_GAIN])
        self.transmitter.tune(Tuning(int(values[_TX_LO]) * pull, tx_rate_hz, tx_dbm))
        self.receiver.tune(Tuning(int(values[_RX_LO]) * pull, rx_rate_hz, rx_dbm))
        self.receiver.quadrature_tracking = values[_QUADRATURE_TRACKING] != "0"


def _within(value: float, limits: tuple[float, float]) -> float:
    if not limits[0] <= value <= limits[1]:
        raise refusal()
    return value
