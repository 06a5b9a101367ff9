"""Reading a calibration's folder. Steps may have been left out, and older releases lack some."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from testbed.core.config.bench import Modem
from testbed.core.config.fields import Number, Switch, Version, Whole
from testbed.core.errors import InputError
from testbed.core.radio import Clock, Timing
from testbed.tools.calibration.steps import REPORT_FILE

_MOST_BYTES = 100_000_000
_AGAIN = "copy the folder again, or make a new one with `testbed calibrate --out DIR`"

Bounded = Annotated[Number, Field(ge=-1e15, le=1e15)]
Size = Annotated[Number, Field(ge=0, le=1e15)]
Positive = Annotated[Number, Field(ge=1e-9, le=1e15)]
Decibels = Annotated[Number, Field(ge=-500, le=500)]
Pair = tuple[Bounded, Bounded]
Filled = Field(min_length=1)


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)


class Figure(_Part):
    value: Bounded
    uncertainty: Size


class Level(Figure):
    value: Decibels


class Phasor(_Part):
    value: Pair
    uncertainty: Size


class Noise(_Part):
    own_dbfs: Level | None = None
    own_below_dbfs: Decibels | None = None
    power_dbfs: list[Level] = []
    nominal_dbfs: Decibels | None = None


class Applied(_Part):
    dc: Pair
    image: Pair


Levels = Level | Annotated[list[Level], Filled]
"""The server has one for each channel."""


class Iq(_Part):
    dc_dbc: Levels
    image_dbc: Levels
    corrected_dc_dbc: Levels
    corrected_image_dbc: Levels
    dc: Phasor | None = None
    image: Phasor | None = None


class Linearity(_Part):
    compression_dbfs: Level | None = None


class Allan(_Part):
    phase_wander_deg: Figure
    frequency_flicker_ppb: Figure | None = None
    frequency_wander_ppb: Figure | None = None
    first_error_ppm: Figure | None = None
    warm_up_ppm: Figure | None = None


class Oscillator(_Part):
    error_ppm: Figure
    xo_correction_hz: Figure | None = None


class Link(_Part):
    delay_samples: Figure
    gain_db: Level
    nominal_gain_db: Decibels | None = None


class Echoes(_Part):
    delays_s: Annotated[list[Size], Filled]
    powers_db: Annotated[list[Decibels], Filled]


class Curve(_Part):
    time_s: Annotated[list[Size], Field(min_length=2)]


class Drift(_Part):
    phase_per_loop_deg: Figure
    frequency_hz_per_s: Figure
    curve: Curve


class Radio(_Part):
    carrier_hz: Positive
    sample_rate_hz: Positive
    shift_hz: Bounded = 0.0
    devices: list[Annotated[Whole, Field(ge=0)]] = []
    noise: Noise | None = None
    iq: Iq | None = None
    applied: Applied | None = None
    linearity: Linearity | None = None
    allan: Allan | None = None
    oscillator: Oscillator | None = None
    link: Link | None = None
    echoes: Echoes | None = None
    drift: Drift | None = None


class Declared(_Part):
    clock: Clock
    carrier_hz: Positive | None
    sample_rate_hz: Positive | None
    modem: Modem


class Reported(_Part):
    timing: Timing
    locked: Switch
    pps: Switch
    converter_bits: Annotated[Whole, Field(ge=1, le=64)]
    tick_uncertainty_s: Size
    tx_gain_db: Pair
    rx_gain_db: Pair


class Oscillators(_Part):
    jumps_ppb: list[Bounded] = []
    watched_s: Positive | None = None
    warm_up_s: Positive | None = None


class Latency(_Part):
    loops_s: Annotated[list[Size], Field(min_length=2)]


class Report(_Part):
    format_version: Version
    bench: str
    measured: str
    channel: Literal["simulated", "overlay", "physical"]
    server: Radio
    radios: Annotated[list[Radio], Field(min_length=1, max_length=1000)]
    stored: list[str] = []
    declared: Declared | None = None
    reported: Reported | None = None
    allan: Oscillators | None = None
    latency: Latency | None = None
    gain_errors_db: list[Decibels] = []

    @property
    def clock(self) -> Clock | None:
        """Older reports do not say, but give an ``xo_correction`` on free clocks only."""
        if self.declared:
            return self.declared.clock
        if oscillator := self.radios[0].oscillator:
            return "free" if oscillator.xo_correction_hz else "shared"
        return None

    @property
    def modem(self) -> Modem:
        return self.declared.modem if self.declared else Modem()


def read_report(source: Path) -> Report:
    """From the folder, or from the report's own file."""
    path = source / REPORT_FILE if source.is_dir() else source
    try:
        with path.open("rb") as file:
            table = json.loads(file.read(_MOST_BYTES))
        return Report.model_validate(table)
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}; give the folder that `testbed calibrate --out DIR` wrote"
        ) from error
    except ValidationError as error:
        raise InputError(f"{path}: {_first_problem(error)}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON, or cut short; {_AGAIN}") from error


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    if not problem["loc"]:
        return f"it is not a calibration's report; {_AGAIN}"
    # Pydantic adds the name of a union's member, which starts with a capital or has brackets.
    parts = [
        one for one in problem["loc"] if isinstance(one, int) or one.replace("_", "").islower()
    ]
    key = "".join(f"[{one}]" if isinstance(one, int) else f".{one}" for one in parts)[1:]
    if key == "format_version" and problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}"
    fault = "is missing" if problem["type"] == "missing" else f"cannot be {problem['input']!r:.40}"
    return f"{key} {fault}; {_AGAIN}"
