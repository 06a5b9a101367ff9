"""The part of a lead that the computer needs: from reading a clock to handing a burst over."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

_CONTROL_PLANE_S = 0.002
"""The least that the messages and the modulation take, in the computer's time."""
_CALLS_IN_A_TRIP = 2
_FIRST_MARGIN = 4.0
_TIMED_S = 0.03
_LONGEST_S = 0.25
_NARROW = 0.1
_AFTER_LATE, _AFTER_NARROW, _AFTER_AMPLE = 1.3, 1.05, 0.995


@dataclass
class Allowance:
    """It grows quickly and shrinks slowly, so that at most one shot in fifty stays late.

    Times are the radio's. One whose two bounds are equal is fixed.
    """

    seconds: float
    least_s: float
    most_s: float

    @classmethod
    def fixed(cls, seconds: float) -> Self:
        return cls(seconds, seconds, seconds)

    @classmethod
    def measured(cls, now: Callable[[], int], rate_hz: float) -> Self:
        """From how long it takes to read a radio's tick, and how fast its ticks pass."""
        first, began, calls_s, passed_s = now(), time.perf_counter(), [], 0.0
        for _ in range(1000):  # A radio whose time stands still is reported by its first shot.
            time.sleep(0.002)
            asked = time.perf_counter()
            passed_s = (now() - first) / rate_hz
            calls_s.append(time.perf_counter() - asked)
            if passed_s >= _TIMED_S:
                break
        pace = max(passed_s, _TIMED_S) / (time.perf_counter() - began)
        least_s = pace * (_CONTROL_PLANE_S + _CALLS_IN_A_TRIP * statistics.median(calls_s))
        first_s = min(_FIRST_MARGIN * least_s, _LONGEST_S)
        return cls(first_s, first_s / _FIRST_MARGIN, _LONGEST_S)

    def note(self, spare_s: float) -> None:
        """A burst or a capture was handed over with so much time to spare."""
        if spare_s < 0:
            self.note_late()
        else:
            self._scale(_AFTER_NARROW if spare_s < _NARROW * self.seconds else _AFTER_AMPLE)

    def note_late(self) -> None:
        self._scale(_AFTER_LATE)

    def _scale(self, factor: float) -> None:
        self.seconds = min(max(self.seconds * factor, self.least_s), self.most_s)
