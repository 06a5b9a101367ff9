"""A stage on a GRBL, grblHAL or FluidNC controller. Carriage k is its k-th axis."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numpy.typing import ArrayLike

from testbed.core.config.stage import StageSpec
from testbed.core.drive import Drive
from testbed.core.errors import BenchError, InputError
from testbed.core.stage import NotHomed, Rail
from testbed.core.units import Array
from testbed.drivers.grbl_checks import inspect
from testbed.drivers.grbl_link import REPLY_S, GrblLink
from testbed.drivers.grbl_replies import StoredHome
from testbed.drivers.grbl_settings import AXES, whole_rail

_REPORTED_TO_M = 2e-6
_LOCATING_S = 30.0


class GrblStage:
    """The host keeps carriages apart and on the rail: the firmware knows only single axes."""

    def __init__(self, spec: StageSpec, rail: Rail, seed: int) -> None:
        assert spec.port
        self.rail, self.step_m = rail, spec.step_m
        self._spec, self._drive, self._whole = spec, Drive(spec, rail), whole_rail(spec)
        self._home_m = self._whole.min_spacing_m * np.arange(rail.carriages)
        self._home_mm: Array = np.full(rail.carriages, np.nan)
        self._homed = False
        self.positions_m: Array = np.full(rail.carriages, np.nan)
        try:
            self._link = GrblLink(spec.port, spec.baud)
            try:
                self._greet()
            except BaseException:
                self._link.close()
                raise
        except (BenchError, OSError) as error:
            raise BenchError(f"the stage at {spec.port}: {error}") from error

    @property
    def homed(self) -> bool:
        return self._homed and not self._link.halted

    def home(self) -> Array:
        """From the lowest carriage up, since each stops against the one below."""
        self._homed = False
        search_s = 2 * self._whole.length_m / self._spec.homing_speed_m_s + _LOCATING_S
        with self._halting_on_failure():
            self._link.resume()
            if self._board.firmware == "grblhal":
                self._link.restore_speed()
            for axis in AXES[: self.rail.carriages]:
                self._link.command(f"$H{axis}", search_s)
            self._home_mm = self._at_rest_mm()
            self._link.command("G28.1")
            self.positions_m = self._home_m
            self._travel(self._drive.packed)
        self._homed = True
        return self.positions_m.copy()

    def move_to(self, positions_m: ArrayLike) -> Array:
        steps = self._drive.steps_for(positions_m)
        if not self.homed:
            raise NotHomed(f"the stage at {self._spec.port} moves no more until it is homed")
        with self._halting_on_failure():
            self._travel(steps)
        return self.positions_m.copy()

    def travel_s(self, start_m: ArrayLike, end_m: ArrayLike) -> float:
        return self._drive.travel_s(start_m, end_m)

    def stop(self) -> None:
        self._link.halt()

    def close(self) -> None:
        self._link.close()

    def _greet(self) -> None:
        """Check the controller, and read where an earlier program left the carriages."""
        self._board = inspect(self._link, self._spec)
        homes = [each for each in self._link.command("$#") if isinstance(each, StoredHome)]
        status = self._link.status()
        if not homes or status.state != "Idle":
            return
        # Another program may have stored a place of its own, or unlocked without homing.
        self._home_mm = self._ours(homes[0].machine_mm)
        off_mm = np.minimum(np.abs(self._home_mm), np.abs(self._home_mm - self._board.lowest_mm))
        if np.all(off_mm <= 1e3 * (self.step_m + _REPORTED_TO_M)):
            with suppress(InputError):
                self.positions_m = self._whole.checked(
                    self._on_rail_m(self._ours(status.machine_mm))
                )

    @contextmanager
    def _halting_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.stop()
            if not isinstance(error, BenchError | OSError):
                raise
            raise NotHomed(
                f"the stage at {self._spec.port}: {error}; it moves no more until it is homed"
            ) from error

    def _travel(self, steps: Array) -> None:
        """One straight move of all axes. Its ``ok`` means queued; the dwell's means done."""
        target_m = steps * self.step_m
        machine_mm = self._home_mm + 1e3 * (target_m - self._home_m)
        # The home's own step may lie just outside grblHAL's soft limit, which rounds to it.
        machine_mm = np.maximum(machine_mm, self._board.lowest_mm)
        words = "".join(f"{axis}{mm:.3f}" for axis, mm in zip(AXES, machine_mm, strict=False))
        # A macro or another of the controller's ports may have changed the modes at any time.
        self._link.command(f"G21G90G53G0{words}")
        settle_s = max(self._spec.settle_s, 0.01)
        allowed_s = 2 * self.travel_s(self.positions_m, target_m) + settle_s + REPLY_S
        self._link.command(f"G4P{settle_s:.3f}", allowed_s)
        self.positions_m = self._on_rail_m(self._at_rest_mm())
        for k, miss_m in enumerate(np.abs(self.positions_m - target_m)):
            if miss_m > 1.5 * self.step_m + _REPORTED_TO_M:
                raise BenchError(f"carriage {k} ended {1e3 * miss_m:.3f} mm from its target")

    def _at_rest_mm(self) -> Array:
        status = self._link.status()
        if status.state == "Alarm" and not self._homed:
            raise BenchError(
                "it stays locked after homing; take axes without a carriage out of its cycles"
            )
        if status.state != "Idle":
            raise BenchError(f"its state is {status.state}, not Idle")
        return self._ours(status.machine_mm)

    def _ours(self, machine_mm: tuple[float, ...]) -> Array:
        if len(machine_mm) < self.rail.carriages:
            raise BenchError(f"it reports {len(machine_mm)} axes, not {self.rail.carriages}")
        return np.array(machine_mm[: self.rail.carriages])

    def _on_rail_m(self, machine_mm: Array) -> Array:
        positions_m = self._home_m + 1e-3 * (machine_mm - self._home_mm)
        return np.rint(positions_m / self.step_m) * self.step_m
