"""The experiment's channel, to one antenna or to an array wherever its stage has put it."""

import numpy as np

from sim_backend.array_channel import ArrayChannel
from sim_backend.fading import BlockFading
from testbed.core.config.experiment import Experiment
from testbed.core.radio import Pose
from testbed.core.units import Array


class Channels:
    def __init__(self, experiment: Experiment, carrier_hz: float | None) -> None:
        self._fading = BlockFading(experiment)
        self._array = ArrayChannel(experiment, carrier_hz) if experiment.array else None
        self.path_gains = self._fading.path_gains
        self.antennas = experiment.array.antennas if experiment.array else 1
        self.place(Pose(np.zeros(self.antennas), 0.0))

    def place(self, pose: Pose) -> None:
        self._pose = pose
        self._latest: dict[int | None, Array] = {}

    def coefficients(self, round_index: int | None) -> Array:
        """complex ``[devices, antennas]``; ``None`` switches the fading off."""
        if self._array is None:
            return self._fading.coefficients(round_index)[:, None]
        if round_index not in self._latest:
            time = None if round_index is None else round_index + self._pose.age_rounds
            self._latest = {round_index: self._array.coefficients(time, self._pose.positions_m)}
        return self._latest[round_index]
