"""A neighbour that sends in bursts, such as Wi-Fi."""

import math

import numpy as np

from sim_backend.noise import NoiseStream
from testbed.core.config.experiment import Experiment
from testbed.core.seeds import generator
from testbed.core.units import Array, from_db, phasors


class Bursts:
    """Time is cut into cells of burst_s / duty, and each has one burst, at a random place in it.

    A burst is wider than the band, so it is white here. It reaches each antenna in a random phase.
    """

    def __init__(self, experiment: Experiment) -> None:
        interferer = experiment.interferer
        assert interferer is not None
        self._seed, self._burst_s = experiment.seed, interferer.burst_s
        self._cell_s = interferer.burst_s / interferer.duty
        self._w_per_hz = experiment.link.noise_psd_w_per_hz * from_db(interferer.over_noise_db)
        self._waveform = NoiseStream(generator(self._seed, "interference"))

    def at(self, tick: int, count: int, rate_hz: float, antennas: int) -> Array | None:
        """In square roots of watts, ``[antennas, count]`` from a sample of the server's on."""
        field = None
        first, last = (math.floor(at / rate_hz / self._cell_s) for at in (tick, tick + count))
        for cell in range(first, last + 1):
            rng = generator(self._seed, "interferer", cell)
            start_s = cell * self._cell_s + rng.random() * (self._cell_s - self._burst_s)
            start, end = (round(at * rate_hz) for at in (start_s, start_s + self._burst_s))
            start, end = max(start, tick), min(end, tick + count)
            if start < end:
                field = np.zeros((antennas, count), np.complex64) if field is None else field
                burst = self._waveform.at(start, end - start, self._w_per_hz * rate_hz)
                phases = phasors(math.tau * rng.random(antennas))
                field[:, start - tick : end - tick] = np.outer(phases, burst)
        return field
