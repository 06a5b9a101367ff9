"""The figure itself, at the size at which an IEEE paper prints it."""

import io
import math
import textwrap
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser
from matplotlib.transforms import ScaledTranslation

from testbed.core.errors import InputError, printable
from testbed.records.figure import scales
from testbed.records.figure.lines import Cell, Chart, Line
from testbed.records.figure.wording import Wording

MAKER = "ota-testbed figure"
WIDTHS_IN = {1: 3.5, 2: 7.16}
_PLOT_HEIGHT_IN = 2.3
_PNG_DPI = 300
_APART_PT = 2.5
_MOST_APART = 7
_LETTERS_PER_IN = 16
_STYLE: dict[str, Any] = {
    # Both come with matplotlib, so the figure is the same everywhere. STIX matches Times.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "mathtext.fontset": "stix",
    "font.size": 8,
    "pdf.fonttype": 42,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": True,
    "grid.color": "0.88",
    "grid.linewidth": 0.4,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.7,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "legend.frameon": False,
    "legend.handlelength": 3,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.25,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0.3,
}
# From Okabe and Ito's colours for the colour-blind, without those that vanish in grey.
_COLOURS = ("#0072b2", "#d55e00", "#000000", "#009e73", "#cc79a7", "#e69f00", "#666666")
_MARKERS = "os^Dv<>pPh"
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (2, 2.5), (4, 1, 1, 1, 1, 1))


@dataclass(frozen=True)
class Look:
    columns: int = 1
    height_in: float | None = None
    x_label: str | None = None
    y_label: str | None = None
    x_scale: scales.Scale = "auto"
    y_scale: scales.Scale = "auto"
    math: bool = False
    """Whether ``$...$`` in a label is a formula."""


def rendered(chart: Chart, wording: Wording, look: Look, kind: str) -> tuple[bytes, list[str]]:
    """A PDF's or a PNG's content, and what could not be drawn. No ``matplotlibrc`` changes it."""
    content = io.BytesIO()
    metadata = {"Creator": MAKER, "CreationDate": None} if kind == "pdf" else {"Software": MAKER}
    with style.context(["default", _STYLE]), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        draw(chart, wording, look).savefig(content, format=kind, dpi=_PNG_DPI, metadata=metadata)
    said = " ".join(str(warning.message) for warning in caught)
    remedies = {
        "missing from font": "the font lacks some letters of a label; give another with --label",
        "collapsed to zero": "the labels leave the plot no room; shorten them, or raise --height",
    }
    return content.getvalue(), [remedy for sign, remedy in remedies.items() if sign in said]


def draw(chart: Chart, wording: Wording, look: Look) -> Figure:
    figure = Figure(figsize=(WIDTHS_IN[look.columns], _PLOT_HEIGHT_IN))
    figure.set_layout_engine("constrained", w_pad=0.02, h_pad=0.02)
    axes = figure.subplots()
    places = _set_x_axis(axes, chart, wording, look)
    if chart.against:
        axes.axhline(0, color="0.35", lw=0.6, zorder=1)
    entries, lacking, dodged = [], [], chart.is_numeric and len(chart.lines) <= _MOST_APART
    for number, line in enumerate(chart.lines):
        own = _line_style(line.number, joined=chart.is_numeric)
        aside = 0 if chart.is_numeric else 0.6 * ((number + 0.5) / len(chart.lines) - 0.5)
        x = np.array([places[cell.x] + aside if places else cell.x for cell in line.cells], float)
        label = wording.line(line)
        if any(cell.estimate.samples for cell in line.cells):
            apart_pt = _APART_PT * (number - (len(chart.lines) - 1) / 2) * dodged
            _draw_line(axes, x, line, own, apart_pt)
            lacking += [
                (place, cell, own)
                for place, cell in zip(x, line.cells, strict=True)
                if not cell.estimate.samples
            ]
        else:
            label += f" ({', '.join(dict.fromkeys(cell.status for cell in line.cells))})"
        if line.settings:
            entries.append((Line2D([], [], **own), label))
    _set_y_axis(axes, chart, wording, look)
    entries += _mark_lacking(axes, lacking)
    if any(cell.status == "partial" for line in chart.lines for cell in line.cells):
        hollow = Line2D([], [], color="black", ls="none", marker="o", mfc="white")
        entries.append((hollow, "fewer seeds"))
    legend_in = _add_legend(figure, entries, look) if entries else 0.0
    figure.set_figheight(look.height_in or round(figure.get_figheight() + legend_in, 2))
    return figure


def _line_style(number: int, joined: bool) -> dict[str, Any]:
    """No two lines share both marker and dashes."""
    return {
        "color": _COLOURS[number % len(_COLOURS)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": (0, _DASHES[number % len(_DASHES)]) if joined else "none",
    }


def _draw_line(axes: Axes, x: np.ndarray, line: Line, own: dict[str, Any], apart_pt: float) -> None:
    """A cell without a result breaks the line, and one that lacks some seeds is hollow.

    The lines stand a little apart, or their intervals would hide each other.
    """
    earlier = {*axes.lines, *axes.collections}
    mean, half, _ = np.array([cell.estimate for cell in line.cells]).T
    partial = np.array([cell.status == "partial" for cell in line.cells])
    axes.errorbar(x, mean, half, fmt="none", ecolor=own["color"], elinewidth=0.6, capsize=1.8)
    axes.plot(x, mean, zorder=3, **own)
    if partial.any():
        [hollow] = axes.plot(x[partial], mean[partial], zorder=4, **own)
        hollow.set(linestyle="none", markerfacecolor="white")
    aside = ScaledTranslation(apart_pt / 72, 0, axes.figure.dpi_scale_trans)
    for artist in {*axes.lines, *axes.collections} - earlier:
        artist.set_transform(axes.transData + aside)


def _mark_lacking(
    axes: Axes, lacking: list[tuple[float, Cell, dict[str, Any]]]
) -> list[tuple[Line2D, str]]:
    """Crosses along the foot, each beside its line's marker. Returns their legend."""
    placed = [one for one in lacking if math.isfinite(one[0])]
    if not placed:
        return []
    rows: dict[float, int] = {}
    for x, _, own in placed:
        rows[x] = rows.get(x, 0) + 1
        cross = Line2D([x], [0], color=own["color"], marker="x", mew=1, ls="none")
        whose = Line2D([x], [0], color=own["color"], marker=own["marker"], ms=2.5, ls="none")
        for mark, right_pt in ((cross, 0), (whose, 5)):
            offset_in = right_pt / 72, (6 * rows[x] + 1) / 72
            raised = ScaledTranslation(*offset_in, axes.figure.dpi_scale_trans)
            mark.set_transform(axes.get_xaxis_transform() + raised)
            axes.add_artist(mark)
    strip = 0.055 * max(rows.values()) + 0.03
    foot, ticks = axes.get_ylim()[0], axes.get_yticks()
    axes.set_yticks(ticks[(foot <= ticks) & (ticks <= axes.get_ylim()[1])])
    axes.set_ylim(bottom=(axes.transScale + axes.transLimits).inverted().transform((0, -strip))[1])
    axes.axhspan(axes.get_ylim()[0], foot, color="0.93", lw=0, zorder=1.9)
    reasons = " or ".join(dict.fromkeys(cell.status for _, cell, _ in placed))
    return [(Line2D([], [], color="black", marker="x", mew=1, ls="none"), reasons)]


def _set_x_axis(axes: Axes, chart: Chart, wording: Wording, look: Look) -> dict[Any, int]:
    """Returns the places of the values, if they are names."""
    label = wording.x_label if look.x_label is None else printable(look.x_label)
    axes.set_xlabel(label, **_as_text(label, look))
    values = [cell.x for line in chart.lines for cell in line.cells]
    if chart.is_numeric:
        values = [value for value in values if math.isfinite(value)]
        logarithmic = scales.x_is_logarithmic(look.x_scale, chart.x, values)
        axes.set_xscale("log" if logarithmic else "linear")
        axes.update_datalim([(value, 1) for value in values], updatey=False)
        scales.tick_swept(axes.xaxis, values, logarithmic, at_values=chart.x == chart.along)
        return {}
    if look.x_scale == "log":
        raise InputError(f"--x-scale log: the values of {chart.x} are not numbers; leave it out")
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    names = [wording.value(chart.x, value) for value in places]
    axes.set_xticks(range(len(names)), names)
    crowded = max(map(len, names)) * len(names) > _LETTERS_PER_IN * (WIDTHS_IN[look.columns] - 0.5)
    for tick, name in zip(axes.get_xticklabels(), names, strict=True):
        tick.set(**_as_text(name, look))
        if crowded:
            tick.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.grid(False, axis="x")
    return places


def _set_y_axis(axes: Axes, chart: Chart, wording: Wording, look: Look) -> None:
    label = wording.y_label if look.y_label is None else printable(look.y_label)
    axes.set_ylabel(label, **_as_text(label, look))
    means = [c.estimate.mean for line in chart.lines for c in line.cells if c.estimate.samples]
    is_share = chart.y == "final_accuracy" and not chart.against and max(means) <= 1
    if scales.y_is_logarithmic(look.y_scale, chart.y, means, signed=bool(chart.against)):
        axes.set_yscale("log")
        scales.tick_logarithmic(axes.yaxis, means)
    axes.autoscale_view()
    if is_share:  # A few seeds' interval may reach beyond what an accuracy can be.
        axes.set_ylim(*np.clip(axes.get_ylim(), -0.02, 1.02))


def _add_legend(figure: Figure, entries: list[tuple[Line2D, str]], look: Look) -> float:
    """Above the plot, where it hides nothing, in as few rows as fit. Returns its height."""
    handles = [handle for handle, _ in entries]
    width = int(_LETTERS_PER_IN * (figure.get_figwidth() - 0.5))
    labels = [text if look.math else textwrap.fill(text, width) for _, text in entries]
    for rows in range(1, len(entries) + 1):
        legend = figure.legend(
            handles, labels, loc="outside upper center", ncols=math.ceil(len(entries) / rows)
        )
        for text in legend.get_texts():
            text.set(**_as_text(text.get_text(), look))
        box = legend.get_window_extent()
        if box.width / figure.dpi <= figure.get_figwidth() - 0.05 or rows == len(entries):
            break
        legend.remove()
    return box.height / figure.dpi + 0.04


def _as_text(label: str, look: Look) -> dict[str, Any]:
    if look.math:
        try:
            for row in filter(None, label.split("\n")):
                MathTextParser("path").parse(row)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"--math: {label!r:.80} is not a formula that matplotlib can set; mend it, "
                "or leave --math out"
            ) from error
    return {"parse_math": look.math}
