"""One oscillator for each radio, which drives both its carrier and its sample clock."""

import math

import numpy as np

from sim_backend.reference_loop import ReferenceLoop
from testbed.core.config.simulation import Simulation
from testbed.core.radio import Clock
from testbed.core.seeds import generator
from testbed.core.units import Array

_WANDER_INTERVAL_S = 0.1


class RandomWalk:
    """Brownian motion of unit variance per second, linear between points a millisecond apart.

    It is a function of the seed and the time alone, so the time is all the state there is. Only a
    window is kept; a look behind the window starts again from zero. With ``integrated`` it is the
    walk's integral over time.
    """

    _STEP_S = 1e-3
    _BLOCK = 1024
    _BLOCKS_KEPT = 4

    def __init__(self, seed: int, purpose: str, index: int, integrated: bool = False) -> None:
        self._key = (seed, purpose, index)
        self._integrated = integrated
        self._first_block = 0
        self._slope = 0.0
        self._points = np.zeros(1)

    def at(self, times_s: Array) -> Array:
        """The walk at these times; it is 0 before time 0."""
        steps = times_s / self._STEP_S
        low = max(int(steps.item(steps.argmin())), 0)
        high = max(int(steps.item(steps.argmax())), 0)
        self._cover(low // self._BLOCK, high // self._BLOCK)
        kept = self._first_block * self._BLOCK
        return np.interp(
            steps, np.arange(low, high + 2.0), self._points[low - kept : high + 2 - kept]
        )

    def _cover(self, first: int, last: int) -> None:
        if first < self._first_block:
            self._first_block, self._slope, self._points = 0, 0.0, np.zeros(1)
        while (block := self._first_block + len(self._points) // self._BLOCK) <= last:
            steps = generator(*self._key, block).normal(0, math.sqrt(self._STEP_S), self._BLOCK)
            if self._integrated:
                slopes = self._slope + np.cumsum(steps)
                self._slope, steps = slopes[-1], slopes * self._STEP_S
            self._points = np.concatenate([self._points, self._points[-1] + np.cumsum(steps)])
            if self._first_block < min(first, block - self._BLOCKS_KEPT):
                self._first_block += 1
                self._points = self._points[self._BLOCK :]


class Oscillator:
    """The radio's clock reads t (1 + error) + drift(t) at true time t.

    Only a free oscillator drifts: its frequency moves by w (1 - exp(-t / tau)) as it warms up, and
    by a random walk. On any clock, the carrier also wanders in phase.
    """

    def __init__(self, seed: int, radio: int, clock: Clock, simulation: Simulation) -> None:
        free = clock == "free"
        source = generator(seed, "oscillator", radio if free else -1)
        self.error_ppm = simulation.oscillator_ppm * source.uniform(-1, 1)
        self._warm_up = free * simulation.warm_up_ppm * 1e-6 * source.uniform(-1, 1)
        self._warm_up_s = simulation.warm_up_s
        self._frequency_wander = free * simulation.frequency_wander_ppb * 1e-9
        self._frequency_walk = RandomWalk(seed, "frequency wander", radio, integrated=True)
        self.loop: ReferenceLoop | None = None
        """If it follows the shared clock by steering its own crystal."""
        self._walk = RandomWalk(seed, "phase wander", radio)
        self._wander_turns = simulation.phase_wander_deg / 360 / math.sqrt(_WANDER_INTERVAL_S)

    @property
    def _drifts(self) -> bool:
        return bool(self._warm_up or self._frequency_wander or self.loop)

    def reading_s(self, time_s: float) -> float:
        steady_s = time_s * (1 + self.error_ppm * 1e-6)
        return steady_s + float(self._drift_s(np.array([time_s]))[0]) if self._drifts else steady_s

    def time_s(self, reading_s: float) -> float:
        time_s = reading_s / (1 + self.error_ppm * 1e-6)
        for _ in range(2 * self._drifts):  # Each step gains about five digits.
            time_s -= self.reading_s(time_s) - reading_s
        return time_s

    def error_ppm_at(self, time_s: float) -> float:
        """With the drift, as a mean over 10 ms."""
        return (self.reading_s(time_s + 0.01) - self.reading_s(time_s) - 0.01) * 1e8

    def phase_turns(self, carrier_hz: float, times_s: Array) -> Array:
        """How far the carrier is ahead of a perfect one, at true times."""
        turns = carrier_hz * self.error_ppm * 1e-6 * times_s
        if self._drifts:
            turns += carrier_hz * self._drift_s(times_s)
        turns += self._wander_turns * self._walk.at(times_s)
        return turns

    def _drift_s(self, times_s: Array) -> Array:
        if self.loop:
            return self.loop.lead_s(times_s)
        on_s = np.maximum(times_s, 0)
        warmed_s = on_s + self._warm_up_s * np.expm1(-on_s / self._warm_up_s)
        return self._warm_up * warmed_s + self._frequency_wander * self._frequency_walk.at(times_s)
