"""The experiment's channel, to one antenna or to an array wherever its stage has put it."""

import numpy as np

from sim_backend.channels.array import ArrayChannel
from sim_backend.channels.fading import BlockFading
from sim_backend.channels.interferer import Bursts
from testbed.core.config.experiment import Experiment
from testbed.core.units import Array


class Channels:
    def __init__(self, experiment: Experiment, carrier_hz: float | None) -> None:
        self._fading = BlockFading(experiment)
        self._array = ArrayChannel(experiment, carrier_hz) if experiment.array else None
        self._bursts = Bursts(experiment) if experiment.interferer else None
        self.path_gains = self._fading.path_gains
        self.antennas = experiment.array.antennas if experiment.array else 1
        array, carrier_hz = experiment.array, carrier_hz or experiment.link.carrier_hz
        self._positions_m = array.standing_m(carrier_hz) if array else np.zeros(1)
        self._age_rounds = 0.0
        self._latest: dict[int | None, Array] = {}

    def place(self, positions_m: Array) -> None:
        self._positions_m, self._latest = positions_m, {}

    def age(self, rounds: float) -> None:
        self._age_rounds, self._latest = rounds, {}

    def coefficients(self, round_index: int | None) -> Array:
        """complex ``[devices, antennas]``; ``None`` switches the fading off."""
        if self._array is None:
            return self._fading.coefficients(round_index)[:, None]
        if round_index not in self._latest:
            time = None if round_index is None else round_index + self._age_rounds
            self._latest = {round_index: self._array.coefficients(time, self._positions_m)}
        return self._latest[round_index]

    def interference(self, tick: int, count: int, rate_hz: float, antennas: int) -> Array | None:
        return self._bursts.at(tick, count, rate_hz, antennas) if self._bursts else None
