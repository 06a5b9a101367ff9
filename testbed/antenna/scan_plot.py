"""Gain against position, as a scan measured it and as it was fitted."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from testbed.antenna.fitting import Fit
from testbed.antenna.scan import Scan
from testbed.core.units import Array
from testbed.records.figures import save_figure

_PANELS = 6
_POINTS_PER_WAVELENGTH = 40


def plot_scan(scan: Scan, fit: Fit, folder: Path) -> None:
    """Write ``scan.png`` and ``scan.pdf``, for some devices from the strongest to the weakest."""
    measured = fit.aligned(scan)
    ranked = np.argsort(-np.mean(np.abs(measured) ** 2, axis=(1, 2)))
    shown = ranked[np.linspace(0, len(ranked) - 1, min(_PANELS, len(ranked))).round().astype(int)]
    end_m = scan.positions_m.max()
    line_m = np.linspace(0, end_m, int(_POINTS_PER_WAVELENGTH * end_m / fit.field.wavelength_m) + 2)

    figure = Figure(figsize=(9, 1.2 + 1.3 * len(shown)), layout="constrained")
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    for axes, device, fitted in zip(panels, shown, fit.field.of(shown).at(line_m), strict=True):
        gains_db = _db(measured[device]).ravel()
        axes.plot(line_m, _db(fitted[0]), label="fitted")
        axes.plot(scan.positions_m.ravel(), gains_db, ".", color="black", ms=4, label="measured")
        paths = np.count_nonzero(fit.field.amplitudes[device])
        axes.set_title(f"device {device}, fitted paths: {paths}", loc="left", fontsize="medium")
        axes.set_ylim(gains_db.max() - 30, gains_db.max() + 4)
        axes.grid(alpha=0.3)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    panels[-1].set_xlabel("position on the rail (m)")
    figure.supylabel("gain (dB)", fontsize="medium")
    save_figure(figure, folder, "scan")


def _db(channels: Array) -> Array:
    return 20 * np.log10(np.abs(channels) + 1e-15)
