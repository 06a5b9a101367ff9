"""The figures, each with a panel for each link budget, and the tables behind them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from testbed.core.units import Array
from testbed.experiment.confidence import mean_and_interval
from testbed.experiment.reproduce.movable_antenna.study import MEASURES, METHODS, Results
from testbed.records.figures import save_figure
from testbed.records.tables import write_csv

FINAL_COLUMNS = (
    *(f"{name}{end}" for name in MEASURES[:3] for end in ("", "_ci95")),
    "geometric_mean_r",
)
_LABELS = {"accuracy": "test accuracy", "test_loss": "test loss"}
_CURVES = {
    "figure3-accuracy": ("accuracy", ("default", "pdd", "select-all", "fpa", "dc")),
    "figure4-loss": ("test_loss", ("default", "pdd", "rma", "aps", "fpa")),
    "figure6-beams": ("accuracy", ("default", "pdd", "mrt")),
}


def write_tables(results: Results, out: Path) -> None:
    rows = (
        (*case, draw, index + 1, *(float(curves[name][index, draw]) for name in MEASURES))
        for case, curves in results.curves.items()
        for draw, index in np.ndindex(curves["r"].T.shape)
    )
    write_csv(out / "rounds.csv", ("budget", "solver", "draw", "round", *MEASURES), rows)
    finals = ((*case, *final_values(curves)) for case, curves in results.curves.items())
    write_csv(out / "final.csv", ("budget", "solver", *FINAL_COLUMNS), finals)


def final_values(curves: Mapping[str, Array]) -> list[float]:
    """For ``FINAL_COLUMNS``."""
    means = [float(x) for name in MEASURES[:3] for x in mean_and_interval(curves[name][-1])]
    return [*means, float(np.exp(np.log(curves["r"]).mean()))]


def draw_figures(results: Results, out: Path) -> None:
    for name, (measure, methods) in _CURVES.items():
        figure = Figure(figsize=(10, 4), layout="constrained")
        for budget, axes in _panels(figure, results):
            _curves(axes, results, budget, measure, [m for m in methods if m in results.methods])
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)
        save_figure(figure, out, name)

    def selected(budget: str, method: str) -> Array:
        return results.curves[budget, method]["selected"]

    def excess_db(budget: str, method: str) -> Array:
        curves = results.curves
        return 10 * np.log10(curves[budget, method]["r"] / curves[budget, "default"]["r"])

    save_figure(_bars(results, selected, "selected users"), out, "figure5-selected")
    save_figure(_bars(results, excess_db, "r above the default solver's (dB)"), out, "objective")


def _bars(results: Results, values: Callable[[str, str], Array], label: str) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    for budget, axes in _panels(figure, results):
        by_draw = np.array([values(budget, method).mean(axis=0) for method in results.methods])
        means, halves = mean_and_interval(by_draw)
        bars = axes.bar(results.methods, means, yerr=halves, color=[*map(colour, results.methods)])
        axes.bar_label(bars, fmt="%.1f")
        axes.set(ylabel=label)
        axes.margins(y=0.1)
        axes.tick_params(axis="x", rotation=30)
    return figure


def _panels(figure: Figure, results: Results) -> Iterator[tuple[str, Axes]]:
    experiment = results.experiment
    figure.suptitle(
        f"{experiment.devices} users with {results.sizes}; "
        f"means over {results.draws} channel draws, with 95% intervals"
    )
    for budget, axes in zip(results.budgets, figure.subplots(1, 2), strict=True):
        axes.set_title(f"{budget}: noise of {results.noise_dbm(budget):.0f} dBm")
        yield budget, axes


def _curves(
    axes: Axes, results: Results, budget: str, measure: str, methods: Sequence[str]
) -> None:
    rounds = np.arange(1, results.experiment.rounds + 1)
    for method in methods:
        mean, half = mean_and_interval(results.curves[budget, method][measure])
        axes.plot(rounds, mean, color=colour(method), label=method)
        axes.fill_between(rounds, mean - half, mean + half, color=colour(method), alpha=0.15, lw=0)
    axes.plot(rounds, results.error_free[measure], "k--", lw=1, label="error-free")
    axes.set(
        xlabel="round", ylabel=_LABELS[measure], ylim=(0, 1) if measure == "accuracy" else None
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)


def colour(method: str) -> str:
    return f"C{METHODS.index(method)}"
