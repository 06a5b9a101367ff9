"""The Stage interface: carriages that share one rail, each with one of the server's antennas."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from testbed.core.config.stage import MAX_CARRIAGES, MAX_LENGTH_M
from testbed.core.errors import BenchError, InputError
from testbed.core.units import Array

# A solver's rounding is forgiven; no stage resolves this.
TOLERANCE_M = 1e-6


class NotHomed(BenchError):
    """The stage stalled, raised an alarm, was stopped or was never homed. ``home`` clears it."""


@dataclass(frozen=True)
class Rail:
    """Where carriages may be: 0 <= x_0, x_k + min_spacing_m <= x_(k+1), x_last <= length_m."""

    carriages: int
    length_m: float
    min_spacing_m: float

    def __post_init__(self) -> None:
        if not 1 <= self.carriages <= MAX_CARRIAGES:
            raise InputError(f"a rail takes 1 to {MAX_CARRIAGES} carriages, not {self.carriages}")
        if not (0 < self.length_m <= MAX_LENGTH_M and 0 < self.min_spacing_m < math.inf):
            raise InputError(
                f"a rail's length ({self.length_m:g} m) and spacing ({self.min_spacing_m:g} m) "
                f"must be above zero, and the length at most {MAX_LENGTH_M:g} m"
            )
        needed_m = (self.carriages - 1) * self.min_spacing_m
        if needed_m > self.length_m + TOLERANCE_M:
            raise InputError(
                f"{self.carriages} carriages {self.min_spacing_m:g} m apart need {needed_m:g} m, "
                f"but the rail has {self.length_m:g} m; lengthen it, or use fewer or closer ones"
            )

    def checked(self, positions_m: ArrayLike) -> Array:
        """The positions as float64 ``[carriages]``, or a refusal that says what is wrong."""
        positions = np.array(positions_m, dtype=float)
        if positions.shape != (self.carriages,):
            raise InputError(
                f"give one position for each of the {self.carriages} carriages, "
                f"not {positions.size}"
            )
        for k, position_m in enumerate(positions):
            if not -TOLERANCE_M <= position_m <= self.length_m + TOLERANCE_M:
                raise InputError(
                    f"carriage {k} at {position_m:g} m would leave the rail; "
                    f"keep it from 0 to {self.length_m:g} m"
                )
        for k, gap_m in enumerate(np.diff(positions)):
            if gap_m < self.min_spacing_m - TOLERANCE_M:
                raise InputError(
                    f"carriages {k} and {k + 1} at {positions[k]:g} and {positions[k + 1]:g} m "
                    f"would collide; keep them ascending, {self.min_spacing_m:g} m or more apart"
                )
        return positions


class Stage(Protocol):
    """Moves the carriages that hold the server's antennas along one rail.

    The server's node makes it as ``Driver(spec, rail, seed)``, which must move nothing. Positions
    are ``[carriages]``. After a stall it raises ``NotHomed``.
    """

    @property
    def rail(self) -> Rail:
        """Where the carriages may be."""

    @property
    def step_m(self) -> float:
        """The travel for one step of a motor."""

    @property
    def homed(self) -> bool:
        """False at first, and after a stall, an alarm or ``stop``: then only ``home`` moves it."""

    @property
    def positions_m(self) -> Array:
        """The positions as last read from the step counters. Trust them only while ``homed``."""

    def home(self) -> Array:
        """Find the switches, and return the positions: packed at the start of the rail."""

    def move_to(self, positions_m: ArrayLike) -> Array:
        """Move all together, settle, and return the positions read back.

        They lie on whole steps, and are nudged apart where backlash and slip could break the
        spacing. Positions that the rail forbids raise ``InputError`` and nothing moves.
        """

    def travel_s(self, start_m: ArrayLike, end_m: ArrayLike) -> float:
        """How long that move would take, settling included."""

    def stop(self) -> None:
        """Halt until homed. Idempotent, and safe from another thread: ``move_to`` then raises."""

    def close(self) -> None:
        """Halt any motion and let go of the controller. Idempotent."""
