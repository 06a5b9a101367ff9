"""What the modem measures of a channel, on simulated radios and in the overlay."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from testbed.core.run_config import RunConfig
from testbed.link.levels import Scale
from testbed.link.uplink import open_uplink
from testbed.tools.link_test import EqualArrival
from tests.desk import desk
from tests.support import PERFECT, bench, carried, experiment

QUIET = [f"simulation.{key}={value}" for key, value in PERFECT.items()]
WAYS = ["sim", "overlay"]


@contextmanager
def link_over(way, *settings, radios=QUIET, devices=4, loss_db=100):
    losses = [] if loss_db is None else [f"channel.path_loss_db={[loss_db] * devices}"]
    chosen = experiment(f"devices={devices}", *losses, *settings)
    if way == "overlay":
        with desk(*radios, chosen=chosen, tx=0, cap=0, rx=20) as (uplink, _):
            link = uplink.link  # A desk is set up for a link test, and this is to be a run.
            link.config, link.modem = (
                replace(link.config, keep_failed_shots=False),
                bench(*radios).modem,
            )
            assert uplink.statistics
            yield uplink
    else:
        carrier = bench(base="ideal") if way == "ideal" else bench(*radios)
        with open_uplink(RunConfig(chosen, carrier, 7850, "gaussian")) as uplink:
            assert uplink.statistics
            yield uplink


def sounded(uplink, rounds):
    """``[soundings, devices, subcarriers]``, and their times."""
    link, responses, times_s = uplink.link, [], []
    for index in rounds:
        sounding = uplink.sounder.sound(index)
        responses.append(sounding.estimates.responses / Scale.of(link).per_gain)
        times_s.append(sounding.ticks.mean() / link.sample_rate_hz)
    return np.array(responses), np.array(times_s)


def sum_error(uplink, index, snr_db=30):
    """As a share of the sum's power, with all devices at one level; and the sum's details."""
    arrival = np.sqrt(10 ** (snr_db / 10) * uplink.statistics.noise_psd_w_per_hz)
    result = carried(uplink, index, EqualArrival(arrival))
    wanted = result.plan.weights @ result.vectors
    return np.sum((result.estimate - wanted) ** 2) / np.sum(wanted**2), result.details
