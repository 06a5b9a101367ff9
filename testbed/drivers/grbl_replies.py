"""What GRBL, grblHAL and FluidNC say. Any line of bytes parses; what is not understood is Other."""

import re
from dataclasses import dataclass

_NUMBER = r"-?\d{1,9}(?:\.\d{1,9})?"
_AXES = rf"{_NUMBER}(?:,{_NUMBER}){{0,8}}"
_RELEASE = r"(\d{1,3})\.(\d{1,3})"
_ALARMS = {
    1: "a limit switch was hit",
    2: "the move lies beyond the soft limits",
    3: "it was reset while moving",
    6: "it was reset while homing",
    7: "the door opened while homing",
    8: "a switch stayed closed after pulling off",
    9: "homing found no switch",
    10: "the emergency stop is on",
    17: "a motor's driver reports a fault",
}
_ERRORS = {
    3: "GRBL 1.1 needs HOMING_SINGLE_AXIS_COMMANDS to home one axis",
    5: "homing is off, or homing one axis is",
    8: "it is busy",
    9: "it is locked by an alarm",
    13: "its door input is open",
    18: "its reset input is on",
    19: "FluidNC needs allow_single_axis to home one axis",
    40: "one of its control inputs is on",
    50: "the emergency stop is on, or its input needs inverting with $14",
    51: "a motor's driver reports a fault",
    79: "the emergency stop or a motor fault is on, or its input needs inverting",
}
# Planes, units, offsets, distance and feed modes, and outputs off: none moves or scales G53.
_MODAL = r"G(?:1[789]|2[01]|4[09]|5[4-9]|80|9[0134])|M0?[59]|[FST]\d+(?:\.\d*)?"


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
    """The controller has started, or was reset. FluidNC's owner may change or remove this."""

    release: tuple[int, int]


@dataclass(frozen=True)
class Booting:
    """An ESP32's boot loader, or FluidNC's first line, which come long before it listens."""


@dataclass(frozen=True)
class Message:
    text: str


@dataclass(frozen=True)
class Version:
    """The answer to ``$I``."""

    release: tuple[int, int]
    fluidnc: bool


@dataclass(frozen=True)
class Modes:
    """The answer to ``$G``."""


@dataclass(frozen=True)
class Macro:
    """G-code that the controller runs by itself. It has no name when it is reported as run."""

    name: str
    code: str

    @property
    def harmless(self) -> bool:
        return bool(re.fullmatch(f"(?:{_MODAL})*", re.sub(r"[\s&|]", "", self.code).upper()))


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


Reply = (
    Ok
    | Error
    | Alarm
    | Banner
    | Booting
    | Message
    | Version
    | Modes
    | Macro
    | Setting
    | Status
    | StoredHome
    | Other
)


def parse(line: bytes) -> Reply:
    text = line.decode("ascii", errors="replace").strip()
    if text == "ok":
        return Ok()
    if found := re.fullmatch(r"(error|ALARM):(\d{1,4})", text):
        return (Error if found[1] == "error" else Alarm)(int(found[2]))
    if found := re.match(rf"Grbl(?:HAL)? {_RELEASE}", text):
        return Banner((int(found[1]), int(found[2])))
    if re.match(r"rst:0x|\[MSG:INFO: FluidNC v", text):
        return Booting()
    if found := re.fullmatch(r"\[MSG:(.*?)\]?", text):
        return Message(found[1])
    if found := re.match(rf"\[(?:VER:)?{_RELEASE}", text):
        return Version((int(found[1]), int(found[2])), " FluidNC " in text)
    if text.startswith("[GC:"):
        return Modes()
    if found := re.fullmatch(r"(\$N\d|\$/macros/\w+)=(.*)", text):
        return Macro(found[1], found[2])
    if found := re.fullmatch(r">(.*):(?:ok|error:\d+)", text):
        return Macro("", found[1])
    if found := re.fullmatch(rf"\$(\d{{1,4}})=({_NUMBER})", text):
        return Setting(int(found[1]), float(found[2]))
    if found := re.fullmatch(rf"<([A-Za-z]+)(?::\d+)?\|MPos:({_AXES})(?:\|[^<>]*)?>", text):
        return Status(found[1], _numbers(found[2]))
    if found := re.fullmatch(rf"\[G28:({_AXES})\]", text):
        return StoredHome(_numbers(found[1]))
    return Other()


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))
