"""The JSON file that an array design starts from, and the one that it gives."""

import time
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from testbed.antenna import problem
from testbed.antenna.mounting import fixed_positions
from testbed.antenna.solvers import Solver
from testbed.core.config.array import MAX_ANTENNAS, MAX_PATHS, MAX_REGION_WAVELENGTHS
from testbed.core.config.experiment import MAX_DEVICES
from testbed.core.config.fields import FORMAT_VERSION, Number, Section, Version, Whole
from testbed.core.config.stage import MAX_LENGTH_M
from testbed.core.errors import InputError
from testbed.core.stage import Rail
from testbed.tools.design.files import Positive, read_json

_MAX_FILE_BYTES = 16_000_000
_Part = Annotated[Number, Field(ge=-1e15, le=1e15)]
_Place = Annotated[Number, Field(ge=-1e3, le=1e3)]


class _Lenient(Section):
    model_config = ConfigDict(extra="ignore")


class _Path(_Lenient):
    gain: tuple[_Part, _Part]
    aoa_rad: Number


class _User(_Lenient):
    samples: Whole = Field(ge=1, le=10**12)
    paths: list[_Path] = Field(min_length=1, max_length=MAX_PATHS)


class _Instance(_Lenient):
    format_version: Version = FORMAT_VERSION
    wavelength_m: Number = Field(ge=1e-6, le=1e3)
    antennas: Whole = Field(ge=1, le=MAX_ANTENNAS)
    region_m: tuple[_Place, _Place]
    min_spacing_m: Number = Field(ge=0, le=1e3)
    max_power_w: Positive
    noise_power_w: Number = Field(ge=0, le=1e30)
    users: list[_User] = Field(min_length=1, max_length=MAX_DEVICES)

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        length_m = self.region_m[1] - self.region_m[0]
        if length_m < 0:
            raise ValueError("region_m ends before it starts; give [start, end]")
        if length_m > min(MAX_REGION_WAVELENGTHS * self.wavelength_m, MAX_LENGTH_M):
            raise ValueError(
                f"region_m is over {MAX_REGION_WAVELENGTHS} wavelengths or {MAX_LENGTH_M:g} m "
                "long; shorten it, and check that all lengths are in metres"
            )
        if not any(abs(complex(*path.gain)) > 1e-30 for user in self.users for path in user.paths):
            raise ValueError("users: every path's gain is zero; at least one user must be heard")
        return self


def read_instance(path: Path, fixed: bool = False) -> tuple[problem.Problem, float]:
    """The problem on a rail that starts at 0, and where the region starts.

    Fixed antennas stand half a wavelength apart from there, whatever its end and the spacing.
    """
    instance = read_json(_Instance, path, _MAX_FILE_BYTES)
    users, (start_m, end_m) = instance.users, instance.region_m
    gains = np.zeros((len(users), max(len(user.paths) for user in users)), complex)
    cosines = np.zeros(gains.shape)
    for index, user in enumerate(users):
        gains[index, : len(user.paths)] = [complex(*one.gain) for one in user.paths]
        cosines[index, : len(user.paths)] = np.cos([one.aoa_rad for one in user.paths])
    gains *= np.exp(2j * np.pi * cosines * start_m / instance.wavelength_m)
    objective = problem.DesignCost(
        np.array([float(user.samples) for user in users]),
        instance.noise_power_w / instance.max_power_w,
    )
    field = problem.Field(gains[:, None], cosines, instance.wavelength_m)
    antennas, length_m, spacing_m = instance.antennas, end_m - start_m, instance.min_spacing_m
    if fixed:
        length_m, spacing_m = antennas * field.wavelength_m / 2, field.wavelength_m / 2
    if (needed_m := (antennas - 1) * spacing_m) > length_m + 1e-10:
        raise InputError(
            f"{path}: {antennas} antennas {spacing_m:g} m apart need {needed_m:g} m, but "
            f"region_m has {length_m:g} m; lengthen it, or use fewer or closer antennas"
        )
    # A rail has some length and some spacing; a picometre stands for none.
    rail = Rail(antennas, max(length_m, 1e-12), max(spacing_m, 1e-12))
    made = problem.movable(objective, rail, field)
    return made.held_at(fixed_positions(antennas, field.wavelength_m)) if fixed else made, start_m


def design_array(path: Path, solver: Solver, fixed: bool, seed: int) -> dict[str, Any]:
    instance, start_m = read_instance(path, fixed or not solver.moves)
    started = time.perf_counter()
    design = solver.solve(instance, seed)
    return {
        "format_version": FORMAT_VERSION,
        "solver": solver.name,
        "positions_m": (start_m + design.positions_m).tolist(),
        "beamformer": [[weight.real, weight.imag] for weight in design.beam.tolist()],
        "selected": np.flatnonzero(design.selected).tolist(),
        "r": design.r,
        "seconds": time.perf_counter() - started,
    } | ({} if design.violation is None else {"constraint_violation": design.violation})
