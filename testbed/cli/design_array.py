"""``testbed design array``."""

import cmath
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import Json, Seed
from testbed.core.errors import InputError


def array(
    file: Annotated[
        Path, typer.Argument(help="A JSON file of the geometry, the powers and the users' paths.")
    ],
    solver: Annotated[
        str,
        typer.Option(
            help="default, pdd, select-all, dc, fpa, rma, aps, mrt, or your file.py:name."
        ),
    ] = "default",
    fixed: Annotated[
        bool, typer.Option("--fixed", help="Keep the antennas half a wavelength apart.")
    ] = False,
    effort: Annotated[float, typer.Option(help="Scales the search, and so the time.")] = 1.0,
    threshold: Annotated[
        float | None, typer.Option(help="J for the dc solver; the best of several by default.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Design antenna positions, a beam and a selection of users.

    FILE is a JSON object with wavelength_m, antennas, region_m (start and end), min_spacing_m,
    max_power_w, noise_power_w and users. Each user has samples and paths, and each path has a gain
    (real, imaginary) and an aoa_rad. With --json, the result has positions_m, beamformer, selected
    and r. Fixed antennas ignore the region's end and the spacing.
    """
    from testbed.antenna.solvers import Solver
    from testbed.core.config.array import MAX_EFFORT, MIN_EFFORT, solver_name
    from testbed.tools.design.array import design_array

    try:
        name = solver_name(solver)
    except ValueError as error:
        raise InputError(f"--solver: {error}") from error
    if not MIN_EFFORT <= effort <= MAX_EFFORT:
        raise InputError(f"--effort must be from {MIN_EFFORT} to {MAX_EFFORT}, not {effort}")
    if threshold is not None and not (name == "dc" and 0 < threshold < math.inf):
        raise InputError("--threshold must be above zero, and goes with --solver dc")
    result = design_array(file, Solver.named(name, effort, threshold), fixed, seed)
    if as_json:
        print_json(result)
    else:
        print(_describe(result))


def _describe(result: dict[str, Any]) -> str:
    lines = ["antenna  position (m)  weight  phase (deg)"]
    for antenna, position_m in enumerate(result["positions_m"]):
        size, phase = cmath.polar(complex(*result["beamformer"][antenna]))
        lines.append(f"{antenna:7}  {position_m:12.5f}  {size:6.3f}  {math.degrees(phase):11.1f}")
    selected = result["selected"]
    lines += ["", f"selected ({len(selected)}): {' '.join(map(str, selected))}"]
    lines += [f"{key}: {value:.6g}" for key, value in result.items() if isinstance(value, float)]
    return "\n".join(lines)
