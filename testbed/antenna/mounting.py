"""Whether an array needs the stage, and where fixed antennas stand."""

import numpy as np

from testbed.core.config.array import wavelength_m
from testbed.core.config.experiment import Experiment
from testbed.core.drive import Drive
from testbed.core.errors import InfeasibleSettings
from testbed.core.run_config import RunConfig
from testbed.core.stage import Rail
from testbed.core.units import Array

_GAP_TOLERANCE = 0.01
"""Of the gap that is wanted."""


def fixed_positions(antennas: int, wavelength_m: float) -> Array:
    return wavelength_m / 2 * np.arange(antennas)


def standing_m(experiment: Experiment, carrier_hz: float) -> Array:
    """Where the server's antennas are, until a stage moves them."""
    return experiment.array.standing_m(carrier_hz) if experiment.array else np.zeros(1)


def stage_rail(config: RunConfig) -> Rail | None:
    """The rail to open the stage with, if any. Fixed antennas need it only in a physical channel,
    where a real stage carries them; its own limits hold then, and not the experiment's."""
    array, stage = config.experiment.array, config.bench.stage
    if array is None:
        return None
    if array.moves:
        return array.rail(config.carrier_hz)
    if not config.in_a_room or stage.simulated:
        return None
    metres = wavelength_m(config.carrier_hz)
    return Rail(
        array.antennas,
        stage.length_m or array.region_wavelengths * metres,
        stage.home_pitch_m or array.spacing_wavelengths * metres,
    )


def fixed_on_stage(config: RunConfig, rail: Rail) -> Array:
    """Where that stage must put fixed antennas, or a refusal if it cannot."""
    stage, array = config.bench.stage, config.experiment.array
    assert array is not None
    drive, given_m = Drive(stage, rail), array.standing_m(config.carrier_hz)
    gaps_m = np.diff(given_m)
    wanted_m = given_m + max(drive.packed[0] * stage.step_m - given_m[0], 0.0)
    least_m = (drive.packed[1] - drive.packed[0]) * stage.step_m
    if least_m > (1 + _GAP_TOLERANCE) * gaps_m.min():
        cause = (
            f"they come no closer than {least_m:.4g} m, by stage.home_pitch_m (or without it "
            "array.spacing_wavelengths), backlash_m and max_slip_m"
        )
    elif wanted_m[-1] > rail.length_m - stage.backlash_m - stage.max_slip_m:
        cause = (
            f"its rail has only {rail.length_m:.4g} m, by stage.length_m (or without it "
            "array.region_wavelengths)"
        )
    else:
        wanted_m = np.maximum(wanted_m, drive.packed * stage.step_m)
        reached_m = drive.steps_for(wanted_m) * stage.step_m
        if np.allclose(np.diff(reached_m), gaps_m, rtol=_GAP_TOLERANCE, atol=0):
            return reached_m
        cause = f"stage.step_m = {stage.step_m:g} is too coarse"
    where, remedy = f"half a wavelength ({gaps_m[0]:.4g} m) apart", "another carrier"
    if array.positions_wavelengths:
        where, remedy = "at array.positions_wavelengths", "other positions"
    raise InfeasibleSettings(
        f"the stage cannot hold fixed antennas {where}: {cause}; choose {remedy}, or mount them "
        "by hand and remove the bench's [stage]"
    )
