"""Whether a controller is set up for its stage, asked before anything moves."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from testbed.core.config.stage import StageSpec
from testbed.core.errors import BenchError
from testbed.core.units import Array
from testbed.drivers.grbl_link import GrblLink, Refused
from testbed.drivers.grbl_replies import Macro, Setting, parse
from testbed.drivers.grbl_settings import (
    CYCLES,
    FILES,
    PULL_OFF_MM,
    cycle_masks,
    least_travel_mm,
    settings_file,
    travel_mm,
    whole_rail,
)
from testbed.drivers.grbl_start import require_harmless

_DIFFERENCES_SHOWN = 6
_DIRECTIONS, _SEEK, _PULL_OFF = 23, 25, 27
_FREE = (1, 24, _PULL_OFF, *CYCLES)
_AXIS_SETTINGS, _TRAVELS, _FIRST_BACKLASH = range(100, 140), range(130, 140), 160
# The bits that must be as in the file. GRBL 1.1 reads any $22 back as 1.
_BITS = {10: 1, 20: 1, 21: 1, 22: 1}
# grblHAL's strict limits (2) and two switches on an input (16) refuse to home off a closed switch.
# Its other bits here drop the limits of A, B and C (4), and set $25 aside (512).
_GRBLHAL_BITS = _BITS | {21: 1 | 2 | 4, 22: 7 | 16 | 512}
_FLUIDNC_MACROS = ("startup_line0", "startup_line1", "after_homing", "after_reset")
_FLUIDNC_FAULT = r"ERR: *((?:.*[Cc]onfiguration|\w+ error (?:at|in) |Validation|Ignored key).*)"


@dataclass(frozen=True)
class Board:
    firmware: str
    # Where homing leaves each axis, unless it counts from zero there. No move may end below it.
    lowest_mm: Array


def inspect(link: GrblLink, spec: StageSpec) -> Board:
    """Reset the controller, and refuse it unless it suits the bench."""
    version = link.resume()
    if version.fluidnc:
        _require_valid_config(link)
    reported = {each.number: each.value for each in link.command("$$") if isinstance(each, Setting)}
    # Built for old senders, grblHAL greets as GRBL does, but still lists its cycles.
    firmware = "fluidnc" if version.fluidnc else "grblhal" if CYCLES[0] in reported else "grbl"
    if wrong := list(_differences(spec, firmware, reported)):
        raise BenchError(
            f"its settings differ from the bench's: {'; '.join(wrong[:_DIFFERENCES_SHOWN])}. "
            f"Mend [stage], or change them; `testbed firmware` writes {FILES[firmware]} for it"
        )
    for question in [f"$/macros/{name}" for name in _FLUIDNC_MACROS] if version.fluidnc else ["$N"]:
        # Older releases lack some macros.
        with suppress(Refused):
            for reply in link.command(question):
                if isinstance(reply, Macro):
                    require_harmless(reply)
    travels_mm = np.array([reported[n] for n in _TRAVELS[: whole_rail(spec).carriages]])
    return Board(firmware, reported.get(_PULL_OFF, -math.inf) - travels_mm)


def _require_valid_config(link: GrblLink) -> None:
    """FluidNC locks itself over a faulty file, but only until the first reset."""
    for text in link.startup_log():
        if found := re.fullmatch(_FLUIDNC_FAULT, text):
            raise BenchError(f"FluidNC started with {found[1]!r}; mend config.yaml, and restart it")


def _differences(spec: StageSpec, firmware: str, reported: Mapping[int, float]) -> Iterator[str]:
    """Where a controller departs from its file. FluidNC reports only some general settings."""
    carriages, hal = whole_rail(spec).carriages, firmware == "grblhal"
    pull_off_mm = reported.get(_PULL_OFF, PULL_OFF_MM)
    lines = settings_file(spec, "grblhal").encode().splitlines()
    wanted = {
        each.number: each.value
        for each in map(parse, lines)
        if isinstance(each, Setting) and each.number not in _FREE
    }
    wanted |= dict.fromkeys(_TRAVELS[:carriages], travel_mm(spec, firmware, pull_off_mm))
    if hal:
        # The order of the cycles is free, since the driver homes one axis at a time.
        if reduce(or_, (int(reported.get(n, 0)) for n in CYCLES)) != 2**carriages - 1:
            wanted |= cycle_masks(carriages)
        # Compensation for backlash adds steps that are not counted.
        wanted |= dict.fromkeys(range(_FIRST_BACKLASH, _FIRST_BACKLASH + carriages), 0)
    bits = (_GRBLHAL_BITS if hal else _BITS) | {_DIRECTIONS: 2**carriages - 1}
    for number, value in sorted(wanted.items()):
        if (found := reported.get(number)) is None:
            if number in _AXIS_SETTINGS:
                yield f"${number} is missing"
            continue
        if number in bits:
            serves = not (int(found) ^ int(value)) & bits[number]
        elif number in _TRAVELS:
            serves = found >= least_travel_mm(spec, firmware, pull_off_mm)
        else:
            # grblHAL reports the homing speed to one decimal.
            serves = math.isclose(
                found, value, rel_tol=1e-6, abs_tol=0.1 if number == _SEEK else 1e-3
            )
        if not serves:
            yield f"${number} is {found:g}, not {value:g}"
