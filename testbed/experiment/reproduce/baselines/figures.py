"""Accuracy against rounds, airtime and SNR, with a column for each bench."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from testbed.baselines import BASELINES
from testbed.core.units import Array
from testbed.experiment.confidence import mean_and_interval
from testbed.experiment.reproduce.baselines.study import (
    BENCHES,
    OF_THE_PAPERS,
    REFERENCE,
    Case,
    Results,
)
from testbed.records.figures import save_figure

_MARKERS = "osD^vPX*"
_LOWEST_SHOWN = 0.5
"""Of the reference's accuracy, in the curves. Below it nothing tells the schemes apart."""


def draw_figures(results: Results, out: Path) -> None:
    save_figure(_curves(results, against_airtime=False), out, "rounds")
    save_figure(_curves(results, against_airtime=True), out, "airtime")
    save_figure(_against_snr(results), out, "snr")


def _curves(results: Results, against_airtime: bool) -> Figure:
    """At the experiment's noise, and at the most at which some scheme runs on ``sim``."""
    heard = [
        case.extra_noise_db for case in results.runs if case.bench == "sim" and results.curves(case)
    ]
    noises = sorted({0.0, max(heard, default=0.0)})
    figure = Figure(figsize=(11, 1.4 + 3.3 * len(noises)), layout="constrained")
    rows = figure.subplots(len(noises), len(BENCHES), sharex=True, sharey=True, squeeze=False)
    best = float(np.nan_to_num(results.finals(results.reference).mean(), nan=1.0))
    for extra_db, row in zip(noises, rows, strict=True):
        for bench, axes in _panels(results, row):
            for scheme in results.schemes:
                if curves := results.curves(Case(scheme, bench, extra_db)):
                    airtimes_s = np.mean([curve.airtimes_s for curve in curves], axis=0)
                    places = airtimes_s if against_airtime else curves[0].rounds
                    accuracies = np.array([curve.accuracies for curve in curves]).T
                    _line(axes, places, accuracies, scheme, markevery=0.15)
            axes.set_title(f"{bench}, SNR of {results.snrs_db[extra_db]:.0f} dB")
            axes.set_ylim(_LOWEST_SHOWN * best, min(best + 0.04, 1))
    for axes in rows[-1]:
        axes.set_xlabel("airtime (s)" if against_airtime else "round")
        axes.set_xscale("log" if against_airtime else "linear")
    return _finished(figure, results)


def _against_snr(results: Results) -> Figure:
    figure = Figure(figsize=(11, 6), layout="constrained")
    snrs_db = np.array(list(results.snrs_db.values()))
    for bench, axes in _panels(results, figure.subplots(1, len(BENCHES), sharex=True, sharey=True)):
        finals = np.array(
            [[results.finals(Case(s, bench, n)) for n in results.snrs_db] for s in results.schemes]
        )
        for scheme, own in zip(results.schemes, finals, strict=True):
            _line(axes, snrs_db, own, scheme)
        for snr_db in snrs_db[np.isnan(finals).all(axis=(0, 2))]:
            along = axes.get_xaxis_transform()
            axes.text(snr_db, 0.5, "no scheme runs", transform=along, rotation=90, va="center")
        axes.set(title=bench, xlabel="SNR (dB)", xticks=snrs_db.round())
    axes.set_ylim(*np.clip(axes.get_ylim(), 0, 1))
    return _finished(figure, results)


def _panels(results: Results, row: Array) -> Iterator[tuple[str, Axes]]:
    row[0].set_ylabel("test accuracy")
    for bench, axes in zip(BENCHES, row, strict=True):
        yield bench, axes
        best = results.finals(results.reference).mean()
        axes.axhline(best, color="black", ls=":", lw=1, label=f"{REFERENCE}, at the end")
        axes.grid(alpha=0.3)


def _line(axes: Axes, places: Array, values: Array, scheme: str, **more: Any) -> None:
    """The baselines are solid, the papers' schemes dashed, and a user's own is black."""
    style: dict[str, Any] = {"color": "black", "lw": 2.2}
    for group, dashes in ((BASELINES, "-"), (OF_THE_PAPERS, "--")):
        if scheme in group:
            index = group.index(scheme)
            style = {"color": f"C{index}", "ls": dashes, "lw": 1.3, "marker": _MARKERS[index]}
            style |= {"ms": 4.5, "mfc": "white" if dashes == "--" else style["color"]}
    mean, half = mean_and_interval(values)
    label = scheme.rpartition(":")[2]
    axes.plot(places, mean, label=f" {label}" if label.startswith("_") else label, **style, **more)
    axes.fill_between(places, mean - half, mean + half, color=style["color"], alpha=0.07, lw=0)


def _finished(figure: Figure, results: Results) -> Figure:
    experiment = results.experiment
    figure.suptitle(
        f"{experiment.devices} devices, {experiment.data.partition} data, {experiment.rounds} "
        f"rounds; means of {len(results.seeds)} seeds with 95% intervals. "
        "The SNR is the weakest device's."
    )
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=5, handlelength=3)
    return figure
