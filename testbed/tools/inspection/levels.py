"""Level, clipping, DC, spectrum and spectrogram, in one pass and in bounded memory."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from testbed.core.units import Array, db
from testbed.records.samples import Recording

MAX_SAMPLES = 2**26
"""Of all channels together: the most that a skim reads, in evenly spaced blocks."""
_BLOCK_SAMPLES = 2**17
_MAX_BINS = 1024
_MAX_ROWS = 400
_ABSURD = 1e100
COARSEST_STEP = 2.0**-11
"""A 12-bit converter's highest value lies this far below full scale, in a file of any width."""
_OCCUPIED = 0.99
_BURST = 4
"""A steady signal leaves at most 1.5 windows' energy beyond the outermost whole window."""


class Levels:
    """Full scale is 1 on each of I and Q, and a complex tone of that amplitude is 0 dBFS.

    The spectrum is Welch's, with Hann windows w that overlap by half: the mean over windows of
    |FFT(w x)|^2 / (rate sum w^2), whose integral is the mean power. Real samples have one side.
    Whole windows hardly see the two ends, so an end that holds a burst adds windows that overhang.
    """

    def __init__(self, recording: Recording, full_scale: float | None, whole: bool) -> None:
        self._recording = recording
        datatype, count, channels = recording.datatype, recording.count, recording.channels
        self.full_scale = full_scale or datatype.full_scale
        self.step = 0.0 if datatype.component.kind == "f" else 1 / self.full_scale
        self._rate = recording.sample_rate_hz or 1.0
        self.bins = min(2 ** round(math.log2(count) / 2 + 1), _MAX_BINS, count)
        self._hop = max(self.bins // 2, 1)
        self._window = np.sin(np.pi * (np.arange(self.bins) + 0.5) / self.bins) ** 2
        self.frequencies = self._rate * (
            fft.fftshift(fft.fftfreq(self.bins)) if datatype.is_complex else fft.rfftfreq(self.bins)
        )

        size = max(_BLOCK_SAMPLES // channels // self._hop, 8) * self._hop
        blocks = -(-count // size)
        stride = 1 if whole else -(-count * channels // MAX_SAMPLES)
        rows = min(_MAX_ROWS, (count - self.bins) // self._hop + 1)
        rows = rows if stride == 1 else min(rows, -(-blocks // stride))
        self._rows = np.zeros((rows, len(self.frequencies)))
        self._row_windows = np.zeros(rows)
        self._spectra = np.zeros((channels, len(self.frequencies)))
        self._sums = np.zeros((channels, 1 + datatype.is_complex))
        self._energies, self._peaks, self._clipped = np.zeros((3, channels))
        self._extremes = np.full((2, channels), -np.inf)
        """The highest of I and Q, and of their negatives."""
        self._at_extremes = np.zeros((2, channels))
        self.examined = self.not_finite = 0
        self.first_sound: int | None = None
        """The first sample that is not 0."""

        starts = range(0, count, size * stride)
        spans = (range(start, min(start + size, count)) for start in starts)
        overlap = last = np.zeros((channels, 0))
        for start, values in zip(starts, recording.blocks(spans), strict=True):
            if self.first_sound is None and (sounding := values != 0).any():
                self.first_sound = start + int(sounding.any(axis=(0, 2)).argmax())
            if not self.step:
                absurd = ~(np.abs(values) < _ABSURD)
                self.not_finite += int(np.count_nonzero(absurd))
                values[absurd] = 0
            values /= self.full_scale
            self._add_levels(values)
            samples = np.concatenate([overlap, as_samples(values)], axis=1)
            self._add_spectra(start - overlap.shape[1], samples)
            if not start:
                self._add_end(0, samples[:, : self.bins])
            if stride == 1:
                last = np.concatenate([last, as_samples(values)[:, -2 * self.bins :]], axis=1)
                overlap, last = samples[:, -self._hop :], last[:, -2 * self.bins :]
        if stride == 1:
            self._add_end(-1, last[:, -(self.bins + (count - self.bins) % self._hop) :])

    @property
    def spectra(self) -> Array:
        """Power for each hertz, or for each cycle a sample; ``[channels, frequencies]``."""
        return self._spectra / self._row_windows.sum()

    @property
    def spectrogram(self) -> Array:
        """``[times, frequencies]``, the channels' mean; NaN where no window fell."""
        with np.errstate(invalid="ignore"):
            return self._rows / self._row_windows[:, None]

    def channel(self, index: int) -> dict[str, Any]:
        power = self._energies[index] / self.examined
        dc = complex(*self._sums[index]) / self.examined
        spectrum = self.spectra[index]
        below = np.cumsum(spectrum)
        edges = np.searchsorted(below, np.array([1 - _OCCUPIED, 1 + _OCCUPIED]) / 2 * below[-1])
        return {
            "level_dbfs": db(power),
            "peak_dbfs": db(self._peaks[index]),
            "clipped_share": self._clipped[index] / self.examined,
            "range": [-self._extremes[1, index], self._extremes[0, index]],
            "values_at_range_ends": int(self._at_extremes[:, index].sum()),
            "dc": [dc.real, dc.imag],
            "dc_dbfs": db(abs(dc) ** 2),
            "strongest_hz": self.frequencies[spectrum.argmax()] if power else None,
            "occupied_hz": self.frequencies[edges].tolist() if power else None,
            "median_density_db": db(np.median(spectrum)),
            "density_db": [round(db(density), 2) for density in spectrum],
        }

    def _add_levels(self, values: Array) -> None:
        self.examined += values.shape[1]
        parts = [values[..., k] for k in range(values.shape[-1])]
        powers = np.einsum("csk,csk->cs", values, values)
        self._sums += np.transpose([part.sum(axis=1) for part in parts])
        self._energies += powers.sum(axis=1)
        self._peaks = np.maximum(self._peaks, powers.max(axis=1))
        largest = np.maximum(np.abs(parts[0]), np.abs(parts[-1]))
        self._clipped += np.count_nonzero(largest >= 1 - max(self.step, COARSEST_STEP), axis=1)
        flat = values.reshape(len(values), -1)
        for signed, extremes, counts in zip(
            (flat, -flat), self._extremes, self._at_extremes, strict=True
        ):
            highest = np.maximum(signed.max(axis=1), extremes)
            counts *= highest == extremes
            counts += np.count_nonzero(signed == highest[:, None], axis=1)
            extremes[:] = highest

    def _add_spectra(self, start: int, samples: Array) -> None:
        if samples.shape[1] < self.bins:
            return
        powers = self._densities(samples)
        self._spectra += powers.sum(axis=1)
        in_all = (self._recording.count - self.bins) // self._hop + 1
        rows = (start // self._hop + np.arange(powers.shape[1])) * len(self._rows) // in_all
        touched, firsts, counts = np.unique(rows, return_index=True, return_counts=True)
        self._rows[touched] += np.add.reduceat(powers.mean(axis=0), firsts)
        self._row_windows[touched] += counts

    def _add_end(self, row: int, samples: Array) -> None:
        """``samples`` are the outermost whole window and all beyond it. Row 0 is the start."""
        if row:
            outwards = self._densities(np.pad(samples, ((0, 0), (0, self.bins - 1))))
        else:
            outwards = self._densities(np.pad(samples, ((0, 0), (self._hop, 0))))[:, ::-1]
        whole, overhanging = outwards[:, 0], outwards[:, 1:].sum(axis=1)
        overhanging[overhanging.sum(axis=1) <= _BURST * whole.sum(axis=1)] = 0
        self._spectra += overhanging
        self._rows[row] += overhanging.mean(axis=0)

    def _densities(self, samples: Array) -> Array:
        """``[channels, windows, frequencies]``."""
        windows = sliding_window_view(samples, self.bins, axis=1)[:, :: self._hop] * self._window
        if np.iscomplexobj(samples):
            powers = fft.fftshift(np.abs(fft.fft(windows, overwrite_x=True)) ** 2, axes=-1)
        else:
            powers = np.abs(fft.rfft(windows)) ** 2
            powers[..., 1 : (self.bins + 1) // 2] *= 2
        powers /= self._rate * np.sum(self._window**2)
        return powers


def as_samples(values: Array) -> Array:
    """``[channels, samples, 1 or 2]`` as real or complex ``[channels, samples]``."""
    return (values.view(complex) if values.shape[-1] == 2 else values)[..., 0]
