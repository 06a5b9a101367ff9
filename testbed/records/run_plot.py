"""A run at a glance: loss, accuracy, aggregation error and participation."""

import warnings

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from testbed.records.run_folder import RunFolder

_ERRORS = {
    "aggregation_nmse_db": "against the mean gradient",
    "channel_nmse_db": "against the planned sum",
}
_INTERVALS = ("loss_ci95", "accuracy_ci95")
_MAX_SHADED = 10_000


def plot_run(folder: RunFolder, title: str, participation: list[float]) -> None:
    keys = ("round", "loss", "accuracy", *_ERRORS)
    rows = (
        [*map(line.get, keys), *(end for key in _INTERVALS for end in line.get(key) or (None,) * 2)]
        for line in folder.rounds()
    )
    table = np.fromiter(rows, (float, len(keys) + 2 * len(_INTERVALS)))
    columns = dict(zip(keys, table.T, strict=False))
    marker = "o" if len(table) < 10 else None

    # With fixed margins the figure is drawn once, which halves the wait at the end of a run.
    figure = Figure(figsize=(10, 6.4))
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.08, top=0.92, wspace=0.24, hspace=0.24)
    figure.suptitle(title, parse_math=False)
    loss, accuracy, error, shares = figure.subplots(2, 2).ravel()
    loss.plot(columns["round"], columns["loss"], marker=marker)
    loss.set(xlabel="round", ylabel="training loss", ylim=(0, None))
    tested = np.isfinite(columns["accuracy"])
    accuracy.plot(
        columns["round"][tested], columns["accuracy"][tested], "o-" if tested.sum() < 10 else "-"
    )
    accuracy.set(xlabel="round", ylabel="test accuracy", ylim=(0, 1))
    for axes, ends in zip((loss, accuracy), np.hsplit(table[:, len(keys) :], 2), strict=True):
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
    else:
        error.text(0.5, 0.5, "none measured", ha="center", transform=error.transAxes)
        error.set(xticks=[], yticks=[])
    shares.bar(range(len(participation)), participation)
    shares.axhline(1 / len(participation), color="black", ls="--", lw=1, label="equal shares")
    shares.set(xlabel="device", ylabel="participation (mean weight)")
    shares.margins(y=0.2)
    shares.legend()
    for axes in (loss, accuracy, shares):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for axes in (loss, accuracy, error):
        axes.grid(alpha=0.3)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(folder.plot_path, dpi=100)
