"""The step counters, and the motions that drive the rail."""

from collections.abc import Generator, Iterator, Mapping

import numpy as np

from sim_backend.emulators.grbl.mechanism import Mechanism
from testbed.core.units import Array

TICK_S = 0.01
Work = Iterator[None]


class Motors:
    """Each step of a motion is ``TICK_S`` of the controller's time."""

    def __init__(self, mechanism: Mechanism, axes: int, settings: Mapping[int, float]) -> None:
        self._mechanism, self._settings = mechanism, settings
        self.machine_mm: Array = np.zeros(axes)

    def each(self, first: int) -> Array:
        """A setting that every axis has."""
        return np.array([self._settings[first + k] for k in range(len(self.machine_mm))])

    def on_steps(self, machine_mm: Array) -> Array:
        return np.rint(machine_mm * self.each(100)) / self.each(100)

    def move(self, start_mm: Array, target_mm: Array, speed_share: float) -> Work:
        """A straight line in all axes, as fast as the most burdened one allows."""
        way_mm = np.maximum(np.abs(target_mm - start_mm), 1e-9)
        top = speed_share * float(np.min(self.each(110) / 60 / way_mm))
        push = float(np.min(self.each(120) / way_mm))
        done = speed = 0.0
        while done < 1:
            speed = min(top, speed + push * TICK_S, (2 * push * (1 - done)) ** 0.5)
            done = min(1, done + speed * TICK_S)
            self._go(self.on_steps(start_mm + done * (target_mm - start_mm)))
            yield

    def seek(self, k: int, home_mm: float) -> Generator[None, None, bool]:
        """Find axis k's switch, pull off, and count from ``home_mm``. False if there is none."""
        mechanism, along = self._mechanism, np.eye(len(self.machine_mm))[k]
        downward = int(self._settings[23]) >> k & 1
        wired = k < len(mechanism.positions_mm) and k not in mechanism.broken_switches
        switch_mm = mechanism.to_switch_mm()[k] if wired and downward else np.inf
        way_mm = min(switch_mm, 1.5 * self._settings[130 + k])
        ticks = max(1, round(way_mm / (self._settings[25] / 60 * TICK_S)))
        for _ in range(ticks):
            self._go(self.machine_mm + (-1 if downward else 1) * along * way_mm / ticks)
            yield
        if way_mm < switch_mm:
            return False
        mechanism.shift(along * self._settings[27])
        self.machine_mm = self.on_steps(np.where(along, home_mm, self.machine_mm))
        return True

    def _go(self, machine_mm: Array) -> None:
        self._mechanism.shift(machine_mm - self.machine_mm)
        self.machine_mm = machine_mm
