"""Where FluidNC differs from GRBL 1.1. Its settings come from a YAML file."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from sim_backend.emulators.grbl.firmware import RESET, Grbl, Later
from sim_backend.emulators.grbl.gcode import Refused
from sim_backend.emulators.grbl.mechanism import Mechanism
from sim_backend.emulators.grbl.motors import Work
from testbed.core.units import Array

_CONNECTING_EVERY_S = 2.0
_UNLISTED = (1, 24, 25, 27)
_MACROS = ("startup_line0", "startup_line1", "after_homing", "after_reset")
_PER_AXIS = {
    100: "steps_per_mm",
    110: "max_rate_mm_per_min",
    120: "acceleration_mm_per_sec2",
    130: "max_travel_mm",
}


class FluidNc(Grbl):
    """``boot_s`` is the time that it takes to join Wi-Fi. ``greeting`` is its owner's choice."""

    greeting = "Grbl 4.0 [FluidNC v4.0.4 (esp32-wifi) '$' for help]"
    version = "[VER:4.0 FluidNC v4.0.4 (esp32-wifi) :]"
    most_axes, line_length = 9, 255

    def __init__(self, mechanism: Mechanism, say: Callable[[str], None], later: Later) -> None:
        super().__init__(mechanism, say, later)
        self.config = {f"macros/{name}": "" for name in _MACROS}
        self.config_error = ""
        self.axes_without_switch: set[str] = set()

    def merge(self, yaml: str) -> None:
        """Add to the configuration, which holds from the next start."""
        path: list[str] = []
        for line in yaml.splitlines():
            key, colon, value = line.partition("#")[0].partition(":")
            if colon:
                path[(len(key) - len(key.lstrip())) // 2 :] = [key.strip()]
                self.config["/".join(path)] = value.strip()

    def run_from_web(self, line: str) -> None:
        """All its channels share one parser, and the serial port hears nothing of the others."""
        list(self._gcode(line.replace(" ", "").upper()))

    def leave_used(self) -> None:
        super().leave_used()
        self.settings[10], self.greeting = 1, "Router in the shed, ready"
        self.config |= {"report_inches": "true", "macros/after_homing": "G20&G54"}

    def port_opened(self) -> None:
        super().port_opened()
        if self.boot_s:
            self._say_booting()
            self._say_connecting()

    def power_on(self) -> None:
        if not self._booting:
            self._say_booting()
        self._load()
        super().power_on()
        if self.config_error:
            self.state = "Alarm"
            self._say("[MSG:ERR: Configuration is invalid. Check boot messages for ERR's.]")
        elif self.state == "Alarm":
            self._say("ALARM:14")
        self._locked_by_config = bool(self.config_error)

    def receive(self, byte: int) -> None:
        # A reset lifts that lock, and it runs on whatever part of the file it could read.
        if byte == RESET and self._locked_by_config and not self._booting:
            self.state, self._locked_by_config = "Idle", False
        super().receive(byte)

    def _say_booting(self) -> None:
        self._say("rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)")
        self._say_log()

    def _say_log(self) -> None:
        self._say("[MSG:INFO: FluidNC v4.0.4]")
        if self.config_error:
            self._say(f"[MSG:ERR: {self.config_error}]")

    def _say_connecting(self) -> None:
        if self._booting:
            self._say("[MSG:INFO: Connecting.]")
            self._later(_CONNECTING_EVERY_S, self._say_connecting)

    def _load(self) -> None:
        for first, key in _PER_AXIS.items():
            for k, value in enumerate(self._each(key)):
                with suppress(ValueError):
                    self.settings[first + k] = float(value)
        downward = [value == "false" for value in self._each("homing/positive_direction")]
        self.settings |= {
            13: self.config.get("report_inches") == "true",
            20: self._each("soft_limits")[0] == "true",
            21: "true" in self._each("motor0/hard_limits"),
            22: bool(self._homing_order()),
            23: sum(down << k for k, down in enumerate(downward)),
            25: float(self._each("homing/seek_mm_per_min")[0] or 200),
            27: float(self._each("motor0/pulloff_mm")[0] or 1),
        }

    def _each(self, key: str) -> list[str]:
        return [self.config.get(f"axes/{axis}/{key}", "") for axis in self._axes.lower()]

    def _say_locked(self) -> None:
        """It names its alarm only as it arises."""

    def _run_startup_lines(self) -> None:
        self._run_macro("after_reset")

    def _run_macro(self, name: str) -> None:
        for line in filter(None, self.config[f"macros/{name}"].split("&")):
            self.run_from_web(line)

    def _asked_for_status(self) -> None:
        self._report()

    def _system(self, line: str) -> Work:
        if line.startswith("/") and (key := line[1:].lower()) in self.config:
            self._say(f"$/{key}={self.config[key]}")
        elif line == "SS":
            self._say_log()
        elif line == "N":
            raise Refused(3)
        else:
            yield from super()._system(line)

    def _list_settings(self) -> None:
        for number, value in self.settings.items():
            if number not in _UNLISTED:
                self._say(f"${number}={value:.{self._decimals(number)}f}")

    def _store(self, number: int, value: float) -> None:
        if number not in (10, 13):
            raise Refused(3 if number in _UNLISTED else 162)
        self.settings[number] = value

    def _outside(self, target_mm: Array) -> Array:
        """The whole travel lies above the home, with a step to spare at each end."""
        limited = np.equal(self._each("soft_limits"), "true")
        slop_mm = 1 / self._motors.each(100)
        return limited & ((target_mm < -slop_mm) | (target_mm > self._motors.each(130) + slop_mm))

    def _home(self, axis: str) -> Work:
        if axis.lower() in self.axes_without_switch:
            self._say("[MSG:ERR: An axis in this homing cycle has no limit switches]")
            self.alarm(9)
        else:
            yield from super()._home(axis)

    def _homing_order(self) -> list[int]:
        cycles = [int(cycle or 0) for cycle in self._each("homing/cycle")]
        return sorted((k for k, cycle in enumerate(cycles) if cycle > 0), key=cycles.__getitem__)

    def _home_mm(self, k: int) -> float:
        return 0.0

    def _after_homing(self, axis: str) -> None:
        self._say(f"[MSG:Homed:{axis}]")
        if set(self._homing_order()) - self._homed:
            self.state = "Alarm"
        else:
            self._run_macro("after_homing")
