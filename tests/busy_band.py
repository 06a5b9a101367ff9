"""Link tests under an interferer or with compression, on simulated radios and in the overlay."""

from contextlib import contextmanager
from dataclasses import replace

from testbed.core.config.channel import Interferer
from testbed.tools.link_test import link_test_config
from tests.desk import desk
from tests.support import bench, with_world


def link_config(*settings, base="sim", devices=2, snr_db=20.0, compression_db=None, **interferer):
    """Unlike a link test's own, it stops on a shot that keeps failing."""
    config = link_test_config(bench(*settings, base=base), devices, snr_db, 0)
    link = config.experiment.link.model_copy(update={"compression_db": compression_db})
    changes = {"link": link, "interferer": Interferer(**interferer) if interferer else None}
    experiment = config.experiment.model_copy(update=changes)
    return replace(config, experiment=experiment, keep_failed_shots=False)


@contextmanager
def carrying(channel, config):
    """The uplink and its world. The overlay lies over two simulated radios on cables."""
    overlaid = channel == "overlay"
    with desk(chosen=config.experiment) if overlaid else with_world(config) as (uplink, world):
        assert uplink.link.wiring.channel == channel
        yield uplink, world


def hits_in(repeats):
    return [reason for reason in repeats if "interference" in reason]
