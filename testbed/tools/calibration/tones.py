"""Every radio's phase without a gap: all send at once, each a tone of its own."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import fft

from testbed.core.units import Array
from testbed.link.shots import LATE_REMEDY, Attempts
from testbed.modem.ofdm import Placement
from testbed.modem.tone import tone
from testbed.net import messages as m
from testbed.tools.calibration.raw_sounder import CLIPPED_REMEDY, RawSounder

_BLOCK_S = 1e-3
_BLOCK_SAMPLES = (256, 2048)
_BLOCKS = 512
_MOST_SAMPLES = 2**19
_CAPTURES = 6
_STREAMED_PIECES = 2
"""Radios that stream by the clock get so many times more and shorter captures, since one stall of
the computer spoils a whole one."""
_EDGE_BLOCKS = 2
_BAND_TURNS = (0.02, 0.25)
"""On one side of the carrier, so that the server's images fall on the other."""
_LOUDEST = 0.45
"""Of the server's full scale, when all tones are in phase."""
_MOST_RIPPLE = 0.3
"""Of a tone's amplitude, from block to block. With more, its phase would slip by whole turns."""


@dataclass(frozen=True)
class Phases:
    radios: list[int]
    """Those whose tones were clear."""
    radians: Array
    """``[captures, radios, blocks]``, against the server and less a steady frequency. Each is a
    mean over two blocks, under a Hann window."""
    block_s: float


def record_phases(sounder: RawSounder, radios: list[int]) -> Phases:
    rate_hz = sounder.link.sample_rate_hz
    block = int(np.clip(2 ** round(math.log2(_BLOCK_S * rate_hz)), *_BLOCK_SAMPLES))
    pieces = 1 if sounder.link.wiring.channel == "simulated" else _STREAMED_PIECES
    choir = _Choir(sounder, radios, block, min(_BLOCKS * block, _MOST_SAMPLES) // pieces)
    heard = np.array([choir.hear() for _ in range(_CAPTURES * pieces)])
    sizes = np.abs(heard)
    ripples = np.diff(sizes).std(axis=-1)
    clear = np.all(ripples < _MOST_RIPPLE * sizes.mean(axis=-1), axis=0)
    radians = np.cumsum(_steps_rad(heard[:, clear]), axis=-1)
    return Phases(np.array(radios)[clear].tolist(), radians, block / rate_hz)


def _steps_rad(heard: Array) -> Array:
    """From each block to the next. A tone may drift beyond half a turn a block."""
    return np.unwrap(np.angle(heard[..., 1:] * heard[..., :-1].conj()))


class _Choir:
    def __init__(self, sounder: RawSounder, radios: list[int], block: int, samples: int) -> None:
        self._sounder, self._radios, self._block = sounder, radios, block
        self._samples = samples
        self._find()
        gains = [sounder.found[radio].gain / sounder.amplitudes[radio] for radio in radios]
        self._levels = np.minimum(
            sounder.link.ofdm.full_power, _LOUDEST / len(gains) / np.array(gains)
        )
        self._bins = _clear_bins(self._offsets * 2 * block, 2 * block)

    def hear(self) -> Array:
        """complex ``[radios, blocks]``."""
        sounder, attempts = self._sounder, Attempts(self._sounder.shots, "the Allan deviation")
        while True:
            turns = self._bins / (2 * self._block) - self._offsets
            tones = [
                tone(own, self._samples) * np.float32(level)
                for own, level in zip(turns, self._levels, strict=True)
            ]
            fired = sounder.fire(self._samples, partial(self._bursts, tones))
            if fired.trouble:
                attempts.failed(fired.trouble, LATE_REMEDY)
                self._find()
            elif fired.clipped:
                attempts.failed([f"{fired.clipped[0]} clipped"], CLIPPED_REMEDY)
                self._levels /= 2
            else:
                break
        channels = fired.heard.samples
        heard = self._lines(channels[channels.var(axis=1).argmax()])
        # An oscillator that warms up goes on, at least to the middle of the next capture.
        halves = np.array_split(_steps_rad(heard), 2, axis=1)
        early, late = (half.mean(axis=1) / math.tau / self._block for half in halves)
        self._offsets += late + 1.5 * (late - early)
        return heard

    def _find(self) -> None:
        sounder = self._sounder
        for radio in self._radios:
            sounder.find(radio)
        self._offsets: Array = np.array([sounder.found[k].turns_per_sample for k in self._radios])

    def _bursts(self, tones: list[Array], tick: int) -> list[m.Burst]:
        offsets = [round(self._sounder.alignments[k].offset_at(tick)) for k in self._radios]
        return [
            m.Burst(radio, Placement(tick + offset), [], samples)
            for radio, offset, samples in zip(self._radios, offsets, tones, strict=True)
        ]

    def _lines(self, samples: Array) -> Array:
        size = 2 * self._block
        windows = np.lib.stride_tricks.sliding_window_view(samples, size)[:: self._block]
        hann = np.sin(np.pi * np.arange(size) / size).astype(np.float32) ** 2
        return fft.fft(windows[_EDGE_BLOCKS:-_EDGE_BLOCKS] * hann)[:, self._bins].T.astype(complex)


def _clear_bins(offsets: Array, size: int) -> Array:
    """For each radio, the bin that is furthest from all tones, DCs and images so far.

    A radio's DC arrives at its carrier's offset, and its image mirrored about that. The bins are
    even, so that a tone on one has the same phase in every block.
    """
    choices = 2 * np.arange(*(round(turns * size / 2) for turns in _BAND_TURNS))
    tones: list[int] = []
    lines = [0.0, *offsets]
    for offset in offsets:
        images = 2 * offset - choices
        room = np.abs(choices[:, None] - np.array([*lines, *tones])).min(axis=1)
        if tones:
            room = np.minimum(room, np.abs(images[:, None] - np.array(tones)).min(axis=1))
        tones.append(int(choices[room.argmax()]))
        lines.append(float(images[room.argmax()]))
    return np.array(tones)
