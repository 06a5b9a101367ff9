"""The aggregation error that a bench delivers, with antennas moved and fixed."""

from dataclasses import replace

from testbed.core.units import db, energy
from testbed.learning.learner import Learner
from testbed.link.uplink import open_uplink
from testbed.schemes.joint import Joint
from tests.antenna.rigs import array_config
from tests.support import carried


def error_db(on, rounds, *settings):
    """Of the received sum against the mean gradient, over some rounds at the initial model."""
    config = array_config(*settings, on=on)
    model, error, signal = Learner(config.experiment).initial_model, 0.0, 0.0
    with open_uplink(replace(config, dimension=len(model))) as uplink:
        scheme = Joint(uplink.statistics)
        for index in range(1, rounds + 1):
            result = carried(uplink, index, scheme, model)
            mean = result.vectors.mean(axis=0)
            error += energy(result.estimate - mean)
            signal += energy(mean)
    return db(error / signal)


def errors_db(on, rounds, *settings):
    """With fixed antennas, and with movable ones."""
    return [error_db(on, rounds, f"array.movable={flag}", *settings) for flag in ("false", "true")]
