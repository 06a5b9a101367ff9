"""The ranging preamble, and a detector of any known waveform with its delay and frequency."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from testbed.core.units import Array, energy, phasors
from testbed.modem.fourier import fast_length, fft, ifft
from testbed.modem.ofdm import Ofdm, pilots
from testbed.modem.peaks import strongest_tone
from testbed.modem.tone import tone

PREAMBLE_SAMPLES = 4096
BEACON_SAMPLES = 4096
_BEACON_TURNS = 1 / 16
_BEACON_SNR = 20.0
_LAG = 4
_REFINE_SAMPLES = 4
"""A template that repeats, as 802.11's do, fits a circular shift by its period equally well."""
_NOISE_PEAK = 40.0
"""The match that noise reaches, times the template's length, with ample margin."""


@dataclass(frozen=True)
class Detection:
    start: float
    """In samples from the start of the capture."""
    turns_per_sample: float
    gain: float
    match: float
    """The share of the window's energy that the template explains, from 0 to 1."""


Search = Callable[[Array, Array], list[Detection]]
"""For a template in samples."""


def preamble(ofdm: Ofdm, shot_id: int) -> Array:
    """Noise-like samples at full power that fill the OFDM band."""
    half = PREAMBLE_SAMPLES * ofdm.width // ofdm.fft_size // 2
    bins = np.zeros(PREAMBLE_SAMPLES, np.complex64)
    bins[np.r_[-half:0, 1 : half + 1]] = pilots("preamble", shot_id, (2 * half,))
    return ifft(bins) * ofdm.full_power


def beacon(ofdm: Ofdm) -> Array:
    """A tone that follows the preamble on free clocks, and gives away a weak radio's frequency."""
    return tone(_BEACON_TURNS, BEACON_SAMPLES) * ofdm.full_power


def find_by_beacon(samples: Array, template: Array) -> list[Detection]:
    """As ``find_bursts`` at any offset, but as far below the noise as at a known one."""
    windows = sliding_window_view(samples, BEACON_SAMPLES)[:: BEACON_SAMPLES // 4]
    powers = np.abs(fft(windows, 2 * BEACON_SAMPLES)) ** 2
    lasting = np.median(powers, axis=0)  # Spurs and other radios' leaks are there throughout.
    news = powers.max(axis=0) - 3 * lasting
    if news.max() <= _BEACON_SNR * np.median(lasting) / math.log(2):
        return []
    turns = math.remainder(int(news.argmax()) / len(news) - _BEACON_TURNS, 1)
    found = find_bursts(samples, template * tone(turns, len(template)))
    return [replace(one, turns_per_sample=one.turns_per_sample + turns) for one in found]


def find_bursts(
    samples: Array, template: Array, min_match: float | None = None, any_offset: bool = False
) -> list[Detection]:
    """Every copy of ``template`` in ``samples``, best match first.

    A plain correlation tolerates an offset of half a turn over the template. With ``any_offset``
    the search is on products of samples a few apart, in which any offset is a constant phase; that
    needs an SNR above about -6 dB.
    """
    length = len(template)
    min_match = min_match or _NOISE_PEAK / length
    samples = samples - samples.mean()
    if any_offset:
        scores = _match(_lag_products(samples), _lag_products(template))
        floor = _NOISE_PEAK / 2 / length
    else:
        scores, floor = _match(samples, template), min_match / 2
    found = []
    while scores[peak := int(scores.argmax())] > floor:
        scores[max(peak - length + 1, 0) : peak + length] = 0
        found.append(_refine(samples[peak : peak + length], template, peak))
    return sorted((one for one in found if one.match > min_match), key=lambda one: -one.match)


def noise_power(samples: Array, segment: int = 128) -> float:
    """The power per sample, without DC, of the segments that hold only noise: at least half."""
    segments = samples[: len(samples) // segment * segment].reshape(-1, segment)
    return float(np.median(segments.var(axis=1)))


def _lag_products(samples: Array) -> Array:
    products = samples[_LAG:] * samples[:-_LAG].conj()
    return products - products.mean()


def _match(samples: Array, template: Array) -> Array:
    """|correlation|^2 over the energies of window and template, at each start."""
    length = len(template)
    size = fast_length(len(samples), (3, 5))
    correlation = ifft(fft(samples, size) * fft(template, size).conj())
    running = np.concatenate([[0], np.cumsum(np.abs(samples) ** 2, dtype=np.float64)])
    windows = running[length:] - running[:-length]
    windows = np.maximum(windows, 1e-6 * windows.max() + 1e-300)
    powers = size * np.abs(correlation[: len(windows)]).astype(float) ** 2
    return powers / (windows * energy(template))


def _refine(window: Array, template: Array, start: int) -> Detection:
    """Estimate frequency and fractional delay in turn; each sharpens the other."""
    spectrum = fft(template)
    frequencies = np.fft.fftfreq(len(template))
    shifted = template
    for _ in range(2):
        offset = float(strongest_tone(window * shifted.conj()))
        steady = window * phasors(-2 * np.pi * (offset * np.arange(len(window)) % 1))
        cross = np.fft.fftshift(fft(steady) * spectrum.conj())
        delay = -float(strongest_tone(cross, _REFINE_SAMPLES / len(template))) * len(template)
        shifted = ifft(spectrum * phasors(-2 * np.pi * frequencies * delay))
    gain = float(abs(np.vdot(shifted, steady))) / energy(shifted)
    return Detection(start + delay, offset, gain, gain**2 * energy(shifted) / energy(window))
