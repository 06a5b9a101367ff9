"""One oscillator for each radio, which drives both its carrier and its sample clock."""

import math

import numpy as np

from sim_backend import wander
from sim_backend.reference_loop import ReferenceLoop
from testbed.core.config.simulation import Simulation, given_or
from testbed.core.radio import Clock
from testbed.core.seeds import generator
from testbed.core.units import Array

_WANDER_INTERVAL_S = 0.1


class Oscillator:
    """The radio's clock reads t (1 + error) + drift(t) at true time t.

    Only a free oscillator drifts: its frequency moves by w (1 - exp(-t / tau)) as it warms up, and
    by a random walk, flicker and steps. On any clock, the carrier also wanders in phase.
    """

    def __init__(self, seed: int, radio: int, clock: Clock, simulation: Simulation) -> None:
        free = clock == "free"
        source = generator(seed, "oscillator", radio if free else -1)
        own = simulation.of_station(radio)
        drawn_ppm = simulation.oscillator_ppm * source.uniform(-1, 1)
        self.error_ppm = given_or(own.oscillator_ppm if free else None, drawn_ppm)
        share = source.uniform(-1, 1) if own.warm_up_ppm is None else 1.0
        self._warm_up = free * given_or(own.warm_up_ppm, simulation.warm_up_ppm) * 1e-6 * share
        wander_ppb = given_or(own.frequency_wander_ppb, simulation.frequency_wander_ppb)
        flicker_ppb = given_or(own.frequency_flicker_ppb, simulation.frequency_flicker_ppb)
        self._warm_up_s = simulation.warm_up_s
        sizes_ppb = {
            "frequency wander": (wander_ppb, wander.integrated(wander.walk)),
            "frequency flicker": (flicker_ppb, wander.flicker),
            "frequency steps": (
                simulation.frequency_step_ppb,
                wander.integrated(wander.steps(simulation.frequency_step_s)),
            ),
        }
        self._strays = [
            (ppb * 1e-9, wander.Path(process, seed, purpose, radio))
            for purpose, (ppb, process) in sizes_ppb.items()
            if free and ppb
        ]
        self.loop: ReferenceLoop | None = None
        """If it follows the shared clock by steering its own crystal."""
        self._walk = wander.Path(wander.walk, seed, "phase wander", radio)
        wander_deg = given_or(own.phase_wander_deg, simulation.phase_wander_deg)
        self._wander_turns = wander_deg / 360 / math.sqrt(_WANDER_INTERVAL_S)

    @property
    def _drifts(self) -> bool:
        return bool(self._warm_up or self._strays or self.loop)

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
        if self._wander_turns:
            turns += self._wander_turns * self._walk.at(times_s)
        return turns

    def _drift_s(self, times_s: Array) -> Array:
        if self.loop:
            return self.loop.lead_s(times_s)
        on_s = np.maximum(times_s, 0)
        warmed_s = on_s + self._warm_up_s * np.expm1(-on_s / self._warm_up_s)
        return self._warm_up * warmed_s + sum(
            size * path.at(times_s) for size, path in self._strays
        )
