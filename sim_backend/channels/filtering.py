"""A burst through taps that change in time: y[n] = sum over l of a_l(n) x(n - delay_l)."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.fft import fft, ifft, next_fast_len

from sim_backend.analog import rolloff
from testbed.core.units import Array

_TAIL = 32
"""Kept on either side for the tails of fractional delays."""
_KNOT_RAD = 0.2
"""The fastest wave turns so far from one knot to the next. The line between errs by -46 dB."""
_LONGEST_HOP = 4096


class TapFilter:
    """The taps are taken at knots, whole hops from sample 0, and run straight between them.

    So the burst is cut into overlapping triangles, and each is filtered by its knot's taps.
    ``edge`` is the band's in turns a sample, and what the analog filters lose there.
    """

    def __init__(self, delays: Array, doppler_turns: float, edge: tuple[float, float]) -> None:
        self.lead = _TAIL + math.ceil(max(-delays.min(), 0))
        """What comes out begins so many samples before what goes in."""
        self.spread = self.lead + _TAIL + math.ceil(max(delays.max(), 0))
        """And it is longer by so many."""
        self._moves, self._hop = doppler_turns > 0, _LONGEST_HOP
        if self._moves:
            self._hop = int(min(_KNOT_RAD / math.tau / doppler_turns, _LONGEST_HOP))
        self._delays, self._edge = delays, edge
        self._steering = lru_cache(maxsize=8)(self._steering_at)

    def through(self, samples: Array, start: int, taps_at: Callable[[int], Array]) -> Array:
        """``[samples]`` from sample ``start`` on, to complex64 ``[antennas, more samples]``.

        ``taps_at`` gives ``[antennas, taps]`` for a sample's number.
        """
        hop, count = self._hop, len(samples)
        if self._moves:
            skip, first = start % hop, start - start % hop - hop
            knots = -(-(skip + count) // hop) + 1
            taps = np.array([taps_at(first + hop * (1 + knot)) for knot in range(knots)])
            padded = np.pad(samples, (hop + skip, knots * hop - skip - count))
            pieces = np.lib.stride_tricks.sliding_window_view(padded, 2 * hop)[::hop]
            pieces = pieces * (1 - np.abs(np.arange(-hop, hop, dtype=np.float32)) / hop)
            skip += hop
        else:
            skip, knots, taps = 0, -(-count // hop), taps_at(start)[None]
            pieces = np.pad(samples, (0, knots * hop - count)).reshape(knots, hop)
        size = next_fast_len(pieces.shape[1] + self.spread)
        responses = taps.astype(np.complex64) @ self._steering(size)
        filtered = ifft(fft(pieces, size)[:, None] * responses)
        result = np.zeros((taps.shape[1], (knots - 1) * hop + size), np.complex64)
        for knot, piece in enumerate(filtered):
            result[:, knot * hop : knot * hop + size] += piece
        return result[:, skip : skip + count + self.spread]

    def _steering_at(self, size: int) -> Array:
        """Each tap's response, ``[taps, size]``."""
        turns = np.fft.fftfreq(size)
        ramps = np.exp(-1j * math.tau * np.outer(self._delays + self.lead, turns))
        edge_turns, loss_db = self._edge
        return (ramps * rolloff(turns / edge_turns, loss_db)).astype(np.complex64)
