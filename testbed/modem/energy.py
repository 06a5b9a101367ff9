"""Energies on the air: one a subcarrier, each at a phase that is random for each device.

Cross terms between devices then have zero mean, so energies add whatever the carriers' phases.
"""

import numpy as np

from testbed.core.units import Array
from testbed.modem.ofdm import pilots


class EnergyLayout:
    def __init__(self, width: int, length: int, round_index: int) -> None:
        self._length = length
        self._round = round_index
        self.shape = (-(-length // width), width)

    def lay_out(self, energies: Array, device: int) -> Array:
        """``[length]`` to ``[symbols, subcarriers]``."""
        magnitudes = np.zeros(self.shape, np.float32)
        magnitudes.ravel()[: self._length] = np.sqrt(energies)
        return magnitudes * pilots("energy", self._round, self.shape, device)

    def read(self, grid: Array) -> Array:
        return (np.abs(grid) ** 2).astype(np.float32).ravel()[: self._length]
