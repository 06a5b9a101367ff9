"""A segment that is put together from the symbols that no burst has hit.

Every shot under one plan carries the same sum, pre-equalised and turned to the same phase. So a
repeat need only span what is still missing.
"""

from dataclasses import replace

import numpy as np

from testbed.core.units import Array, energy
from testbed.link.pacing import Pace
from testbed.link.segments import Segment


class Patchwork:
    def __init__(self, grid: Array, segment: Segment) -> None:
        """From a shot of the whole segment that passed its checks."""
        self.grid, self._segment = grid, segment
        self._missing = np.array(segment.hits, int)
        self._most = len(grid) - len(self._missing)

    @property
    def whole(self) -> bool:
        return not len(self._missing)

    @property
    def segment(self) -> Segment:
        """As known of the shot that gave the most symbols."""
        return replace(self._segment, received=energy(self.grid) / self.grid.size)

    def narrowed(self, pace: Pace, index: int) -> Pace:
        spans = list(pace.spans)
        spans[index] = spans[index][self._missing[0] : self._missing[-1] + 1]
        return replace(pace, spans=spans)

    def add(self, grid: Array, segment: Segment) -> bool:
        """A shot of the narrowed span. Returns whether it had anything that was missing."""
        first = self._missing[0]
        found = np.setdiff1d(self._missing, first + np.array(segment.hits, int))
        if not len(found):
            return False
        self.grid[found] = grid[found - first]
        self._missing = np.setdiff1d(self._missing, found)
        if len(found) > self._most or segment.problems:
            self._segment, self._most = segment, len(found)
        return True
