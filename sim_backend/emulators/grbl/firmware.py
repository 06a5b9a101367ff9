"""The part of GRBL 1.1 that a stage uses, with the habits that mislead a host."""

import re
from collections import deque
from collections.abc import Callable

import numpy as np

from sim_backend.emulators.grbl.gcode import MM_PER_INCH, Block, Modes, Refused
from sim_backend.emulators.grbl.mechanism import Mechanism
from sim_backend.emulators.grbl.motors import TICK_S, Motors, Work
from testbed.core.units import Array
from testbed.drivers.grbl_settings import AXES

Later = Callable[[float, Callable[[], None]], None]

_BUFFER_BYTES = 128
RESET, STATUS, _HOLD, _RESUME = b"\x18?!~"
_RAPID_SHARES = {0x95: 1.0, 0x96: 0.5, 0x97: 0.25}
_GENERAL = {1: 25, 10: 1, 13: 0, 20: 0, 21: 0, 22: 0, 23: 0, 24: 25, 25: 500, 27: 1}
_PER_AXIS = {100: 250, 110: 500, 120: 10, 130: 200}


class Grbl:
    """``receive`` takes bytes at any time; each ``tick`` is ``TICK_S`` of its own time.

    With ``boot_s`` it reboots as its port opens, as an Arduino does, and is deaf for that long.
    """

    greeting = "Grbl 1.1h ['$' for help]"
    version = "[VER:1.1h.20190830:]"
    most_axes, line_length = 3, 80

    _buffer: bytes
    _line: Work | None
    _moves: deque[Work]

    def __init__(self, mechanism: Mechanism, say: Callable[[str], None], later: Later) -> None:
        self._mechanism, self._say, self._later = mechanism, say, later
        self._axes = AXES[: min(self.most_axes, max(3, len(mechanism.positions_mm)))]
        self.settings: dict[int, float] = _GENERAL | {
            first + k: value for first, value in _PER_AXIS.items() for k in range(len(self._axes))
        }
        self.startup_lines = ["", ""]
        self.single_axis_homing, self.door_open, self.boot_s = True, False, 0.0
        self._motors = Motors(mechanism, len(self._axes), self.settings)
        self._modes, self._rapid_share, self._booting = Modes(len(self._axes)), 1.0, False

    @property
    def busy(self) -> bool:
        waiting = bool(self._line or self._moves) or b"\n" in self._buffer
        return waiting and not self.state.startswith("Door")

    def leave_used(self) -> None:
        """What a mill's owner, who works in inches, leaves in the memory."""
        self.settings |= {10: 0, 13: 1}
        self.startup_lines[0] = "G20G54"
        self._modes.work_offset_mm = -np.linspace(31.7, 88.2, len(self._axes))
        self._modes.stored_mm = -np.linspace(560.5, 530.5, len(self._axes))

    def port_opened(self) -> None:
        if self.boot_s:
            self._booting, self._line, self._moves = True, None, deque()
            self._later(self.boot_s, self.power_on)

    def power_on(self) -> None:
        self._motors.machine_mm = np.zeros(len(self._axes))
        self._homed: set[int] = set()
        self._booting, self.state = False, "Alarm" if self.settings[22] else "Idle"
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
        if self._booting:
            return
        if byte == RESET:
            if self.state in ("Run", "Home"):
                self.alarm(6 if self.state == "Home" else 3)
            if self._line:
                self._say("ok")
            self._restart()
        elif byte == STATUS:
            self._asked_for_status()
        elif byte in (_HOLD, _RESUME):
            change = {"Run": "Hold:0"} if byte == _HOLD else {"Hold:0": "Run"}
            self.state = change.get(self.state, self.state)
        elif byte in _RAPID_SHARES:
            self._rapid_share = _RAPID_SHARES[byte]
        elif len(self._buffer) < _BUFFER_BYTES and not self._deaf:
            self._buffer += bytes([byte]).replace(b"\r", b"\n")

    def tick(self) -> None:
        if self._line is None and b"\n" in self._buffer:
            line, _, self._buffer = self._buffer.partition(b"\n")
            self._line = self._answer(re.sub(r"\s|;.*", "", line.decode("latin-1")).upper())
        if self._line and next(self._line, True):
            self._line = None
        if self._moves and self.state == "Run":
            if next(self._moves[0], True):
                self._moves.popleft()
                self.state = "Run" if self._moves else "Idle"
            elif self.settings[21] and self._mechanism.switch_closed():
                self.alarm(1)

    def _restart(self) -> None:
        self._buffer, self._deaf, self._last_error = b"", False, 0
        self._line, self._moves = None, deque()
        self._planned_mm, self._rapid_share = self._motors.machine_mm, 1.0
        self._modes.reset()
        self._greet()
        if self.state == "Alarm":
            self._say_locked()
        elif self.door_open:
            self.state = "Door:1"
            self._say("[MSG:Check Door]")
        else:
            self.state = "Idle"
            self._run_startup_lines()

    def _greet(self) -> None:
        self._say("")
        self._say(self.greeting)

    def _say_locked(self) -> None:
        self._say("[MSG:'$H'|'$X' to unlock]")

    def _run_startup_lines(self) -> None:
        for line in filter(None, self.startup_lines):
            list(self._gcode(line))
            self._say(f">{line}:ok")

    def _asked_for_status(self) -> None:
        if not (self._deaf or self.state == "Home"):
            self._report()

    def _report(self) -> None:
        name, at_mm = "MPos", self._motors.machine_mm
        if not int(self.settings[10]) & 1:
            name, at_mm = "WPos", at_mm - self._modes.work_offset_mm - self._modes.shift_mm
        self._say(f"<{self.state}|{name}:{self._listed(at_mm)}|FS:0,0>")

    def _listed(self, machine_mm: Array) -> str:
        inches = self.settings[13]
        return ",".join(f"{mm / MM_PER_INCH:.4f}" if inches else f"{mm:.3f}" for mm in machine_mm)

    def _answer(self, line: str) -> Work:
        try:
            if len(line) >= self.line_length:
                raise Refused(11)
            if line.startswith("$"):
                yield from self._system(line[1:])
            elif line and self.state == "Alarm":
                raise Refused(9)
            elif line:
                yield from self._gcode(line)
            self._last_error = 0
        except Refused as refusal:
            self._last_error = refusal.args[0]
        if not self._deaf:
            self._say(f"error:{self._last_error}" if self._last_error else "ok")

    def _system(self, line: str) -> Work:
        if line.startswith("J=") and self.state != "Alarm":
            yield from self._gcode(line[2:], jog=True)
        elif line == "G":
            self._say(f"[GC:{self._modes}]")
        elif line.startswith("J=") or self.state not in ("Idle", "Alarm"):
            raise Refused(8)
        elif line == "$":
            self._list_settings()
        elif line == "#":
            self._say(f"[G54:{self._listed(self._modes.work_offset_mm)}]")
            self._say(f"[G28:{self._listed(self._modes.stored_mm)}]")
        elif line == "I":
            self._say(self.version)
        elif line == "N":
            for k, code in enumerate(self.startup_lines):
                self._say(f"$N{k}={code}")
        elif line == "X":
            self.state = "Idle"
        elif line.startswith("H"):
            yield from self._home(line[1:])
        elif (found := re.fullmatch(r"(\d+)=(\d+\.?\d*)", line)) and int(found[1]) in self.settings:
            self._store(int(found[1]), float(found[2]))
        else:
            raise Refused(3)

    def _list_settings(self) -> None:
        for number, value in sorted(self.settings.items()):
            self._say(f"${number}={value:.{self._decimals(number)}f}")

    def _decimals(self, number: int) -> int:
        return 0 if number < 24 else 3

    def _store(self, number: int, value: float) -> None:
        if number == 20 and value and not self.settings[22]:
            raise Refused(10)
        self.settings[number] = bool(value) if number in (20, 21, 22) else value

    def _gcode(self, line: str, jog: bool = False) -> Work:
        block = Block(line, self._axes)
        if 4 in block.codes:
            while self._moves:
                yield
            yield from [None] * round(block.dwell_s / TICK_S)
        if (asked_mm := self._modes.target_mm(block, self._planned_mm)) is None:
            return
        # The limits apply to the number as written, before it is rounded to steps.
        if self.settings[20] and self._outside(asked_mm).any():
            if jog:
                raise Refused(15)
            self.alarm(2)
            return
        target_mm = self._motors.on_steps(asked_mm)
        self._moves.append(self._motors.move(self._planned_mm, target_mm, self._rapid_share))
        self._planned_mm, self.state = target_mm, "Run"

    def _outside(self, target_mm: Array) -> Array:
        return (target_mm > 0) | (target_mm < -self._motors.each(130))

    def _home(self, axis: str) -> Work:
        if not self.settings[22]:
            raise Refused(5)
        if axis not in ("", *self._axes) or (axis and not self.single_axis_homing):
            raise Refused(3)
        if self.door_open:
            raise Refused(13)
        self.state = "Home"
        for k in [self._axes.index(axis)] if axis else self._homing_order():
            if not (yield from self._motors.seek(k, self._home_mm(k))):
                self.alarm(9)
                self._say("ok")
                self._restart()
                yield
            self._homed.add(k)
        self.state, self._planned_mm = "Idle", self._motors.machine_mm
        self._after_homing(axis)

    def _homing_order(self) -> list[int]:
        """As built for a mill, $H raises Z first."""
        return [2, 0, 1]

    def _home_mm(self, k: int) -> float:
        return self.settings[27] - self.settings[130 + k]

    def _after_homing(self, axis: str) -> None:
        if not axis:
            self._run_startup_lines()
