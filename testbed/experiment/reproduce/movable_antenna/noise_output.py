"""The sweep over noise as one figure, and the tables behind it."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from testbed.experiment.confidence import mean_and_interval
from testbed.experiment.reproduce.claims import VERDICTS
from testbed.experiment.reproduce.movable_antenna.figures import (
    FINAL_COLUMNS,
    colour,
    final_values,
)
from testbed.experiment.reproduce.movable_antenna.noise_sweep import Cell, NoiseSweep
from testbed.experiment.reproduce.movable_antenna.study import Results
from testbed.records.figures import save_figure
from testbed.records.tables import write_csv

_LABELS = {"accuracy": "test accuracy", "test_loss": "test loss", "selected": "selected users"}
_SHADES = {"firm": "#4393c3", "holds": "#c6e0f0", "fails": "#fbe3d4", "not measured": "#d9d9d9"}
_NOISE = "noise (dBm; uneven steps)"


def write_noise_tables(sweep: NoiseSweep, out: Path) -> None:
    results = sweep.results
    cases = [
        ((results.noise_dbm(level), method), results.curves[level, method])
        for level in results.budgets
        for method in results.methods
    ]
    means = ((*case, *final_values(curves)) for case, curves in cases)
    write_csv(out / "noise.csv", ("noise_dbm", "solver", *FINAL_COLUMNS), means)
    draws = (
        (*case, draw, *(float(curves[name][-1, draw]) for name in _LABELS))
        for case, curves in cases
        for draw in range(results.draws)
    )
    write_csv(out / "noise-draws.csv", ("noise_dbm", "solver", "draw", *_LABELS), draws)
    verdicts = (
        (rule.name, cell.noise_dbm, VERDICTS[cell.finding.holds], cell.firm, _measured(cell))
        for rule, cells in sweep.rows
        for cell in cells
    )
    header = ("claim", "noise_dbm", "verdict", "firm", "measured")
    write_csv(out / "noise-claims.csv", header, verdicts)


def _measured(cell: Cell) -> float | str:
    """Without semicolons, after which a sign would be disarmed as a formula."""
    measured = cell.finding.measured
    return measured.replace(";", ",") if isinstance(measured, str) else measured


def draw_noise_figure(sweep: NoiseSweep, out: Path) -> None:
    results = sweep.results
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    figure.suptitle(f"{results.setting}; means with 95% intervals")
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=(4, 3))[:, 0]
    for measure, axes in zip(_LABELS, above.subplots(1, 3), strict=True):
        _against_noise(axes, results, measure)
        if measure == "accuracy":
            above.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=9)
    _verdicts(below.subplots(), sweep)
    meanings = {
        "firm": f"firm: holds, also beyond the {sweep.confidence:.1%} interval",
        "holds": "holds, if this level is taken alone",
    }
    keys = [Patch(color=shade, label=meanings.get(word, word)) for word, shade in _SHADES.items()]
    below.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    save_figure(figure, out, "noise")


def _against_noise(axes: Axes, results: Results, measure: str) -> None:
    places = np.arange(len(results.budgets))
    for method in results.methods:
        finals = np.array([results.final(level, method, measure) for level in results.budgets])
        mean, half = mean_and_interval(finals)
        axes.errorbar(places, mean, half, lw=1, capsize=3, color=colour(method), label=method)
    if measure in results.error_free:
        axes.axhline(results.error_free[measure][-1], color="k", ls="--", lw=1, label="error-free")
    if measure == "accuracy":
        axes.set(ylim=(0, 1))
    elif measure == "selected":
        axes.set(ylim=(0, 1.05 * results.experiment.devices))
    else:
        axes.set_yscale("log", subs=(2, 3, 5))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("{x:g}")
    axes.set_xticks(places, [f"{results.noise_dbm(level):g}" for level in results.budgets])
    axes.set(xlabel=_NOISE, ylabel=_LABELS[measure])
    axes.grid(alpha=0.3)


def _verdicts(axes: Axes, sweep: NoiseSweep) -> None:
    results = sweep.results
    for row, (_, cells) in enumerate(sweep.rows):
        for column, cell in enumerate(cells):
            word = _word(cell)
            axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, fc=_SHADES[word], ec="w"))
            axes.text(column, row, word, ha="center", va="center", fontsize="small")
    ticks = [
        f"{results.noise_dbm(level):g}{', printed' if level == 'printed' else ''}"
        for level in results.budgets
    ]
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set_yticks(range(len(sweep.rows)), [rule.name for rule, _ in sweep.rows])
    axes.set(xlabel=_NOISE, xlim=(-0.5, len(ticks) - 0.5), ylim=(len(sweep.rows) - 0.5, -0.5))


def _word(cell: Cell) -> str:
    return "firm" if cell.firm else VERDICTS[cell.finding.holds]
