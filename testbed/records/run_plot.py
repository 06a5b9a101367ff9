"""A run at a glance: loss, the task's first metric, aggregation error and participation."""

import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from testbed.records.figures import scale_to
from testbed.records.metrics import in_words, loss_in_words, metric_names, metrics_in
from testbed.records.run_folder import RunFolder
from testbed.records.sample_shares import SampleShares

_ERRORS = {
    "aggregation_nmse_db": "against the mean gradient",
    "channel_nmse_db": "against the planned sum",
}
_MAX_SHADED = 10_000


def plot_run(folder: RunFolder, title: str, summary: dict[str, Any]) -> None:
    name, participation = metric_names(summary)[0], summary["participation"]
    keys = ("round", "loss", *_ERRORS, "metric")
    sample_shares = SampleShares(summary)

    def row(line: dict[str, Any]) -> list[float | None]:
        sample_shares.add(line.get("sample_counts"))
        intervals = line.get("loss_ci95"), metrics_in(line, "_ci95").get(name)
        ends = (end for interval in intervals for end in interval or (None, None))
        return [*map(line.get, keys[:-1]), metrics_in(line).get(name), *ends]

    table = np.fromiter(map(row, folder.rounds()), (float, len(keys) + 4))
    columns = dict(zip(keys, table.T, strict=False))
    marker = "o" if len(table) < 10 else None

    # With fixed margins the figure is drawn once, which halves the wait at the end of a run.
    figure = Figure(figsize=(10, 6.4))
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.08, top=0.92, wspace=0.24, hspace=0.24)
    figure.suptitle(title, parse_math=False)
    loss, metric, error, shares = figure.subplots(2, 2).ravel()
    loss.plot(columns["round"], columns["loss"], marker=marker)
    loss.set(xlabel="round", ylabel=loss_in_words([summary]))
    if not scale_to(loss, "loss", columns["loss"]) and columns["loss"].min() >= 0:
        loss.set_ylim(0, None)
    tested = np.isfinite(columns["metric"])
    metric.plot(
        columns["round"][tested], columns["metric"][tested], "o-" if tested.sum() < 10 else "-"
    )
    metric.set_xlabel("round")
    metric.set_ylabel(in_words(name), parse_math=False)
    if not scale_to(metric, name, columns["metric"]) and name == "accuracy":
        metric.set_ylim(0, 1 if np.nanmax(columns["metric"], initial=0) <= 1 else None)
    for axes, ends in zip((loss, metric), np.hsplit(table[:, len(keys) :], 2), strict=True):
        if (known := np.isfinite(ends[:, 0])).any():
            shown = np.flatnonzero(known)[:: 1 + known.sum() // _MAX_SHADED]
            axes.fill_between(table[shown, 0], *ends[shown].T, alpha=0.3, label="95% interval")
            axes.legend()
    measured = [key for key in _ERRORS if np.isfinite(columns[key]).any()]
    for key in measured:
        error.plot(columns["round"], columns[key], marker=marker, lw=1, label=_ERRORS[key])
    error.set(xlabel="round", ylabel="aggregation error (dB)")
    if measured:
        error.legend()
    has_values = np.isfinite(columns["loss"]).any(), tested.any(), measured
    for axes, has in zip((loss, metric, error), has_values, strict=True):
        if has:
            axes.grid(alpha=0.3)
        else:
            axes.text(0.5, 0.5, "none measured", ha="center", transform=axes.transAxes)
            axes.tick_params(left=False, bottom=False, labelleft=False, labelbottom=False)
    shares.bar(range(len(participation)), participation)
    if (wanted := sample_shares.mean()).size:
        edges = np.arange(len(wanted) + 1) - 0.5
        shares.stairs(wanted, edges, baseline=None, color="black", ls="--", label="by samples")
    else:
        shares.axhline(1 / len(participation), color="black", ls="--", lw=1, label="equal shares")
    shares.set(xlabel="device", ylabel="participation (mean weight)")
    shares.margins(y=0.2)
    shares.legend()
    for axes in (loss, metric, error, shares):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(folder.plot_path, dpi=100)
