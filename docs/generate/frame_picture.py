"""A picture of the three kinds of frame, laid out by the modem itself."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch, Rectangle

from docs.generate.drawing import BLUE, GREEN, INK, MUTED, ORANGE, RED, VIOLET, label
from testbed.core.config.bench import Modem
from testbed.core.config.experiment import Link
from testbed.core.units import Array, from_db
from testbed.modem.checks import CheckPilots, symbols_needed
from testbed.modem.combs import Combs
from testbed.modem.ofdm import Ofdm
from testbed.modem.payload import Scrambler
from testbed.modem.preamble import PREAMBLE_SAMPLES

DEVICES = 3
_MNIST_SOFTMAX = 7850
_SNR_DB = 20.0
_SHOT = 1
_EMPTY, _EVERYONE = 0, DEVICES + 1
_COLOURS = "white", BLUE, ORANGE, GREEN, VIOLET
_CLOSE_SUBCARRIERS, _CLOSE_SYMBOLS = 6, 5


@dataclass(frozen=True)
class Frames:
    """Who sends in each place, ``[symbols, subcarriers]``: nobody, a device from 1, or everyone."""

    ofdm: Ofdm
    sounding: Array
    data: Array

    @classmethod
    def of(cls, dimension: int) -> "Frames":
        modem = Modem()
        ofdm = Ofdm(modem)
        combs = Combs(DEVICES, modem.sounding_symbols, DEVICES, silent=1)
        checks = CheckPilots(ofdm, _SHOT, DEVICES, symbols_needed(ofdm, DEVICES, from_db(_SNR_DB)))
        head, tail = _senders([checks.grids(slot) for slot in range(DEVICES)])
        pilots = _senders([combs.grid(ofdm, _SHOT, slot) for slot in range(DEVICES)])
        payload = np.full(Scrambler(ofdm.width, dimension, 1, 1, spare=True).shape, _EVERYONE)
        sounding = np.pad(pilots, [(combs.silent, 0), (0, 0)], constant_values=_EMPTY)
        return cls(ofdm, sounding, np.concatenate([head, payload, tail]))

    @property
    def symbol_ms(self) -> float:
        return _ms(self.ofdm.symbol_samples)


def _senders(grids: list[Array]) -> Array:
    return np.sum([(grid != 0) * device for device, grid in enumerate(grids, 1)], axis=0)


def _ms(samples: int) -> float:
    return 1e3 * samples / Link().bandwidth_hz


def draw() -> Figure:
    frames = Frames.of(_MNIST_SOFTMAX)
    figure = Figure(figsize=(8.6, 7.2), layout=ConstrainedLayoutEngine(h_pad=0.09, w_pad=0.09))
    above, below = figure.subfigures(2, height_ratios=(1.15, 1), squeeze=False).flat
    _whole_frames(frames, above.subplots(1, 3, width_ratios=_lengths_ms(frames)))
    _close_up(frames, below.subplots(1, 2))
    keys = [Patch(fc=_COLOURS[k + 1], label=f"Device {k}") for k in range(DEVICES)]
    keys += [
        Patch(fc=VIOLET, label="All devices at once"),
        Patch(fc="white", ec=MUTED, label="Empty"),
        Patch(fc="white", ec=MUTED, hatch="/////", label="Cyclic prefix"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    return figure


def _lengths_ms(frames: Frames) -> list[float]:
    grids = frames.sounding, frames.data
    return [_ms(PREAMBLE_SAMPLES), *(len(grid) * frames.symbol_ms for grid in grids)]


def _whole_frames(frames: Frames, panels: Array) -> None:
    ranging, sounding, data = panels
    ofdm, lengths_ms = frames.ofdm, _lengths_ms(frames)
    _paint(ranging, ofdm, np.ones((1, ofdm.width)), lengths_ms[0])
    _paint(sounding, ofdm, frames.sounding, frames.symbol_ms)
    _paint(data, ofdm, frames.data, frames.symbol_ms)
    titles = "Ranging", "Sounding", "Data"
    for axes, title, length_ms in zip(panels, titles, lengths_ms, strict=True):
        axes.set_title(f"{title}\n{length_ms:.1f} ms", fontsize=10.5, color=INK)
        axes.set(ylim=(-ofdm.fft_size / 2, ofdm.fft_size / 2), yticks=[], xlabel="ms")
    ranging.set_yticks([-ofdm.fft_size / 2, -ofdm.width / 2, 0, ofdm.width / 2, ofdm.fft_size / 2])
    ranging.set_ylabel("Subcarrier")
    label(ranging, lengths_ms[0] / 2, 48, f"A preamble of\n{PREAMBLE_SAMPLES:,} samples", "white")
    label(ranging, lengths_ms[0] / 2, -48, "from one radio\nat a time", "white")

    middle, places = lengths_ms[2] / 2, int(np.sum(frames.data == _EVERYONE))
    label(data, middle, 48, f"The payload: {places // ofdm.width} OFDM symbols")
    label(
        data,
        middle,
        -48,
        f"{_MNIST_SOFTMAX:,} values and {places - _MNIST_SOFTMAX} spare symbols, which are zero,\n"
        "are scrambled together over all of it",
    )
    guard = (ofdm.fft_size + ofdm.width) / 4
    label(data, middle, -guard, "Guard subcarriers", MUTED)
    for edge, side in ((0.0, 1), (lengths_ms[2], -1)):
        tip, text = edge + side * frames.symbol_ms / 2, edge + side * lengths_ms[2] / 6
        data.annotate(
            "Check pilots",
            (tip, ofdm.width / 2),
            (text, guard),
            arrowprops={"arrowstyle": "-", "color": INK, "relpos": ((1 - side) / 2, 0.5)},
            ha="center",
            va="center",
            fontsize=9.5,
            color=INK,
        )
    for axes in (sounding, data):
        size = _CLOSE_SYMBOLS * frames.symbol_ms, 2 * _CLOSE_SUBCARRIERS + 1
        axes.add_patch(Rectangle((0, -size[1] / 2), *size, fill=False, ec=RED, lw=1.6, zorder=5))


def _close_up(frames: Frames, panels: Array) -> None:
    ofdm, edge = frames.ofdm, _CLOSE_SUBCARRIERS + 0.5
    titles = (
        "The sounding, close up:\nsilence, then a comb for each device",
        "The data, close up:\ncheck pilots, then the payload",
    )
    for axes, grid, title in zip(panels, (frames.sounding, frames.data), titles, strict=True):
        _paint(axes, ofdm, grid, ofdm.symbol_samples)
        starts = ofdm.symbol_samples * np.arange(_CLOSE_SYMBOLS + 1)
        axes.hlines(np.arange(-edge, edge), 0, starts[-1], color="white", lw=1)
        for start, row in zip(starts[:-1], grid, strict=False):
            if row.any():
                for low in (-edge, 0.5):
                    prefix = Rectangle((start, low), ofdm.prefix, _CLOSE_SUBCARRIERS, lw=0)
                    prefix.set(fc=(1, 1, 1, 0.55), ec=MUTED, hatch="/////")
                    axes.add_patch(prefix)
        label(axes, starts[-1] / 2, 0, "DC stays empty", MUTED)
        axes.set(xlim=(0, starts[-1]), ylim=(-edge, edge), xticks=starts, xlabel="Samples")
        axes.set_title(title, fontsize=10.5, color=INK)
        axes.spines[:].set(color=RED, linewidth=1.4)
    panels[0].set_ylabel("Subcarrier")


def _paint(axes: Axes, ofdm: Ofdm, grid: Array, symbol_length: float) -> None:
    half = ofdm.width // 2
    band = np.full((2 * half + 1, len(grid)), _EMPTY)
    band[ofdm.subcarriers + half] = grid.T
    times, edges = symbol_length * np.arange(len(grid) + 1), np.arange(-half - 0.5, half + 1)
    axes.pcolormesh(times, edges, band, cmap=ListedColormap(_COLOURS), vmin=0, vmax=_EVERYONE)
