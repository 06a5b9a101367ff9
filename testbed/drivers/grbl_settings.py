"""The settings that a GRBL controller needs for its stage: as files, and as a check."""

import math
from collections.abc import Mapping
from importlib.resources import files

from testbed.core.config.stage import StageSpec
from testbed.core.errors import InputError
from testbed.core.stage import Rail
from testbed.drivers.grbl_replies import Setting, parse

AXES = "XYZABCUVW"
_PULL_OFF_MM = 2.0
_FLUIDNC_HEAD = (
    "# FluidNC: merge this into config.yaml, and add each motor's driver and limit_neg_pin.\n"
    "stepping:\n  idle_ms: 255\naxes:\n"
)
_FREE = (1, 24, 27)
# The bits that must be set. GRBL 1.1 reads any $22 back as 1, and grblHAL has more bits in each.
_FLAGS = {10: 1, 20: 1, 21: 1, 22: 1}
_DIRECTIONS = 23
_FIRST_AXIS_SETTING, _FIRST_TRAVEL = 100, 130


def whole_rail(spec: StageSpec) -> Rail:
    assert spec.carriages and spec.length_m and spec.home_pitch_m
    if spec.carriages > len(AXES):
        raise InputError(
            f"stage.carriages is {spec.carriages}, but a controller has at most {len(AXES)} axes "
            "(GRBL 3, grblHAL 8, FluidNC 9); use fewer"
        )
    return Rail(spec.carriages, spec.length_m, spec.home_pitch_m)


def firmware_files(spec: StageSpec) -> dict[str, str]:
    """File names and their text. Only numbers from the bench get into them."""
    rail = whole_rail(spec)
    room_mm = 1e3 * (rail.length_m - (rail.carriages - 1) * rail.min_spacing_m)
    numbers = {
        "axis_mask": 2**rail.carriages - 1,
        "steps_per_mm": 1e-3 / spec.step_m,
        "rate_mm_min": 6e4 * spec.speed_m_s,
        "acceleration_mm_s2": 1e3 * spec.acceleration_m_s2,
        "seek_mm_min": 6e4 * spec.homing_speed_m_s,
        "locate_mm_min": min(100, 6e4 * spec.homing_speed_m_s),
        "pull_off_mm": _PULL_OFF_MM,
        "travel_mm": math.ceil(room_mm + _PULL_OFF_MM),
    }
    values = {key: f"{value:.3f}".removesuffix(".000") for key, value in numbers.items()}
    axes = [
        values | {"axis": str(k), "cycle": str(k + 1), "letter": AXES[k].lower()}
        for k in range(rail.carriages)
    ]
    folder = files("firmware_configs") / "stage"
    grbl = [
        line.format_map(axis)
        for line in (folder / "grbl.txt").read_text().splitlines(keepends=True)
        for axis in (axes if "{axis}" in line else axes[:1])
    ]
    fluidnc = map((folder / "fluidnc-axis.yaml").read_text().format_map, axes)
    return {"grbl.txt": "".join(grbl), "fluidnc.yaml": _FLUIDNC_HEAD + "".join(fluidnc)}


def differences(spec: StageSpec, reported: Mapping[int, float]) -> list[str]:
    """Where a controller departs from its file. FluidNC reports only some general settings."""
    found = []
    for wanted in map(parse, firmware_files(spec)["grbl.txt"].encode().splitlines()):
        if not isinstance(wanted, Setting) or wanted.number in _FREE:
            continue
        if wanted.number not in reported:
            if wanted.number >= _FIRST_AXIS_SETTING:
                found.append(f"${wanted.number} is missing")
        elif not _serves(reported[wanted.number], wanted):
            found.append(f"${wanted.number} is {reported[wanted.number]:g}, not {wanted.value:g}")
    return found


def _serves(value: float, wanted: Setting) -> bool:
    if wanted.number in _FLAGS or wanted.number == _DIRECTIONS:
        bits = _FLAGS.get(wanted.number, int(wanted.value))
        return int(value) & bits == bits
    if wanted.number >= _FIRST_TRAVEL:
        return value >= wanted.value
    return math.isclose(value, wanted.value, rel_tol=1e-6, abs_tol=1e-3)
