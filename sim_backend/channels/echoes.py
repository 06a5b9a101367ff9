"""A bench's own multipath, which does not fade and lies under whatever the experiment adds."""

import math
from collections.abc import Sequence

import numpy as np

from testbed.core.channel import Moment
from testbed.core.config.simulation import Echo
from testbed.core.seeds import generator
from testbed.core.units import Array, amplitude


class Echoes:
    """The direct path and the echoes share a link's power, and have fixed phases."""

    doppler_hz = 0.0

    def __init__(self, seed: int, devices: int, echoes: Sequence[Echo]) -> None:
        self._seed, self.path_gains = seed, np.ones(devices)
        self.delays_s = np.array([0.0, *(echo.delay_s for echo in echoes)])
        amplitudes = np.array([1.0, *(amplitude(echo.power_db) for echo in echoes)])
        self._amplitudes = amplitudes / np.linalg.norm(amplitudes)

    def taps(self, moment: Moment) -> Array:
        links = [[self.between(0, device + 1)] for device in range(len(self.path_gains))]
        return np.repeat(links, len(moment.positions_m), axis=1)

    def between(self, radio: int, other: int) -> Array:
        """``[taps]``, the same both ways. Radio 0 is the server's."""
        rng = generator(self._seed, "echoes", *sorted((radio, other)))
        return self._amplitudes * np.exp(
            1j * math.tau * np.r_[0, rng.random(len(self.delays_s) - 1)]
        )
