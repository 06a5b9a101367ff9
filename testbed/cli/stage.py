"""``testbed stage``."""

import math
from collections.abc import Sequence
from contextlib import closing
from typing import Annotated

import typer

from testbed.cli.json_output import print_json
from testbed.cli.options import BenchName, Json, Settings, bench_alone

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Home, move and show the stage."
)

# Where the bench describes no rail: eight antennas in eight wavelengths at 2.4 GHz.
_CARRIAGES, _LENGTH_M, _PITCH_M = 8, 1.0, 0.0625


@app.command()
def home(bench: BenchName = "sim", settings: Settings = None, as_json: Json = False) -> None:
    """Find the switches, and pack the carriages at the start of the rail."""
    _operate(bench, settings, as_json, homing=True)


@app.command(context_settings={"ignore_unknown_options": True})
def move(
    positions_m: Annotated[
        list[float],
        typer.Argument(
            metavar="METRES...",
            help="One position for each carriage, ascending, from the first carriage's home.",
        ),
    ],
    bench: BenchName = "sim",
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Home the stage, and then move the carriages."""
    _operate(bench, settings, as_json, homing=True, target_m=positions_m)


@app.command()
def show(bench: BenchName = "sim", settings: Settings = None, as_json: Json = False) -> None:
    """Check the board's settings, and show the last counted positions. Nothing moves."""
    _operate(bench, settings, as_json, homing=False)


def _operate(
    bench: str,
    settings: Sequence[str] | None,
    as_json: bool,
    homing: bool,
    target_m: list[float] | None = None,
) -> None:
    from testbed.core.stage import Rail
    from testbed.drivers.opening import open_stage

    chosen = bench_alone(bench, settings)
    spec = chosen.stage
    rail = Rail(
        spec.carriages or _CARRIAGES, spec.length_m or _LENGTH_M, spec.home_pitch_m or _PITCH_M
    )
    if target_m:
        rail.checked(target_m)
    with closing(open_stage(spec, rail, 0)) as stage:
        start_m = stage.home() if homing else None
        travel_s = None
        if target_m and start_m is not None:
            travel_s = stage.travel_s(start_m, stage.move_to(target_m))
        reached_m = [round(float(position_m), 9) for position_m in stage.positions_m]
        known = all(map(math.isfinite, reached_m))
        facts = vars(rail) | {
            **chosen.named(),
            "driver": spec.driver,
            "step_m": stage.step_m,
            "homed": stage.homed,
            "positions_m": reached_m if known else None,
            "travel_s": travel_s,
        }
    if as_json:
        print_json(facts)
        return
    print(
        f"{spec.driver} stage: {rail.carriages} carriages on {rail.length_m:g} m, at least "
        f"{rail.min_spacing_m:g} m apart, in steps of {1e6 * stage.step_m:g} um"
    )
    print(f"Bench: {chosen.name} ({'simulated' if spec.driver == 'sim' else spec.driver} stage)")
    if not known:
        print("Positions unknown; `testbed stage home` finds them")
        return
    print(_drawing(reached_m, rail.length_m))
    label = "Positions" if homing else "Positions as last counted"
    print(f"{label} (m): {' '.join(f'{position_m:.5f}' for position_m in reached_m)}")
    if travel_s is not None:
        print(f"The move takes {travel_s:.2f} s")


def _drawing(positions_m: list[float], length_m: float, width: int = 64) -> str:
    taken = {round(position_m / length_m * width) for position_m in positions_m}
    return "|" + "".join("Y" if cell in taken else "-" for cell in range(width + 1)) + "|"
