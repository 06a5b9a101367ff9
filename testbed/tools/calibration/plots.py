"""A calibration report as one figure, with a panel for each thing that was measured; and the
Allan deviations on their own."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from testbed.records.figures import save_figure

Series = dict[str, list[dict[str, float]]]
Panel = Callable[[Axes], None]

_ACROSS = 4
_MAX_LEGEND = 10
_OF_RADIOS = {
    "oscillator error (ppm)": ("oscillator", "error_ppm"),
    "delay (samples)": ("link", "delay_samples"),
    "link gain (dB)": ("link", "gain_db"),
}


def plot_calibration(report: dict[str, Any], folder: Path) -> None:
    panels = list(_panels(report))
    across = min(len(panels), _ACROSS)
    down = math.ceil(len(panels) / across)
    figure = Figure(figsize=(0.6 + 3.2 * across, 0.4 + 2.6 * down), layout="constrained")
    figure.suptitle(f"Calibration of {report['bench']}", parse_math=False)
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(down, across, index + 1)
        panel(axes)
        axes.grid(alpha=0.3)
    save_figure(figure, folder, "calibration")
    if "allan" in report["server"]:
        figure = Figure(figsize=(6.4, 4.2), layout="constrained")
        figure.suptitle(f"Oscillators of {report['bench']}", parse_math=False)
        _allan(report, axes := figure.add_subplot())
        axes.grid(alpha=0.3, which="both")
        if len(report["radios"]) <= _MAX_LEGEND:
            figure.legend(loc="outside right center", fontsize="small")
        save_figure(figure, folder, "allan")


def _panels(report: dict[str, Any]) -> Iterator[Panel]:
    radios, server = report["radios"], report["server"]
    for label, (step, name) in _OF_RADIOS.items():
        if step in radios[0]:
            yield partial(_points, "radio", label, {"": [radio[step][name] for radio in radios]})
    if "linearity" in radios[0]:
        curves = [radio["linearity"]["curve"] for radio in radios]
        yield partial(_curves, "level sent (dBFS)", "gain error (dB)", curves)
    if "iq" in server:
        for name, label in (("dc_dbc", "DC (dBc)"), ("image_dbc", "image (dBc)")):
            series = {
                title: [*server["iq"][key][:1], *(radio["iq"][key] for radio in radios)]
                for title, key in (("as found", name), ("corrected", f"corrected_{name}"))
            }
            yield partial(_points, "radio (-1 is the server's)", label, series, first=-1)
    if "allan" in server:
        yield partial(_allan, report)
    if "drift" in radios[0]:
        curves = [radio["drift"]["curve"] for radio in radios]
        yield partial(_curves, "time (s)", "phase, less its mean slope (deg)", curves)
    if "path_gains_db" in report:
        pairs = zip(report["path_gains_db"], report["path_gains_uncertainty_db"], strict=True)
        gains = [{"value": value, "uncertainty": unsure} for value, unsure in pairs]
        yield partial(_points, "device", "path gain (dB)", {"": gains})
    if "noise" in server:
        yield partial(_points, "rx channel", "noise (dBFS)", {"": server["noise"]["power_dbfs"]})
    if len(server.get("channels", {}).get("phase_deg", ())) > 1:
        yield partial(_points, "rx channel", "phase (deg)", {"": server["channels"]["phase_deg"]})
    if "latency" in report:
        yield partial(_loops, report["latency"]["loops_s"])


def _points(x_label: str, y_label: str, series: Series, axes: Axes, first: int = 0) -> None:
    for title, figures in series.items():
        values, errors = ([one[key] for one in figures] for key in ("value", "uncertainty"))
        axes.errorbar(first + np.arange(len(values)), values, errors, fmt="o", ms=4, label=title)
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(first - 0.5, first + len(values) - 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.ticklabel_format(axis="y", useOffset=False)
    if len(series) > 1:
        axes.legend(fontsize="small")


def _curves(x_label: str, y_label: str, curves: list[dict[str, list[float]]], axes: Axes) -> None:
    for radio, curve in enumerate(curves):
        axes.plot(*curve.values(), lw=1, label=str(radio))
    axes.set(xlabel=x_label, ylabel=y_label)
    if len(curves) <= _MAX_LEGEND:
        axes.legend(title="radio", fontsize="x-small", title_fontsize="x-small", ncols=5,
                    handlelength=0.8, columnspacing=0.8)  # fmt: skip
        axes.margins(y=0.3)


def _allan(report: dict[str, Any], axes: Axes) -> None:
    """A deviation that is smaller than its standard error is left out."""
    ends = {f"radio {index}": radio for index, radio in enumerate(report["radios"])}
    for label, end in (ends | {"server": report["server"]}).items():
        if allan := end.get("allan"):
            pairs = [(one["value"], one["uncertainty"]) for one in allan["deviation_ppb"]]
            values, errors = 1e-9 * np.array(pairs).T
            look: dict[str, Any] = {"color": "black", "lw": 2} if label == "server" else {"lw": 1}
            shown = np.where(values > errors, values, np.nan)
            axes.errorbar(allan["tau_s"], shown, errors, marker=".", label=label, **look)
    axes.set(xlabel="averaging time (s)", ylabel="Allan deviation", xscale="log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    if np.isfinite(axes.dataLim.y1):
        axes.set_yscale("log")


def _loops(loops_s: list[float], axes: Axes) -> None:
    axes.plot(1e3 * np.array(loops_s), ".")
    axes.set(xlabel="shot", ylabel="loop latency (ms)", ylim=(0, 1.1e3 * max(loops_s)))
