"""What any stepper stage can reach on a rail, and how fast."""

import math

import numpy as np
from numpy.typing import ArrayLike

from testbed.core.config.stage import StageSpec
from testbed.core.errors import InfeasibleSettings
from testbed.core.stage import TOLERANCE_M, Rail
from testbed.core.units import Array

_ROUNDING = 1e-6


class Drive:
    """Helps a stage's driver to find step counts that keep the carriages on the rail and apart.

    A carriage that counts n steps is between n s - slip and n s + backlash + slip, so the counts
    keep that much clear of the ends and of each other. The counts allowed are a convex set, and all
    carriages start and arrive together, so what holds at both ends of a move holds throughout it.
    """

    def __init__(self, spec: StageSpec, rail: Rail) -> None:
        """Raises ``InputError`` if the rail does not fit the stage."""
        _require_fit(spec, rail)
        self._spec, self._rail = spec, rail
        play_m = spec.backlash_m + spec.max_slip_m
        gap = math.ceil((rail.min_spacing_m + play_m + spec.max_slip_m) / spec.step_m - _ROUNDING)
        first = math.ceil(spec.max_slip_m / spec.step_m - _ROUNDING)
        last = math.floor((rail.length_m - play_m) / spec.step_m + _ROUNDING)
        self.packed: Array = first + gap * np.arange(rail.carriages)
        """The lowest counts that are allowed, ``[carriages]``."""
        self._room = last - int(self.packed[-1])
        if self._room < 0:
            raise InfeasibleSettings(
                f"stage: with whole steps, backlash_m and max_slip_m, {rail.carriages} carriages "
                f"{rail.min_spacing_m:g} m apart need {-self._room * spec.step_m:g} m more than "
                f"the rail's {rail.length_m:g} m; lengthen it"
            )

    def steps_for(self, positions_m: ArrayLike) -> Array:
        """Allowed counts, int64 ``[carriages]``, whose largest distance from these is least."""
        spare = self._rail.checked(positions_m) / self._spec.step_m - self.packed
        # Counts are allowed when the spare room below each carriage does not fall along the rail.
        rising = np.maximum.accumulate(spare) + np.minimum.accumulate(spare[::-1])[::-1]
        return self.packed + np.clip(np.rint(rising / 2), 0, self._room).astype(np.int64)

    def travel_s(self, start_m: ArrayLike, end_m: ArrayLike) -> float:
        """The longest way d sets the pace: d/v + v/a, or 2 sqrt(d/a) if v is never reached."""
        spec = self._spec
        distance_m = float(np.max(np.abs(np.subtract(end_m, start_m))))
        if distance_m < spec.step_m / 2:
            return 0.0
        peak_m_s = min(spec.speed_m_s, math.sqrt(distance_m * spec.acceleration_m_s2))
        return distance_m / peak_m_s + peak_m_s / spec.acceleration_m_s2 + spec.settle_s


def _require_fit(spec: StageSpec, rail: Rail) -> None:
    if spec.carriages not in (None, rail.carriages):
        raise InfeasibleSettings(
            f"stage.carriages is {spec.carriages}, but the array has {rail.carriages} antennas; "
            "make them equal"
        )
    if spec.length_m is not None and rail.length_m > spec.length_m + TOLERANCE_M:
        raise InfeasibleSettings(
            f"stage.length_m is {spec.length_m:g}, but the array spans {rail.length_m:g} m; "
            "make its region smaller"
        )
    if spec.home_pitch_m is not None and rail.min_spacing_m < spec.home_pitch_m - TOLERANCE_M:
        raise InfeasibleSettings(
            f"stage.home_pitch_m is {spec.home_pitch_m:g}, so antennas {rail.min_spacing_m:g} m "
            "apart would collide; make the array's spacing larger"
        )
