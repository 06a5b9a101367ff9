"""Where grblHAL differs from GRBL 1.1. Its port is native USB."""

from collections.abc import Callable

import numpy as np

from sim_backend.emulators.grbl.firmware import RESET, Grbl, Later
from sim_backend.emulators.grbl.gcode import Refused
from sim_backend.emulators.grbl.mechanism import Mechanism
from sim_backend.emulators.grbl.motors import Work
from testbed.core.units import Array

_GREETS_AFTER_S = 0.2
_CYCLES = range(44, 50)
_SINGLE_AXIS, _LOCK, _ZERO_AT_HOME, _TWO_SWITCHES, _MANUAL = 2, 4, 8, 16, 32  # Bits of $22
_STRICT = 2  # Of $21
_CLEARS_RAPIDS = 4  # Of $676


class GrblHal(Grbl):
    greeting = "GrblHAL 1.1f ['$' or '$HELP' for help]"
    version = "[VER:1.1f.20260817:]"
    most_axes, line_length = 8, 256

    def __init__(self, mechanism: Mechanism, say: Callable[[str], None], later: Later) -> None:
        super().__init__(mechanism, say, later)
        self.settings |= dict.fromkeys(_CYCLES[: len(self._axes)], 0)
        self.settings |= {44: 0b100, 45: 0b011, 481: 0, 676: 15}
        self.emergency_stop = self._reporting = False

    def leave_used(self) -> None:
        super().leave_used()
        self.settings |= {21: 1 | _STRICT, 481: 200, 676: 15 - _CLEARS_RAPIDS}

    def port_opened(self) -> None:
        self._later(_GREETS_AFTER_S, self._greet)

    def power_on(self) -> None:
        self._rapid_share = 1.0
        super().power_on()
        if not self._reporting:
            self._report_unasked()

    def receive(self, byte: int) -> None:
        if not (byte == RESET and self.emergency_stop):
            super().receive(byte)

    def _report_unasked(self) -> None:
        self._reporting = bool(self.settings[481])
        if self._reporting:
            self._report()
            self._later(self.settings[481] / 1e3, self._report_unasked)

    def _restart(self) -> None:
        share = self._rapid_share
        self.state = "Alarm" if self._locked() else self.state
        super()._restart()
        if not int(self.settings[676]) & _CLEARS_RAPIDS:
            self._rapid_share = share

    def _locked(self) -> bool:
        return bool(int(self.settings[22]) & _LOCK and set(self._homing_order()) - self._homed)

    def _say_locked(self) -> None:
        self._say("ALARM:11")
        self._say("[MSG:Homing cycle required]")

    def _asked_for_status(self) -> None:
        self._report()

    def _system(self, line: str) -> Work:
        if line == "X" and self._locked():
            raise Refused(46)
        yield from super()._system(line)

    def _decimals(self, number: int) -> int:
        return 1 if number in (24, 25) else 3 if number == 27 or 100 <= number < 200 else 0

    def _store(self, number: int, value: float) -> None:
        super()._store(number, value)
        self.settings[number] = value

    def _gcode(self, line: str, jog: bool = False) -> Work:
        if self._last_error and not jog:
            raise Refused(self._last_error)
        yield from super()._gcode(line, jog)

    def _outside(self, target_mm: Array) -> Array:
        """Only homed axes have limits. Hard limits take a pull-off from each end."""
        axes, travel_mm = np.arange(len(self._axes)), self._motors.each(130)
        guarded = np.isin(axes, self._homing_order()) & bool(self.settings[21])
        lost_mm = self.settings[27] * guarded
        low_mm, high_mm = lost_mm - travel_mm, -lost_mm
        if int(self.settings[22]) & _ZERO_AT_HOME:
            low_mm, high_mm = 0 * travel_mm, travel_mm - lost_mm
        return np.isin(axes, list(self._homed)) & ((target_mm < low_mm) | (target_mm > high_mm))

    def _home(self, axis: str) -> Work:
        options, k = int(self.settings[22]), self._axes.find(axis)
        if axis and not options & _SINGLE_AXIS:
            raise Refused(5)
        if self.emergency_stop:
            raise Refused(79)
        if options & _TWO_SWITCHES and self._mechanism.switch_closed():
            self.alarm(1)
        elif axis and options & _MANUAL and k not in self._homing_order():
            # It takes the place where the axis stands for its home.
            self._planned_mm = self._motors.machine_mm = self._motors.machine_mm.copy()
            self._planned_mm[k] = -self.settings[130 + k]
            self._homed.add(k)
        else:
            yield from super()._home(axis)

    def _homing_order(self) -> list[int]:
        masks = [int(self.settings.get(number, 0)) for number in _CYCLES]
        return [k for mask in masks for k in range(len(self._axes)) if mask >> k & 1]

    def _home_mm(self, k: int) -> float:
        return 0.0 if int(self.settings[22]) & _ZERO_AT_HOME else super()._home_mm(k)

    def _after_homing(self, axis: str) -> None:
        if int(self.settings[21]) & _STRICT and self._mechanism.switch_closed():
            self.state = "Alarm"
            self._say("ALARM:12")
            raise Refused(45)
        if self._homed >= set(self._homing_order()):
            self._last_error = 0
            self._run_startup_lines()
        elif self._locked():
            self.state = "Alarm"
