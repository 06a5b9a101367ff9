"""What GRBL, grblHAL and FluidNC say. Any line of bytes parses; what is not understood is Other."""

import re
from dataclasses import dataclass

_NUMBER = r"-?\d{1,9}(?:\.\d{1,9})?"
_AXES = rf"{_NUMBER}(?:,{_NUMBER}){{0,8}}"
_ALARMS = {
    1: "a limit switch was hit",
    2: "the move lies beyond the soft limits",
    3: "it was reset while moving",
    6: "it was reset while homing",
    7: "the door opened while homing",
    8: "a switch stayed closed after pulling off",
    9: "homing found no switch",
}
_ERRORS = {
    3: "GRBL 1.1 needs HOMING_SINGLE_AXIS_COMMANDS to home one axis",
    5: "homing is off, or homing one axis is",
    8: "it is busy",
    9: "it is locked by an alarm",
}


@dataclass(frozen=True)
class Ok:
    """The line was taken. A move has only been queued."""


@dataclass(frozen=True)
class Error:
    code: int

    def __str__(self) -> str:
        return f"error:{self.code} ({_ERRORS.get(self.code, 'see its manual')})"


@dataclass(frozen=True)
class Alarm:
    code: int

    def __str__(self) -> str:
        return f"ALARM:{self.code} ({_ALARMS.get(self.code, 'see its manual')})"


@dataclass(frozen=True)
class Banner:
    """The controller has started, or was reset."""


@dataclass(frozen=True)
class Setting:
    number: int
    value: float


@dataclass(frozen=True)
class Status:
    state: str
    machine_mm: tuple[float, ...]


@dataclass(frozen=True)
class StoredHome:
    machine_mm: tuple[float, ...]


@dataclass(frozen=True)
class Other:
    pass


Reply = Ok | Error | Alarm | Banner | Setting | Status | StoredHome | Other


def parse(line: bytes) -> Reply:
    text = line.decode("ascii", errors="replace").strip()
    if text == "ok":
        return Ok()
    if found := re.fullmatch(r"(error|ALARM):(\d{1,4})", text):
        return (Error if found[1] == "error" else Alarm)(int(found[2]))
    if re.match(r"Grbl(HAL)? \d", text):
        return Banner()
    if found := re.fullmatch(rf"\$(\d{{1,4}})=({_NUMBER})", text):
        return Setting(int(found[1]), float(found[2]))
    if found := re.fullmatch(rf"<([A-Za-z]+)(?::\d+)?\|MPos:({_AXES})(?:\|[^<>]*)?>", text):
        return Status(found[1], _numbers(found[2]))
    if found := re.fullmatch(rf"\[G28:({_AXES})\]", text):
        return StoredHome(_numbers(found[1]))
    return Other()


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))
