"""Where an experiment's devices stand. Every bench draws the same deployment from one seed."""

import numpy as np

from testbed.core.config.experiment import Experiment
from testbed.core.seeds import generator
from testbed.core.units import Array, from_db

_REFERENCE_DISTANCE_M = 1.0


def distances_m(experiment: Experiment) -> Array:
    """Distances from the server, ``[devices]``: as listed, or drawn by the seed."""
    channel = experiment.channel
    if channel.distances_m:
        return np.array(channel.distances_m)
    draws = generator(experiment.deployment_seed, "deployment").random(experiment.devices)
    if channel.nearest_m:
        return channel.nearest_m + (channel.radius_m - channel.nearest_m) * draws
    return np.maximum(channel.radius_m * np.sqrt(draws), _REFERENCE_DISTANCE_M)


def path_gains(experiment: Experiment) -> Array:
    """Average power gains, ``[devices]``: as listed, or by the log-distance model."""
    channel = experiment.channel
    if channel.path_loss_db:
        return 10 ** (-np.array(channel.path_loss_db) / 10)
    spreading = distances_m(experiment) ** -channel.path_loss_exponent
    return from_db(-channel.reference_loss_db) * spreading
