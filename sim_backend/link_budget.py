"""The levels at which a simulated server is set up, from the experiment's link budget."""

import math

import numpy as np

from testbed.core.run_config import RunConfig
from testbed.core.units import db, dbm

_NOISE_OVER_ROUNDING_DB = 12.0
"""The converter then adds 0.27 dB."""
_LEAST_ROOM_DB = 18.0
_ONE_DEVICE_BELOW_DB = 6.0


def tx_full_scale_dbm(config: RunConfig) -> float:
    """The modem's full power then puts E_s on each subcarrier."""
    power_w = config.experiment.link.symbol_energy_j * config.sample_rate_hz
    return dbm(power_w) + config.bench.modem.backoff_db


def rx_full_scale_dbm(config: RunConfig) -> float:
    """Room for all devices at full power. Gradients may add in phase; test vectors do not."""
    link = config.experiment.link
    gains = config.path_gains
    total = np.sqrt(gains).sum() ** 2 if config.payload != "gaussian" else gains.sum()
    energy_j = link.symbol_energy_j * max(total, 4 * gains.max()) + 4 * link.noise_psd_w_per_hz
    return dbm(energy_j * config.sample_rate_hz) + config.bench.modem.backoff_db


def converter_full_scale_dbm(config: RunConfig) -> float:
    """That room, but no more than keeps the noise well above the converter's rounding."""
    rounding_db = db(4.0 ** (1 - config.bench.simulation.converter_bits) / 6)
    noise_dbm = dbm(config.experiment.link.noise_psd_w_per_hz * config.sample_rate_hz)
    room_db = max(-rounding_db - _NOISE_OVER_ROUNDING_DB, _LEAST_ROOM_DB)
    return min(rx_full_scale_dbm(config), noise_dbm + room_db)


def spare_gains_db(config: RunConfig) -> tuple[int, ...]:
    """How far each device starts turned down, so that its preamble does not clip the server."""
    over_db = tx_full_scale_dbm(config) - converter_full_scale_dbm(config) + _ONE_DEVICE_BELOW_DB
    gains = config.path_gains
    return tuple(max(math.ceil(over_db + db(gain)), 0) for gain in gains)
