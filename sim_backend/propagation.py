"""Band-limited delay, resampling and multipath, and the sum of many bursts at one antenna.

A listener's ticks are cut into fixed frames. Each burst is transformed once for the frames that it
reaches, and the bursts add up as spectra, so they all share the inverse transforms. Within a frame
the delay at its middle is a phase ramp, and the drift around it a Taylor series in time.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, chain, islice, pairwise, starmap
from typing import NamedTuple

import numpy as np

# These are the transforms of scipy.fft without its dispatch, which costs a tenth of their time.
from scipy.fftpack import fft, ifft

from testbed.core.units import Array, phasors

Taps = tuple[tuple[float, complex], ...]
"""Paths as (delay in samples, complex gain)."""

_TAIL = 64
"""What a window holds beyond its frame on either side, for the tails of the sinc."""
_FADE = (np.sin(np.pi / 2 * (np.arange(32) + 0.5) / 32) ** 2).astype(np.complex64)
"""A window's ends are faded, or each would ring into the other end of the frame."""
_LEAST_WINDOW = 2048
_FFT_LANES = 4
"""SciPy transforms this many rows in one go, in less time than two rows alone."""
_SERIES_ERROR = 5e-3
"""At the band's edge and a frame's end; the rms over an OFDM signal is below -60 dB."""
_ECHO_ERROR_RAD = 5e-4
"""What rounding the band's centre may add to an echo's phase."""
_PHASE_BLOCK = 64
_WITHIN_RAD = math.tau * np.arange(_PHASE_BLOCK)


class Frames:
    """Frame k is the ticks from k ``length`` on. Its window of ``size`` starts ``lead`` before."""

    def __init__(self, longest_delay: float) -> None:
        self.lead = _TAIL + math.ceil(longest_delay)
        self.size = max(_LEAST_WINDOW, 4 << self.lead.bit_length())
        self.length = self.size - self.lead - _TAIL

    def over(self, start: float, end: float) -> range:
        return range(math.floor(start) // self.length, (math.ceil(end) - 1) // self.length + 1)


class Link(NamedTuple):
    """Sample n lands at tick start + stretch n + delay, once for each tap."""

    samples: Array
    start: float
    stretch: float
    taps: Taps


Carriers = Callable[[Array, list[slice]], Array]
"""The sender's carrier less the listener's, in turns, at a table of sample numbers n. The slices
say which of the table's rows are each link's."""


class Arrival(NamedTuple):
    """A burst at a listener. Its drift takes ``terms`` of a series in ``slope`` times the time."""

    frames: range
    spectra: Array
    slope: Array
    terms: int


def propagate(grid: Frames, links: Sequence[Link], carriers: Carriers) -> list[Arrival]:
    """The windows of all links are rows of one table, since a NumPy call costs as much as a row."""
    spans = [
        grid.over(link.start - _TAIL, link.start + len(link.samples) * link.stretch + grid.lead)
        for link in links
    ]
    counts = list(map(len, spans))
    parts = list(starmap(slice, pairwise(accumulate(counts, initial=0))))
    start, stretch = np.repeat([(link.start, link.stretch) for link in links], counts, axis=0).T
    # Where each window begins among its link's samples, as seen from the middle of its frame.
    middle = (grid.length - 1) / 2
    ticks = np.fromiter(chain(*spans), float) * grid.length
    begins = (ticks - start + middle) / stretch - middle - grid.lead
    firsts = np.rint(begins)

    # The carriers' difference is exact at the start of each short block, and steady within it.
    places = firsts[:, None] + np.arange(0.0, grid.size, _PHASE_BLOCK)
    turns = carriers(places, parts)
    offsets = (turns[:, -1] - turns[:, 0]) / (grid.size - _PHASE_BLOCK)
    if (unseen := np.rint(offsets)).any():  # Whole turns from one tick to the next.
        turns -= unseen[:, None] * (start[:, None] % 1 + stretch[:, None] * places)
        offsets -= unseen * stretch
    spectra = _spectra(links, counts, firsts, turns, offsets)

    # The offset came before the delay, so each band and its taps' response are centred on it.
    # A steady link rounds to the same centre again, and finds its response and steps computed.
    heads = [part.start for part in parts]
    grain = 2 * _ECHO_ERROR_RAD / (grid.lead - _TAIL + 1)
    centres = (np.rint(offsets[heads] * (math.tau / grain)) * grain).tolist()
    omegas = np.array([_frequencies(grid.size, centre) for centre in centres])
    fractions, drifts = begins - firsts, 1 / stretch[heads] - 1
    ramps = phasors(omegas * fractions[heads, None].astype(np.float32))
    steps = np.diff(fractions, prepend=0).round(7)
    steps[heads] = 0
    rows = zip(spectra, steps.tolist(), strict=False)
    for link, frames, centre, ramp in zip(links, counts, centres, ramps, strict=True):
        ramp *= _response(grid.size, centre, link.taps)
        for spectrum, step in islice(rows, frames):
            if step:
                ramp *= _advance(grid.size, centre, step)
            spectrum *= ramp

    slopes = omegas * (1j * drifts[:, None]).astype(np.complex64)
    reaches = (math.pi + np.abs(centres)) * np.abs(drifts) * middle
    return [
        Arrival(frames, spectra[part], slope, _terms(reach))
        for frames, part, slope, reach in zip(spans, parts, slopes, reaches.tolist(), strict=True)
    ]


def _spectra(
    links: Sequence[Link], counts: list[int], firsts: Array, turns: Array, offsets: Array
) -> Array:
    """Cut out each window, turn it by the carriers, and transform it."""
    rows, blocks = turns.shape
    size = blocks * _PHASE_BLOCK
    windows = np.empty((_whole_lanes(rows), size), np.complex64)
    windows[rows:] = 0
    # Each row is an outer product, taken, for speed, as a product of real matrices.
    coarse = phasors(math.tau * (turns - np.rint(turns)))[:, :, None]
    fine = phasors(offsets[:, None] * _WITHIN_RAD)[:, None] * np.array([[1], [1j]], np.complex64)
    parts = windows[:rows].view(np.float32).reshape(rows, blocks, -1)
    np.matmul(coarse.view(np.float32), fine.view(np.float32), out=parts)
    each = zip(windows, firsts.astype(int).tolist(), strict=False)
    for (samples, *_), frames in zip(links, counts, strict=True):
        for window, first in islice(each, frames):
            if first < 0:
                window[:-first] = 0
                window, first = window[-first:], 0
            piece = samples[first : first + len(window)]
            if len(piece) < len(window):
                window[len(piece) :] = 0
                window = window[: len(piece)]
            window *= piece
    windows[:, : len(_FADE)] *= _FADE
    windows[:, -len(_FADE) :] *= _FADE[::-1]
    return fft(windows, overwrite_x=True)


def _terms(reach_rad: float) -> int:
    terms, error = 1, reach_rad
    while error > _SERIES_ERROR:
        terms += 1
        error *= reach_rad / terms
    return terms


class Superposition:
    """What one antenna hears over a span of ticks."""

    def __init__(self, grid: Frames, tick: int, count: int) -> None:
        self._grid, self._frames = grid, grid.over(tick, tick + count)
        self._skip = tick - self._frames.start * grid.length
        self._series: list[Array] = []

    def add(self, arrival: Arrival, gain: complex) -> None:
        ours, theirs = self._frames, arrival.frames
        low, high = max(ours.start, theirs.start), min(ours.stop, theirs.stop)
        if low >= high:
            return
        term = arrival.spectra[low - theirs.start : high - theirs.start] * gain
        for order in range(arrival.terms):
            if order == len(self._series):
                shape = _whole_lanes(len(ours)), self._grid.size
                self._series.append(np.zeros(shape, np.complex64))
            if order:
                term *= arrival.slope
            self._series[order][low - ours.start : high - ours.start] += term

    def onto(self, samples: Array) -> Array:
        """Add the sum to complex64 ``[count]``, once."""
        grid = self._grid
        for order, spectra in enumerate(self._series):
            frames = ifft(spectra, overwrite_x=True)[:, grid.lead : grid.lead + grid.length]
            if order:
                frames = frames * _time_power(grid.length, order)
            samples += frames.ravel()[self._skip : self._skip + len(samples)]
        return samples


def _whole_lanes(rows: int) -> int:
    return rows + -rows % _FFT_LANES


@lru_cache(maxsize=256)
def _frequencies(size: int, centre: float) -> Array:
    """Each bin's, in radians per sample, within half a turn of the band's centre."""
    turns = np.fft.fftfreq(size)
    return (math.tau * (turns - np.floor(turns - centre / math.tau + 0.5))).astype(np.float32)


@lru_cache(maxsize=256)
def _response(size: int, centre: float, taps: Taps) -> Array:
    omega = _frequencies(size, centre) - centre
    return np.sum([gain * phasors(omega * -delay) for delay, gain in taps], axis=0)


@lru_cache(maxsize=256)
def _advance(size: int, centre: float, samples: float) -> Array:
    """The phase ramp of a shift in time."""
    return phasors(_frequencies(size, centre) * samples)


@lru_cache(maxsize=256)
def _time_power(length: int, order: int) -> Array:
    """The Taylor series' factor for each tick's distance from the middle of its frame."""
    distances = np.arange(length) - (length - 1) / 2
    return (distances**order / math.factorial(order)).astype(np.complex64)
