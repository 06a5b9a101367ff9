"""A recording at a glance: spectrogram, spectrum, level, and the estimates of our own shots."""

import io
import warnings
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.net import messages as m
from testbed.records.run_folder import write_whole
from testbed.records.samples import Recording
from testbed.tools.inspection.findings import Findings
from testbed.tools.inspection.levels import Levels
from testbed.tools.inspection.text import printable

_SIGNATURE = "testbed inspect"
_RANGE_DB = 120
_MOST_BOXES = 500
_MOST_IN_LEGEND = 10


def check_plot_path(path: Path) -> None:
    """Only an earlier plot of ours may be replaced."""
    if path.suffix.lower() != ".png":
        raise InputError(f"--plot {path}: the plot is a PNG; give a name that ends in .png")
    if not path.parent.is_dir():
        raise InputError(f"--plot {path}: there is no folder {path.parent}; make it first")
    if path.is_file():
        with path.open("rb") as file:
            if f"Software\0{_SIGNATURE}".encode() in file.read(200):
                return
    if path.exists():
        raise InputError(f"{path} exists and is not an earlier plot; give --plot another name")


def plot_findings(found: Findings, path: Path) -> None:
    recording, levels = found.recording, found.levels
    assert levels
    heard = found.replay.heard if found.replay else None
    drawn = isinstance(heard, m.Sounded | m.Summed)
    figure = Figure(figsize=(10, 6.4), layout="constrained")
    figure.suptitle(printable(recording.name, most=100), parse_math=False)
    panels = figure.subplot_mosaic("GS;LE" if drawn else "GS;LS", width_ratios=(3, 2))
    rate = recording.sample_rate_hz
    frequency = f"frequency from the centre ({'Hz' if rate else 'cycles a sample'})"
    density = f"dBFS/{'Hz' if rate else '(cycle a sample)'}"

    _spectrogram(panels["G"], recording, levels, density)
    panels["G"].set(ylabel=frequency)
    powers = levels.spectrogram.sum(axis=1) * (rate or 1) / levels.bins
    times = np.linspace(0, recording.count / (rate or 1), len(powers) + 1)
    panels["L"].sharex(panels["G"])
    panels["L"].stairs(_decibels(powers), times, baseline=None)
    panels["L"].set(xlabel="time (s)" if rate else "sample", ylabel="level (dBFS)")
    panels["S"].plot(levels.frequencies, _decibels(levels.spectra).T, lw=0.8)
    panels["S"].set(xlabel=frequency, ylabel=density)
    _legend(panels["S"], "channel")
    if rate:
        for axis in (panels["G"].yaxis, panels["S"].xaxis, panels["L"].xaxis):
            axis.set_major_formatter(EngFormatter(sep=""))
    if found.replay and isinstance(heard, m.Sounded):
        responses = _decibels(np.abs(heard.estimates.responses) ** 2)
        panels["E"].plot(found.replay.ofdm.subcarriers, responses.T, lw=1)
        panels["E"].set(xlabel="subcarrier", ylabel="response at full power (dBFS)")
        _legend(panels["E"], "slot")
    elif isinstance(heard, m.Summed):
        _checks(panels["E"], heard.checks)
    for name in panels.keys() - {"G"}:
        panels[name].grid(alpha=0.3)

    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(content, format="png", dpi=100, metadata={"Software": _SIGNATURE})
    write_whole(path, content.getvalue())


def _spectrogram(axes: Axes, recording: Recording, levels: Levels, unit: str) -> None:
    rate = recording.sample_rate_hz or 1.0
    densities = _decibels(levels.spectrogram).T
    half_bin = rate / levels.bins / 2
    band = levels.frequencies[0] - half_bin, levels.frequencies[-1] + half_bin
    image = axes.imshow(
        densities,
        origin="lower",
        aspect="auto",
        extent=(0, recording.count / rate, *band),
        vmin=float(np.nanpercentile(densities, 5)),
    )
    axes.figure.colorbar(image, ax=axes, label=unit)
    boxes = []
    for note in recording.metadata.annotations[:_MOST_BOXES]:
        if note.freq_lower_edge is None or note.freq_upper_edge is None:
            low, high = band
        else:
            before = [s for s in recording.metadata.captures if s.sample_start <= note.sample_start]
            centre = (before[-1].frequency if before else None) or 0
            low, high = note.freq_lower_edge - centre, note.freq_upper_edge - centre
        start = note.sample_start / rate
        stop = start + (note.sample_count or 0) / rate
        boxes.append([(start, low), (stop, low), (stop, high), (start, high)])
    outlines = PolyCollection(boxes, facecolors="none", edgecolors="white", linewidths=0.5)
    axes.add_collection(outlines, autolim=False)


def _checks(axes: Axes, checks: Array) -> None:
    """In a good shot they all lie on one point."""
    scaled = checks / (np.abs(checks).max() or 1)
    for end, marker, label in zip(scaled, "ox", ("head", "tail"), strict=True):
        axes.plot(end.real, end.imag, marker, fillstyle="none", label=label)
    limits = (-1.2, 1.2)
    axes.set(xlabel="check pilots, I", ylabel="Q", xlim=limits, ylim=limits, aspect="equal")
    axes.legend(loc="lower left")


def _legend(axes: Axes, title: str) -> None:
    if 1 < len(axes.lines) <= _MOST_IN_LEGEND:
        labels = list(map(str, range(len(axes.lines))))
        axes.legend(labels, title=title, ncols=5, fontsize="x-small", columnspacing=1)


def _decibels(powers: Array) -> Array:
    floor = max(float(np.nanmax(powers, initial=0)) * 10 ** (-_RANGE_DB / 10), 1e-30)
    return 10 * np.log10(np.maximum(powers, floor))
