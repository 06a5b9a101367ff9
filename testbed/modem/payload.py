"""From a real vector to scrambled symbols and back.

The scrambler is unitary: random phases, one transform over the whole vector, random phases again.
So it commutes with the sum, leaves noise white, and spreads even a single spike over every symbol
of every shot, which is what keeps structured gradients from clipping.

With one value a symbol that transform is a real one, Hartley's, and a complex one follows within
each OFDM symbol. A phase error e then costs 1 - cos e and not e, also where it changes within a
shot or from one shot to the next; and half of what a channel's nulls leave is lost in Q.

It spreads every error as evenly. So spare symbols, which all devices leave at zero, come back
holding a sample of whatever the payload suffered, except a gain that was wrong throughout.
"""

import math

import numpy as np

from testbed.core.seeds import generator
from testbed.core.units import Array, energy
from testbed.modem.fourier import fast_length, fft, ifft
from testbed.modem.ofdm import pilots

# A transform whose length has a large prime factor takes four times as long. Past this many
# symbols that dominates a round, and padding to a fast length costs under 2.3% of the airtime.
_PADDED_PAST_SYMBOLS = 1000
_SPARE = 192
_SPARE_SHARE = 0.002


class Scrambler:
    """The same for all devices in one round."""

    def __init__(
        self,
        width: int,
        dimension: int,
        values_per_symbol: int,
        round_index: int,
        spare: bool = False,
    ) -> None:
        self._dimension = dimension
        self._paired = values_per_symbol == 2
        self._used = used = -(-dimension // values_per_symbol)
        self.shape = (self.symbols_for(width, dimension, values_per_symbol, spare), width)
        size = math.prod(self.shape)
        self._before, self._after = pilots("scrambler", round_index, (2, size))
        self._between = pilots("scrambler", round_index, (size * (not self._paired),), 1)
        self._carrying = np.arange(size) < used
        if spare:  # A slow change of gain errs near the large entries, so these lie all over.
            edges = np.arange(size - used + 1) * size // (size - used)
            self._carrying[:] = True
            self._carrying[generator(round_index, "spare").integers(edges[:-1], edges[1:])] = False

    @staticmethod
    def symbols_for(width: int, dimension: int, values_per_symbol: int, spare: bool) -> int:
        used = -(-dimension // values_per_symbol)
        symbols = -(-(used + spare * max(_SPARE, int(_SPARE_SHARE * used))) // width)
        return fast_length(symbols) if symbols > _PADDED_PAST_SYMBOLS else symbols

    def scramble(self, vector: Array) -> Array:
        """``[dimension]`` to ``[symbols, subcarriers]``; two values share one symbol's energy."""
        values, symbols = np.zeros(self._used, np.complex64), np.zeros_like(self._before)
        if self._paired:
            values.view(np.float32)[: self._dimension] = vector / math.sqrt(2)
        else:
            values[:] = vector
        symbols[self._carrying] = values
        if self._paired:
            spread = fft(symbols * self._before)
        else:
            spread = _hartley(symbols.real * np.sign(self._before.real)) * self._between
            spread = fft(spread.reshape(self.shape)).ravel()
        return (spread * self._after).reshape(self.shape)

    def read(self, grid: Array) -> tuple[Array, float]:
        """The vector, and the error in the spare symbols, as the power of a complex noise."""
        spread = grid.ravel().astype(np.complex64) * self._after.conj()
        if self._paired:
            symbols = ifft(spread) * self._before.conj()
            values = symbols[self._carrying].view(np.float32) * math.sqrt(2)
        else:
            spread = ifft(spread.reshape(self.shape)).ravel() * self._between.conj()
            symbols = _hartley(spread.real) * np.sign(self._before.real)
            values = symbols[self._carrying]
        spare = symbols[~self._carrying]
        suffered = energy(spare) / max(len(spare), 1) * (1 if self._paired else 2)
        return np.ascontiguousarray(values[: self._dimension]), suffered


def shaped_sum(gains: Array, vectors: Array, values_per_symbol: int, round_index: int) -> Array:
    """What is read of ``vectors`` that arrive with real ``gains``, ``[devices, subcarriers]``.

    Each has its mean gain, and the rest is spread over all values as an error of zero mean.
    """
    width, dimension = gains.shape[1], vectors.shape[1]
    scrambler = Scrambler(width, dimension, values_per_symbol, round_index, spare=True)
    grid = np.zeros(scrambler.shape, np.complex64)
    for own, vector in zip(gains.astype(np.float32), vectors, strict=True):
        if own.any():
            grid += own * scrambler.scramble(vector)
    return scrambler.read(grid)[0]


def _hartley(values: Array) -> Array:
    """Orthogonal, and its own inverse."""
    spectrum = fft(values)
    return spectrum.real - spectrum.imag
