"""Faults that strike a simulated radio between a round's sounding and its data."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from testbed.core.config.simulation import Fault
from testbed.core.radio import Shot


@dataclass(frozen=True)
class Effect:
    rotation: complex
    silent: bool
    late: bool


class Faults:
    """One radio's faults. Slips and phase jumps last; silence and lateness pass."""

    def __init__(self, faults: Sequence[Fault] = ()) -> None:
        self._waiting = list(faults)
        self.slip_samples = 0
        self._degrees = 0.0
        self._bursts_left = {"silence": 0, "late": 0}

    def state(self) -> dict[str, Any]:
        return {
            "waiting": [fault.model_dump() for fault in self._waiting],
            "slip_samples": self.slip_samples,
            "degrees": self._degrees,
            "bursts_left": self._bursts_left,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._waiting = [Fault(**fault) for fault in state["waiting"]]
        self.slip_samples, self._degrees = state["slip_samples"], state["degrees"]
        self._bursts_left = state["bursts_left"]

    def strike(self, shot: Shot) -> Effect:
        """What happens to this burst. A fault waits for a data shot that the radio is in."""
        if shot.purpose == "data":
            for fault in [fault for fault in self._waiting if fault.round <= shot.round]:
                self._waiting.remove(fault)
                if fault.kind == "slip":
                    self.slip_samples += fault.samples
                elif fault.kind == "phase-jump":
                    self._degrees += fault.degrees
                else:
                    self._bursts_left[fault.kind] += fault.bursts
        left = self._bursts_left
        self._bursts_left = {kind: max(count - 1, 0) for kind, count in left.items()}
        rotation = cmath.rect(1, math.radians(self._degrees))
        return Effect(rotation, left["silence"] > 0, left["late"] > 0)
