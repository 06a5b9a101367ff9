"""The settings that a GRBL controller needs for its stage: as files."""

import math
from importlib.resources import files

from testbed.core.config.stage import StageSpec
from testbed.core.errors import InputError
from testbed.core.stage import Rail

AXES = "XYZABCUVW"
FILES = {"grbl": "grbl.txt", "grblhal": "grbl.txt", "fluidnc": "fluidnc.yaml"}
CYCLES = range(44, 50)
PULL_OFF_MM = 2.0
# The pull-offs that soft limits take from the travel. grblHAL, with hard limits, keeps one clear
# at each end.
_PULL_OFFS = {"grbl": 1, "grblhal": 2, "fluidnc": 0}
_ALWAYS_THERE = 3


def whole_rail(spec: StageSpec) -> Rail:
    assert spec.carriages and spec.length_m and spec.home_pitch_m
    if spec.carriages > len(AXES):
        raise InputError(
            f"stage.carriages is {spec.carriages}, but a controller has at most {len(AXES)} axes "
            "(GRBL 3, grblHAL 8, FluidNC 9); use fewer"
        )
    return Rail(spec.carriages, spec.length_m, spec.home_pitch_m)


def least_travel_mm(spec: StageSpec, firmware: str, pull_off_mm: float) -> float:
    """The least travel for each axis with which the last carriage reaches the end of the rail."""
    rail = whole_rail(spec)
    room_mm = 1e3 * (rail.length_m - (rail.carriages - 1) * rail.min_spacing_m)
    return round(room_mm + _PULL_OFFS[firmware] * pull_off_mm, 3)


def travel_mm(spec: StageSpec, firmware: str, pull_off_mm: float) -> int:
    """With a step to spare, since the home is rounded to one."""
    return math.ceil(least_travel_mm(spec, firmware, pull_off_mm) + 1e3 * spec.step_m)


def cycle_masks(carriages: int) -> dict[int, int]:
    """grblHAL's homing cycles: one for each carriage from X up, and the last for all the rest."""
    masks = dict.fromkeys(CYCLES, 0)
    for k in range(carriages):
        masks[CYCLES[min(k, len(CYCLES) - 1)]] |= 1 << k
    return masks


def firmware_files(spec: StageSpec) -> dict[str, str]:
    """File names and their text. Only numbers from the bench get into them.

    GRBL 1.1 takes grblHAL's file, whose travel is the longer.
    """
    return {FILES[firmware]: settings_file(spec, firmware) for firmware in ("grblhal", "fluidnc")}


def settings_file(spec: StageSpec, firmware: str) -> str:
    carriages = whole_rail(spec).carriages
    numbers = {
        "axis_mask": 2**carriages - 1,
        "steps_per_mm": 1e-3 / spec.step_m,
        "rate_mm_min": 6e4 * spec.speed_m_s,
        "acceleration_mm_s2": 1e3 * spec.acceleration_m_s2,
        "seek_mm_min": 6e4 * spec.homing_speed_m_s,
        "locate_mm_min": min(100, 6e4 * spec.homing_speed_m_s),
        "pull_off_mm": PULL_OFF_MM,
        "travel_mm": travel_mm(spec, firmware, PULL_OFF_MM),
    }
    values = {key: f"{value:.3f}".removesuffix(".000") for key, value in numbers.items()}
    axes = [
        values | {"axis": str(k), "cycle": str(k + 1), "letter": AXES[k].lower()}
        for k in range(carriages)
    ]
    if firmware == "fluidnc":
        each = map(_template("fluidnc-axis.yaml").format_map, axes)
        return _template("fluidnc.yaml") + "".join(each)
    # A board has as many cycles as axes.
    cycles = list(cycle_masks(carriages).items())[: max(carriages, _ALWAYS_THERE)]
    text = "\n".join(f"${number}={mask}" for number, mask in cycles)
    return "".join(
        line.format_map(axis | {"cycles": text})
        for line in _template(FILES[firmware]).splitlines(keepends=True)
        for axis in (axes if "{axis}" in line else axes[:1])
    )


def _template(name: str) -> str:
    return (files("firmware_configs") / "stage" / name).read_text()
