"""The part of GRBL 1.1 and grblHAL that a stage uses, with the habits that mislead a host."""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterator
from typing import Literal

import numpy as np

from sim_backend.emulators.grbl.mechanism import Mechanism
from testbed.core.units import Array
from testbed.drivers.grbl_settings import AXES

Flavour = Literal["grbl", "grblhal"]
Work = Iterator[None]

TICK_S = 0.01
_BUFFER_BYTES = 128
_RESET, _STATUS, _HOLD, _RESUME = b"\x18?!~"
_GENERAL = {1: 25, 10: 1, 13: 0, 20: 0, 21: 0, 22: 0, 23: 0, 24: 25, 25: 500, 27: 1}
_PER_AXIS = {100: 250, 110: 500, 120: 10, 130: 200}
_WORD = r"([A-Z])(-?(?:\d+\.?\d*|\.\d+))"


class _Refused(Exception):
    """Its argument is the error's code."""


class Firmware:
    """``receive`` takes bytes at any time; each ``tick`` is ``TICK_S`` of its own time."""

    _buffer: bytes
    _line: Work | None
    _moves: deque[Work]

    def __init__(self, flavour: Flavour, mechanism: Mechanism, say: Callable[[str], None]) -> None:
        self._hal, self._mechanism, self._say = flavour == "grblhal", mechanism, say
        self._axes = AXES[: max(3, len(mechanism.positions_mm))] if self._hal else AXES[:3]
        self.settings: dict[int, float] = _GENERAL | {
            first + k: value for first, value in _PER_AXIS.items() for k in range(len(self._axes))
        }
        self.single_axis_homing = True
        self._stored_home_mm = np.zeros(len(self._axes))
        self.power_on()

    @property
    def busy(self) -> bool:
        return bool(self._line or self._moves) or b"\n" in self._buffer

    def power_on(self) -> None:
        self._machine_mm: Array = np.zeros(len(self._axes))
        self._homed: set[int] = set()
        self.state = "Alarm" if self.settings[22] else "Idle"
        self._restart()

    def alarm(self, code: int) -> None:
        """After a limit's alarm, GRBL 1.1 hears nothing but a reset."""
        self.state, self._deaf = "Alarm", code in (1, 2)
        self._moves.clear()
        self._homed.clear()
        self._say(f"ALARM:{code}")
        if self._deaf:
            self._line = None
            self._say("[MSG:Reset to continue]")

    def receive(self, byte: int) -> None:
        if byte == _RESET:
            if self.state in ("Run", "Home"):
                self.alarm(6 if self.state == "Home" else 3)
            if self._line:
                self._say("ok")
            self._restart()
        elif byte == _STATUS:
            if self._hal or not (self._deaf or self.state == "Home"):
                self._say(f"<{self.state}|MPos:{_listed(self._machine_mm)}|FS:0,0>")
        elif byte in (_HOLD, _RESUME):
            change = {"Run": "Hold:0"} if byte == _HOLD else {"Hold:0": "Run"}
            self.state = change.get(self.state, self.state)
        elif len(self._buffer) < _BUFFER_BYTES and not self._deaf:
            self._buffer += bytes([byte]).replace(b"\r", b"\n")

    def tick(self) -> None:
        if self._line is None and b"\n" in self._buffer:
            line, _, self._buffer = self._buffer.partition(b"\n")
            self._line = self._answer(re.sub(r"\s|;.*", "", line.decode("latin-1")).upper())
        if self._line and next(self._line, True):
            self._line = None
        if self._moves and self.state == "Run" and next(self._moves[0], True):
            self._moves.popleft()
            self.state = "Run" if self._moves else "Idle"

    def _restart(self) -> None:
        self._buffer, self._deaf, self._last_error = b"", False, 0
        self._line, self._moves = None, deque()
        self._planned_mm = self._machine_mm
        self.state = "Alarm" if self.state == "Alarm" else "Idle"
        self._say("")
        self._say(f"Grbl{'HAL 1.1f' if self._hal else ' 1.1h'} ['$' for help]")
        if self.state == "Alarm" and self._hal:
            self._say("ALARM:11")
        elif self.state == "Alarm":
            self._say("[MSG:'$H'|'$X' to unlock]")

    def _answer(self, line: str) -> Work:
        try:
            if len(line) >= (256 if self._hal else 80):
                raise _Refused(11)
            if line.startswith("$"):
                yield from self._system(line[1:])
            elif line and self.state == "Alarm":
                raise _Refused(9)
            elif line and self._hal and self._last_error:
                raise _Refused(self._last_error)
            elif line:
                yield from self._gcode(line)
            self._last_error = 0
        except _Refused as refusal:
            self._last_error = refusal.args[0]
        if not self._deaf:
            self._say(f"error:{self._last_error}" if self._last_error else "ok")

    def _system(self, line: str) -> Work:
        if line.startswith("J="):
            if self.state == "Alarm":
                raise _Refused(8)
            yield from self._gcode(line[2:], jog=True)
        elif self.state not in ("Idle", "Alarm"):
            raise _Refused(8)
        elif line == "$":
            for number, value in self.settings.items():
                self._say(f"${number}={value:.{0 if number < 24 else 3}f}")
        elif line == "#":
            self._say(f"[G28:{_listed(self._stored_home_mm)}]")
        elif line == "X":
            self.state = "Idle"
        elif line.startswith("H"):
            yield from self._home(line[1:])
        elif (found := re.fullmatch(r"(\d+)=(\d+\.?\d*)", line)) and int(found[1]) in self.settings:
            number, value = int(found[1]), float(found[2])
            if number == 20 and value and not self.settings[22]:
                raise _Refused(10)
            flag = number in (20, 21, 22) and not self._hal
            self.settings[number] = bool(value) if flag else value
        else:
            raise _Refused(3)

    def _gcode(self, line: str, jog: bool = False) -> Work:
        if not re.fullmatch(f"({_WORD})+", line):
            raise _Refused(1)
        words = [(letter, float(value)) for letter, value in re.findall(_WORD, line)]
        codes, values = {value for letter, value in words if letter == "G"}, dict(words)
        if codes - {0, 4, 21, 28.1, 53, 90} or values.keys() - {*"GPF", *self._axes}:
            raise _Refused(20)
        if 4 in codes:
            while self._moves:
                yield
            yield from [None] * round(values.get("P", 0) / TICK_S)
        if 28.1 in codes:
            self._stored_home_mm = self._planned_mm
        if values.keys() & set(self._axes):
            asked_mm = [values.get(axis, self._planned_mm[k]) for k, axis in enumerate(self._axes)]
            self._queue(self._on_steps(np.array(asked_mm)), jog)

    def _queue(self, target_mm: Array, jog: bool) -> None:
        outside = np.flatnonzero((target_mm > 0) | (target_mm < -self._each(130)))
        if self.settings[20] and any(not self._hal or k in self._homed for k in outside):
            if jog:
                raise _Refused(15)
            self.alarm(2)
            return
        self._moves.append(self._move(self._planned_mm, target_mm))
        self._planned_mm, self.state = target_mm, "Run"

    def _move(self, start_mm: Array, target_mm: Array) -> Work:
        """A straight line in all axes, as fast as the most burdened one allows."""
        way_mm = np.maximum(np.abs(target_mm - start_mm), 1e-9)
        top = float(np.min(self._each(110) / 60 / way_mm))
        push = float(np.min(self._each(120) / way_mm))
        done = speed = 0.0
        while done < 1:
            speed = min(top, speed + push * TICK_S, (2 * push * (1 - done)) ** 0.5)
            done = min(1, done + speed * TICK_S)
            self._go(self._on_steps(start_mm + done * (target_mm - start_mm)))
            if self.settings[21] and self._mechanism.switch_closed():
                self.alarm(1)
            yield

    def _home(self, axis: str) -> Work:
        enabled = int(self.settings[22])
        if not enabled or (axis and self._hal and not enabled & 2):
            raise _Refused(5)
        if axis not in ("", *self._axes) or (axis and not self.single_axis_homing):
            raise _Refused(3)
        self.state = "Home"
        # As built for a mill, $H raises Z first.
        for k in [self._axes.index(axis)] if axis else [2, 0, 1]:
            if not (yield from self._seek(k)):
                self.alarm(9)
                self._say("ok")
                self._restart()
                yield
        waiting = enabled & 4 and len(self._homed) < len(self._mechanism.positions_mm)
        self.state, self._planned_mm = "Alarm" if waiting else "Idle", self._machine_mm

    def _seek(self, k: int) -> Generator[None, None, bool]:
        mechanism, along = self._mechanism, np.eye(len(self._axes))[k]
        downward = int(self.settings[23]) >> k & 1
        wired = k < len(mechanism.positions_mm) and k not in mechanism.broken_switches
        switch_mm = mechanism.to_switch_mm()[k] if wired and downward else np.inf
        way_mm = min(switch_mm, 1.5 * self.settings[130 + k])
        ticks = max(1, round(way_mm / (self.settings[25] / 60 * TICK_S)))
        for _ in range(ticks):
            self._go(self._machine_mm + (-1 if downward else 1) * along * way_mm / ticks)
            yield
        if way_mm < switch_mm:
            return False
        mechanism.shift(along * self.settings[27])
        home_mm = self.settings[27] - self.settings[130 + k]
        self._machine_mm = self._on_steps(np.where(along, home_mm, self._machine_mm))
        self._homed.add(k)
        return True

    def _go(self, machine_mm: Array) -> None:
        self._mechanism.shift(machine_mm - self._machine_mm)
        self._machine_mm = machine_mm

    def _each(self, first: int) -> Array:
        return np.array([self.settings[first + k] for k in range(len(self._axes))])

    def _on_steps(self, machine_mm: Array) -> Array:
        return np.rint(machine_mm * self._each(100)) / self._each(100)


def _listed(machine_mm: Array) -> str:
    return ",".join(f"{mm:.3f}" for mm in machine_mm)
