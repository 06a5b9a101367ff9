"""The AD9363's settings: which values its kernel driver takes, and what it makes of them."""

import errno
import math
import re

from sim_backend.emulators.pluto import names
from sim_backend.emulators.pluto.clocks import SampleClock, carrier_multiple, reported_carrier_hz
from sim_backend.emulators.pluto.iiod import refusal, within
from sim_backend.emulators.pluto.names import Direction
from sim_backend.emulators.pluto.unit import Unit

TX_GAIN_DB = (-89.75, 0.0)

_CARRIER_HZ = {"ad9363a": (325_000_000, 3_800_000_000), "ad9364": (70_000_000, 6_000_000_000)}
_MAX_BANDWIDTH_HZ = {"ad9363a": 20_000_000, "ad9364": 56_000_000}
_RX_GAIN_DB_UP_TO_HZ = {1.3e9: (-1, 73), 4e9: (-3, 71), 6e9: (-10, 62)}
_CORRECTION_HZ = 8000
_RECALIBRATES_BEYOND_HZ = 100_000_000
_SWITCH = ("0", "1")
_CHOICES = {
    names.GAIN_MODE: ("slow_attack", "manual", "fast_attack", "hybrid"),
    names.RATE_GOVERNOR: ("nominal", "highest_osr"),
    names.LOOPBACK: ("0", "1", "2"),
    names.PORT["rx"]: ("A_BALANCED", "B_BALANCED", "C_BALANCED", "TX_MONITOR1"),
    names.PORT["tx"]: ("A", "B"),
    **dict.fromkeys([*names.POWERDOWN.values(), *names.EXTERNAL_LO.values()], _SWITCH),
    **dict.fromkeys(names.PORT_LOCK.values(), _SWITCH[::-1]),
    **dict.fromkeys(
        [names.QUADRATURE_TRACKING, names.RF_DC_TRACKING, names.BB_DC_TRACKING], _SWITCH[::-1]
    ),
}
"""The first of each is the one at power-on."""
_ENSM_READS_AS = {
    "fdd": "fdd",
    "pinctrl_fdd_indep": "fdd",
    "alert": "alert",
    "sleep": "sleep",
    "wait": "sleep",
    "pinctrl": "sleep",
}
_IN_DEBUGFS = (names.LOOPBACK, *names.TEST_PATTERNS, *names.PORT_LOCK.values())


class Transceiver:
    """Automatic gain control is not modelled: in its modes the gain rests at the highest."""

    def __init__(self, unit: Unit) -> None:
        self.rejects_frequency = False
        self.boot_hz = self.assumed_hz = unit.factory_hz
        self.clock = SampleClock.planned(30_720_000, 1, highest_osr=False)
        self.gains_db = {names.GAIN["rx"]: 71.0, names.GAIN["tx"]: -10.0}
        if unit.channels == 2:
            self.gains_db[names.SECOND_TX_GAIN] = -10.0
        self._chip = unit.chip
        self._carriers_hz = {names.LO["rx"]: 2_400_000_000, names.LO["tx"]: 2_450_000_000}
        self._calibrated_at_hz = self._carriers_hz[names.LO["tx"]]
        self._fir_taps = self._fir_factor = 0
        self._values = {file: choices[0] for file, choices in _CHOICES.items()}
        self._values |= dict.fromkeys(names.BANDWIDTH.values(), "18000000")
        self._values |= dict.fromkeys([names.FIR_ENABLED, *names.TEST_PATTERNS], "0")
        self._values |= {names.ENSM_MODE: "fdd", names.CALIBRATION_MODE: "auto"}

    @property
    def rate_hz(self) -> int:
        return self.clock.reported_hz(self.assumed_hz)

    @property
    def quadrature_calibrated(self) -> bool:
        """Whether the transmitter's last calibration was made near its present carrier."""
        away_hz = abs(self._carriers_hz[names.LO["tx"]] - self._calibrated_at_hz)
        return away_hz <= _RECALIBRATES_BEYOND_HZ

    def is_on(self, file: str) -> bool:
        return self._values[file] == "1"

    def lo_multiple(self, direction: Direction) -> float | None:
        """Of the reference; ``None`` if the mixer has no LO. No socket leads to an external one."""
        if self.is_on(names.POWERDOWN[direction]) or self.is_on(names.EXTERNAL_LO[direction]):
            return None
        return float(carrier_multiple(self._carriers_hz[names.LO[direction]], self.assumed_hz))

    def connects(self, direction: Direction) -> bool:
        """Whether the samples of the DMA are those at the socket. Only the ports A are wired."""
        values, port = self._values, names.PORT[direction]
        looped, injected = ("2", "1") if direction == "tx" else ("1", "2")
        return (
            values[names.ENSM_MODE] == "fdd"
            and values[port] == _CHOICES[port][0]
            and values[names.LOOPBACK] != looped
            and all(values[pattern] != injected for pattern in names.TEST_PATTERNS)
        )

    def read(self, file: str) -> str:
        if file in self.gains_db:
            return f"{self.gains_db[file]:f} dB"
        if file in self._carriers_hz:
            return str(reported_carrier_hz(self._carriers_hz[file], self.assumed_hz))
        if file.endswith("_available"):
            return "[{} {} {}]".format(*self._range(file.removesuffix("_available")))
        if file.endswith("path_rates"):
            return self.clock.path_rates(self.assumed_hz, transmit=file.startswith("tx"))
        if file.endswith("sampling_frequency"):
            return str(self.rate_hz)
        match file:
            case names.FIR:
                loaded = f"{self._fir_taps},{self._fir_factor}"
                return f"FIR Rx: {loaded} Tx: {loaded}"
            case names.XO_CORRECTION:
                return str(self.assumed_hz)
            case names.ENSM_MODE:
                return _ENSM_READS_AS[self._values[file]]
        return self._values[file]

    def write(self, file: str, value: str) -> None:
        if self._values[names.ENSM_MODE] == "sleep" and file not in (names.ENSM_MODE, *_IN_DEBUGFS):
            raise refusal()
        if file in _CHOICES:
            self._choose(file, value)
        elif file in self.gains_db:
            self._set_gain(file, float(value))
        elif file in self._carriers_hz:
            self._tune(file, int(value))
        elif file.endswith("sampling_frequency"):
            self._set_rate(int(value), self.is_on(names.FIR_ENABLED))
        elif file in names.BANDWIDTH.values():
            clamped = str(min(int(value), _MAX_BANDWIDTH_HZ[self._chip]))
            if clamped != self._values[file]:
                self._values[file] = clamped
                self._calibrate_with_the_filters()
        elif file in names.TEST_PATTERNS:
            mode, *rest = value.split()
            if len(rest) != 3 * (file == "bist_tone"):
                raise refusal()
            self._values[file] = str(int(mode))
        else:
            self._write_mode(file, value)

    def _write_mode(self, file: str, value: str) -> None:
        """The kernel takes a word that it does not know for a mode without complaint."""
        match file:
            case names.XO_CORRECTION:
                low, _, high = self._range(file)
                self.assumed_hz = int(within(int(value), (low, high)))
            case names.FIR:
                factor = re.search(r"DEC ([124])\b", value)
                if not factor:
                    raise refusal()
                self._fir_factor = int(factor[1])
                self._fir_taps = len(re.findall(r"^\s*-?\d", value, re.MULTILINE))
            case names.FIR_ENABLED if bool(int(value)) != self.is_on(file):
                # From the rate as it reads, and so 1 S/s lower on a unit that rounds down.
                self._set_rate(self.rate_hz, fir=bool(int(value)))
                self._values[file] = str(int(value))
            case names.ENSM_MODE if value in ("rx", "tx"):
                raise refusal()
            case names.ENSM_MODE if value in _ENSM_READS_AS:
                self._values[file] = value
            case names.CALIBRATION_MODE if value in ("auto", "manual", "manual_tx_quad"):
                self._values[file] = value
            case names.CALIBRATION_MODE if value.startswith("tx_quad"):
                self._calibrated_at_hz = self._carriers_hz[names.LO["tx"]]

    def _choose(self, file: str, value: str) -> None:
        if value not in _CHOICES[file]:
            raise refusal()
        for direction, port in names.PORT.items():
            locked = file == port and self.is_on(names.PORT_LOCK[direction])
            if locked and value != self._values[file]:
                raise refusal()
        if file in names.EXTERNAL_LO.values() and self._chip == "ad9363a":
            raise refusal(errno.ENODEV)
        self._values[file] = value
        if file == names.GAIN_MODE and value != "manual":
            self.gains_db[names.GAIN["rx"]] = self._range(names.GAIN["rx"])[2]

    def _set_gain(self, file: str, gain_db: float) -> None:
        if file != names.GAIN["rx"]:
            self.gains_db[file] = math.ceil(within(gain_db, TX_GAIN_DB) * 4) / 4
            return
        if self._values[names.GAIN_MODE] != "manual":
            raise refusal(errno.EOPNOTSUPP)
        low_db, _, high_db = self._range(file)
        self.gains_db[file] = within(max(int(gain_db), low_db), (low_db, high_db))

    def _tune(self, file: str, carrier_hz: int) -> None:
        if self.rejects_frequency:
            raise refusal()
        self._carriers_hz[file] = int(within(carrier_hz, _CARRIER_HZ[self._chip]))
        gain = names.GAIN["rx"]
        low_db, _, high_db = self._range(gain)
        self.gains_db[gain] = min(max(self.gains_db[gain], low_db), high_db)
        automatic = self._values[names.CALIBRATION_MODE] == "auto"
        if file == names.LO["tx"] and automatic and not self.quadrature_calibrated:
            self._calibrated_at_hz = carrier_hz

    def _set_rate(self, rate_hz: int, fir: bool) -> None:
        if fir and not self._fir_factor:
            raise refusal()
        highest_osr = self._values[names.RATE_GOVERNOR] == "highest_osr"
        clock = SampleClock.planned(rate_hz, self._fir_factor if fir else 1, highest_osr)
        if fir and self._fir_taps > clock.max_taps:
            raise refusal()
        self.clock = clock
        self._calibrate_with_the_filters()

    def _calibrate_with_the_filters(self) -> None:
        if self._values[names.CALIBRATION_MODE] != "manual_tx_quad":
            self._calibrated_at_hz = self._carriers_hz[names.LO["tx"]]

    def _range(self, file: str) -> tuple[float, float, float]:
        """The lowest, the step and the highest."""
        if file in self._carriers_hz:
            return _CARRIER_HZ[self._chip][0], 1, _CARRIER_HZ[self._chip][1]
        if file == names.XO_CORRECTION:
            return self.boot_hz - _CORRECTION_HZ, 1, self.boot_hz + _CORRECTION_HZ
        if file == names.GAIN["rx"]:
            carrier_hz = self._carriers_hz[names.LO["rx"]]
            low_db, high_db = next(v for hz, v in _RX_GAIN_DB_UP_TO_HZ.items() if carrier_hz <= hz)
            return low_db, 1, high_db
        return TX_GAIN_DB[0], 0.25, TX_GAIN_DB[1]
