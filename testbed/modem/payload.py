"""From a real vector to scrambled symbols and back.

The scrambler is unitary: random phases, one transform over the whole vector, random phases again.
So it commutes with the sum, leaves noise white, and spreads even a single spike over every symbol
of every shot, which is what keeps structured gradients from clipping.
"""

import math

import numpy as np

from testbed.core.fourier import fast_length, fft, ifft
from testbed.core.units import Array
from testbed.modem.ofdm import Ofdm, pilots

# A transform whose length has a large prime factor takes four times as long. Past this many
# symbols that dominates a round, and padding to a fast length costs under 2.3% of the airtime.
_PADDED_PAST_SYMBOLS = 1000


class Scrambler:
    """The same for all devices in one round."""

    def __init__(self, ofdm: Ofdm, dimension: int, values_per_symbol: int, round_index: int):
        self._dimension = dimension
        self._paired = values_per_symbol == 2
        symbols = -(-dimension // (values_per_symbol * ofdm.width))
        if symbols > _PADDED_PAST_SYMBOLS:
            symbols = fast_length(symbols)
        self.shape = (symbols, ofdm.width)
        self._before, self._after = pilots("scrambler", round_index, (2, math.prod(self.shape)))

    def scramble(self, vector: Array) -> Array:
        """``[dimension]`` to ``[symbols, subcarriers]``; two values share one symbol's energy."""
        symbols = np.zeros(len(self._before), np.complex64)
        if self._paired:
            symbols.view(np.float32)[: self._dimension] = vector / math.sqrt(2)
        else:
            symbols[: self._dimension] = vector
        return (fft(symbols * self._before) * self._after).reshape(self.shape)

    def unscramble(self, grid: Array) -> Array:
        spread = grid.ravel().astype(np.complex64) * self._after.conj()
        symbols = ifft(spread) * self._before.conj()
        values = symbols.view(np.float32) * math.sqrt(2) if self._paired else symbols.real
        return np.ascontiguousarray(values[: self._dimension])
