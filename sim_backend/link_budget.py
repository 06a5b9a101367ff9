"""The levels at which a simulated server is set up, from the experiment's link budget."""

import numpy as np

from testbed.core import deployment
from testbed.core.units import dbm
from testbed.core.uplink import Job


def tx_full_scale_dbm(job: Job) -> float:
    """The modem's full power then puts E_s on each subcarrier."""
    power_w = job.experiment.link.symbol_energy_j * job.sample_rate_hz
    return dbm(power_w) + job.bench.modem.backoff_db


def rx_full_scale_dbm(job: Job) -> float:
    """Room for all devices at full power. Gradients may add in phase; test vectors do not."""
    link = job.experiment.link
    gains = deployment.path_gains(job.experiment)
    total = np.sqrt(gains).sum() ** 2 if job.payload != "gaussian" else gains.sum()
    energy_j = link.symbol_energy_j * max(total, 4 * gains.max()) + 4 * link.noise_psd_w_per_hz
    return dbm(energy_j * job.sample_rate_hz) + job.bench.modem.backoff_db
