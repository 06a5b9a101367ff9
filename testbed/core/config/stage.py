"""The stage that carries the server's antennas. The default mechanics are assumptions."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from testbed.core.config.fields import AnyCase, Number, Options, Plugin, Section, Whole, setting

MAX_CARRIAGES = 256
MAX_LENGTH_M = 1000.0


class StageFault(Section):
    kind: Annotated[Literal["stall", "alarm"], AnyCase] = setting(
        ..., "A carriage's 'stall', or an 'alarm' such as a limit switch."
    )
    move: Whole = setting(..., "It strikes halfway through this move, counted from 1.", ge=1)
    carriage: Whole = setting(0, "The carriage that it strikes, from 0.", ge=0)


class StageSpec(Section):
    driver: Plugin = setting(
        "sim",
        "'sim', 'grbl', or your own 'path/file.py:name'. 'grbl' needs port, carriages, "
        "length_m and home_pitch_m. Where the last three are not given, 'sim' takes the "
        "array's geometry in a run, and 8 carriages 0.0625 m apart on 1 m in `testbed stage`.",
    )
    port: str | None = setting(
        None,
        "The serial port of the stage's board. The testbed never searches for one.",
        min_length=1,
    )
    baud: Whole = setting(115200, "The serial port's speed.", ge=1200, le=4_000_000)
    carriages: Whole | None = setting(
        None,
        "The number of carriages on the real rail. An array must have as many antennas.",
        ge=1,
        le=MAX_CARRIAGES,
    )
    length_m: Number | None = setting(
        None,
        "The usable length of the real rail, from the first carriage's home. An array's "
        "region may not be longer.",
        gt=0,
        le=MAX_LENGTH_M,
    )
    home_pitch_m: Number | None = setting(
        None,
        "The distance between neighbouring antennas after homing. An array's spacing may not "
        "be smaller.",
        gt=0,
        le=10,
    )
    step_m: Number = setting(12.5e-6, "The travel of one motor step.", ge=1e-7, le=0.01)
    speed_m_s: Number = setting(
        0.2,
        "The top speed v. A move over the distance d takes d/v + v/a, or 2 sqrt(d/a) if it is "
        "too short to reach that speed.",
        ge=1e-4,
        le=10,
    )
    acceleration_m_s2: Number = setting(
        1.0, "The acceleration a, for speeding up and for braking.", ge=1e-4, le=100
    )
    homing_speed_m_s: Number = setting(
        0.05, "The speed at which homing searches for a switch.", ge=1e-4, le=1
    )
    settle_s: Number = setting(
        0.1, "The wait after each move, while vibration dies away.", ge=0, le=60
    )
    backlash_m: Number = setting(
        50e-6, "The travel that is lost when a carriage reverses.", ge=0, le=0.01
    )
    max_slip_m: Number = setting(
        50e-6, "Missed steps go unnoticed up to this travel. More counts as a stall.", ge=0, le=0.1
    )
    missed_step_rate: Number = setting(
        0.0, "For 'sim' only: the probability of missing each step.", ge=0, le=1
    )
    faults: tuple[StageFault, ...] = setting(
        (),
        "For 'sim' only: faults to rehearse, such as [{kind = 'stall', move = 3, carriage = 1}].",
    )
    options: Options = setting({}, "The settings of a driver of your own.")

    @model_validator(mode="after")
    def _suits_the_driver(self) -> Self:
        if self.driver == "sim" and self.port:
            raise ValueError("a port is given but driver = 'sim' would not use it; set the driver")
        if self.driver == "grbl":
            needed = ("port", "carriages", "length_m", "home_pitch_m")
            if missing := [key for key in needed if getattr(self, key) is None]:
                raise ValueError(f"driver = 'grbl' needs {', '.join(missing)}")
            if self.faults or self.missed_step_rate:
                raise ValueError("faults and missed_step_rate are for driver = 'sim'; remove them")
        return self

    @property
    def simulated(self) -> bool:
        return self.driver == "sim"
