"""The rail as it really is. The firmware knows of it only through its switches."""

import numpy as np

from testbed.core.units import Array

# From where a switch closes to where metal meets metal.
_OVERTRAVEL_MM = 0.5


class Mechanism:
    """Carriage 0's switch meets the end of the rail, and each other's the carriage below.

    Homing with ``pull_off_mm`` leaves carriage k at k ``pitch_mm``.
    """

    def __init__(
        self, start_mm: Array, length_mm: float, pitch_mm: float, pull_off_mm: float = 2.0
    ) -> None:
        self.positions_mm = np.array(start_mm, dtype=float)
        self._length_mm, self._pitch_mm, self._pull_off_mm = length_mm, pitch_mm, pull_off_mm
        self.broken_switches: set[int] = set()
        self.crashed = False
        self.trail_mm = [self.positions_mm]

    def to_switch_mm(self) -> Array:
        """How far each carriage can go down before its switch closes."""
        gaps_mm = np.diff(self.positions_mm, prepend=-self._pitch_mm)
        return gaps_mm - self._pitch_mm + self._pull_off_mm

    def switch_closed(self) -> bool:
        return bool(set(np.flatnonzero(self.to_switch_mm() < 0)) - self.broken_switches)

    def shift(self, by_mm: Array) -> None:
        """Axes beyond the carriages have no motor."""
        self.positions_mm = self.positions_mm + by_mm[: len(self.positions_mm)]
        self.trail_mm.append(self.positions_mm)
        beyond = self.positions_mm[-1] > self._length_mm + _OVERTRAVEL_MM
        self.crashed |= bool(beyond or self.to_switch_mm().min() < -_OVERTRAVEL_MM)
