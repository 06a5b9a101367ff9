"""Simulated radios, wired as a lab wires its own: with gains from the bench, limits and a cable."""

from contextlib import contextmanager
from dataclasses import replace

from sim_backend.service import world_in_process
from sim_backend.world import World
from testbed.core.config.bench import RadioSpec
from testbed.core.run_config import RunConfig
from testbed.link.radio_uplink import open_radio_uplink
from testbed.link.wiring import Wiring, spread
from testbed.tools.link_test import link_test_config
from tests.support import bench, experiment


class Desk(World):
    """With a Pluto's ranges. It notes every transmit gain at which a burst went out."""

    def __init__(self, loss_db, carrier):
        cables = ["devices=2", "channel.fading=none", f"channel.path_loss_db={list(loss_db)}"]
        super().__init__(experiment(*cables, "link.noise_psd_dbm_per_hz=-169"), carrier)
        self.settings, self.sent_at_db = {}, set()
        self.mistuned_hz = self.late_samples = 0

    def capabilities(self, radio):
        return replace(super().capabilities(radio), tx_gain_db=(-89.75, 0), rx_gain_db=(-3, 71))

    def configure(self, radio, settings):
        wrong = replace(settings, carrier_hz=settings.carrier_hz + self.mistuned_hz * (radio == 1))
        applied = replace(super().configure(radio, wrong), carrier_hz=settings.carrier_hz)
        self.settings[radio] = applied
        return applied

    def transmit(self, radio, shot, tick, samples):
        self.sent_at_db.add(self.settings[radio].tx_gain_db)
        super().transmit(radio, shot, tick + self.late_samples * (radio == 1), samples)


@contextmanager
def desk(*settings, tx=-10, rx=30, cap=-10, loss_db=(40, 40), tamper=None, base="sim", chosen=None):
    """The uplink of a link test or a ``chosen`` experiment, and its world.

    ``tamper`` gets the world first.
    """
    carrier = bench(f"safety.max_tx_gain_db={cap}", *settings, base=base)
    config: RunConfig = link_test_config(carrier, 2, 20.0, 0)
    config = replace(config, experiment=chosen or config.experiment)
    world = Desk(loss_db, carrier)
    if tamper:
        tamper(world)
    with world_in_process(world) as address:
        gains = [{"rx_gain_db": rx}, {"tx_gain_db": tx}, {"tx_gain_db": tx}]
        server, *radios = (
            RadioSpec(driver="sim", address=address, options={"index": index}, **own)
            for index, own in enumerate(gains)
        )
        wiring = Wiring(
            server, spread(radios, config.experiment.devices, 1), "overlay", in_process=True
        )
        with open_radio_uplink(config, wiring) as uplink:
            yield uplink, world
