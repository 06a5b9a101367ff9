"""Values as differences of energies, which add up over the air whatever the carriers' phases.

A value v takes two neighbouring subcarriers: sqrt(max(v, 0)) on one and sqrt(max(-v, 0)) on the
other, each at a phase that is random for each device. Cross terms between devices then have zero
mean, and the noise is the same on both, so |y_1|^2 - |y_2|^2 has the sum of the values as its mean.
The vector is scrambled first; a single large entry would clip.
"""

import math

import numpy as np

from testbed.core.units import Array
from testbed.modem.ofdm import Ofdm, pilots
from testbed.modem.payload import Scrambler

_SUBCARRIERS_PER_PAIR = 4


class EnergyCode:
    def __init__(self, ofdm: Ofdm, dimension: int, round_index: int) -> None:
        self._round = round_index
        self._scrambler = Scrambler(ofdm, dimension, 2, round_index)
        self.shape = (_SUBCARRIERS_PER_PAIR * self._scrambler.shape[0], ofdm.width)

    def encode(self, vector: Array, device: int) -> Array:
        """``[dimension]`` to ``[symbols, subcarriers]``."""
        values = self._scrambler.scramble(vector).ravel().view(np.float32)
        magnitudes = np.sqrt(np.maximum(np.stack([values, -values], axis=-1), 0))
        return magnitudes.reshape(self.shape) * pilots("energy", self._round, self.shape, device)

    def decode(self, grid: Array) -> Array:
        energies = (np.abs(grid) ** 2).astype(np.float32).reshape(-1, 2)
        return self._scrambler.unscramble((energies[:, 0] - energies[:, 1]).view(np.complex64))

    def rms(self, norms: Array) -> Array:
        """A bound on the rms of vectors with these norms: a mean magnitude is at most the rms."""
        return np.sqrt(norms / math.sqrt(math.prod(self.shape)) / 2)
