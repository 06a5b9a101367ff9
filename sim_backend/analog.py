"""An amplifier's compression, and the roll-off of analog filters."""

import numpy as np

from testbed.core.units import Array, from_db

_AT_ONE_DB = from_db(2) - 1


def compress(samples: Array, one_db_at: float) -> Array:
    """Rapp's solid-state amplifier of smoothness 2, which loses 1 dB at this input amplitude."""
    drive = (samples.real**2 + samples.imag**2) / one_db_at**2
    return samples / np.sqrt(np.sqrt(1 + _AT_ONE_DB * drive**2))


def rolloff(frequencies: Array, edge_loss_db: float) -> Array:
    """The amplitude response of a third-order Butterworth low-pass that loses so much at 1."""
    return 1 / np.sqrt(1 + (from_db(edge_loss_db) - 1) * frequencies**6)
