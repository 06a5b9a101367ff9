"""Path loss and flat block fading, the same on every bench."""

import math

import numpy as np

from testbed.core.channel import Moment
from testbed.core.config import deployment
from testbed.core.config.experiment import Experiment
from testbed.core.scheme import Trials
from testbed.core.seeds import complex_normal, generator
from testbed.core.units import Array


class BlockFading:
    """h = sqrt(path gain) (sqrt(K / (K + 1)) exp(j phi) + sqrt(1 / (K + 1)) w).

    w is CN(0, 1), drawn anew for each round; phi is fixed for each device.
    """

    delays_s, doppler_hz = np.zeros(1), 0.0

    def __init__(self, experiment: Experiment, trial: int = 0) -> None:
        self._seed, self._trials = experiment.seed, Trials.up_to(trial)
        self.path_gains = deployment.path_gains(experiment)
        scattered = 1 / (experiment.channel.rician_k + 1)
        turns = generator(experiment.deployment_seed, "line of sight").random(experiment.devices)
        angles = 2 * np.pi * turns
        self._unfaded = np.sqrt(self.path_gains) * np.exp(1j * angles)
        self._steady = self._unfaded * math.sqrt(1 - scattered)
        self._spread = np.sqrt(self.path_gains * scattered)

    def taps(self, moment: Moment) -> Array:
        return self.coefficients(moment.round)[:, None, None]

    def coefficients(self, round_index: int | None) -> Array:
        """h for each device, complex ``[devices]``; ``None`` switches the fading off."""
        if round_index is None:
            return self._unfaded
        return self.of_trials(round_index, self._trials)[-1]

    def of_trials(self, round_index: int, trials: Trials) -> Array:
        """complex ``[trials, devices]``."""
        rng = trials.generator(self._seed, "fading", round_index)
        draws = complex_normal(rng, trials.count * len(self._spread))
        return self._steady + self._spread * draws.reshape(trials.count, -1)
