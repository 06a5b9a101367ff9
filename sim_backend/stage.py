"""A simulated stepper stage. Its moves take virtual time, so it never sleeps."""

import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from testbed.core.config.stage import StageSpec
from testbed.core.drive import Drive
from testbed.core.errors import InputError
from testbed.core.seeds import generator
from testbed.core.stage import NotHomed, Rail
from testbed.core.units import Array

_LEGS = 16


class SimStage:
    """A carriage is at (counted + slipped steps) x step + play.

    The play runs from 0, after a move up the rail, to the backlash, after a move down it.
    ``true_positions_m`` and ``trail_m``, the last move's ``[legs, carriages]``, are the truth:
    for the simulated world and for tests only.
    """

    def __init__(self, spec: StageSpec, rail: Rail, seed: int) -> None:
        for fault in spec.faults:
            if fault.carriage >= rail.carriages:
                raise InputError(
                    f"stage.faults: there is no carriage {fault.carriage}; "
                    f"choose from 0 to {rail.carriages - 1}"
                )
        self.rail, self.step_m = rail, spec.step_m
        self._spec, self._seed, self._drive = spec, seed, Drive(spec, rail)
        self._lock = threading.Lock()
        self._max_slip = int(spec.max_slip_m / spec.step_m + 1e-6)
        self._moves = 0
        self._halted: str | None = "has not been homed"
        self.elapsed_s = 0.0
        self._rest_at(self._drive.packed)
        self.trail_m = self.true_positions_m[None]

    @property
    def homed(self) -> bool:
        return self._halted is None

    @property
    def positions_m(self) -> Array:
        return self._counted * self.step_m

    @property
    def true_positions_m(self) -> Array:
        return (self._counted + self._slipped) * self.step_m + self._play_m

    def home(self) -> Array:
        """One carriage after another, from the lowest, since each stops against the one below."""
        with self._lock:
            way_m = np.abs(self.true_positions_m - self._drive.packed * self.step_m).sum()
            self.elapsed_s += float(way_m) / self._spec.homing_speed_m_s + self._spec.settle_s
            self._rest_at(self._drive.packed)
            self._halted = None
            return self.positions_m

    def move_to(self, positions_m: ArrayLike) -> Array:
        target = self._drive.steps_for(positions_m)
        with self._lock:
            if self.homed:
                self._travel(target)
            if not self.homed:
                raise NotHomed(f"the stage {self._halted}; it moves no more until it is homed")
            return self.positions_m

    def travel_s(self, start_m: ArrayLike, end_m: ArrayLike) -> float:
        return self._drive.travel_s(start_m, end_m)

    def stop(self) -> None:
        with self._lock:
            self._halted = self._halted or "was stopped"

    def close(self) -> None:
        self.stop()

    def state(self) -> dict[str, Any]:
        return {
            "counted": self._counted.tolist(),
            "slipped": self._slipped.tolist(),
            "play_m": self._play_m.tolist(),
            "moves": self._moves,
            "halted": self._halted,
            "elapsed_s": self.elapsed_s,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._counted, self._slipped = np.array(state["counted"]), np.array(state["slipped"])
        self._play_m = np.array(state["play_m"])
        self._moves, self._halted = state["moves"], state["halted"]
        self.elapsed_s = state["elapsed_s"]

    def _rest_at(self, counted: Array) -> None:
        self._counted = counted
        self._slipped = np.zeros_like(counted)
        self._play_m = np.zeros(len(counted))

    def _travel(self, target: Array) -> None:
        self._moves += 1
        rng = generator(self._seed, "missed steps", self._moves)
        fault = next((fault for fault in self._spec.faults if fault.move == self._moves), None)
        start, trail = self._counted, [self.true_positions_m]
        for leg in range(1, _LEGS + 1):
            steps = start + (target - start) * leg // _LEGS - self._counted
            self._step(steps, rng.binomial(np.abs(steps), self._spec.missed_step_rate))
            trail.append(self.true_positions_m)
            if fault and leg == _LEGS // 2:
                what = "stalled" if fault.kind == "stall" else "raised an alarm"
                self._halted = f"{what} at carriage {fault.carriage}"
            if self._halted:
                break
        self.trail_m = np.array(trail)
        self.elapsed_s += self.travel_s(start * self.step_m, self.positions_m)

    def _step(self, steps: Array, missed: Array) -> None:
        slipped = self._slipped - np.sign(steps) * missed
        stalled = np.flatnonzero(np.abs(slipped) > self._max_slip)
        if stalled.size:
            # Its driver's alarm halts every motor, here at the start of the leg.
            self._halted = f"stalled at carriage {stalled[0]}"
            return
        turned_m = (steps + slipped - self._slipped) * self.step_m
        self._play_m = np.clip(self._play_m - turned_m, 0, self._spec.backlash_m)
        self._counted, self._slipped = self._counted + steps, slipped
