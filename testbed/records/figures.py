"""Figures for a screen and for print."""

import io
import warnings
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from testbed.core.units import Array
from testbed.records.run_folder import write_whole

_LOGARITHMIC_FROM = 30
# Publishers refuse the Type 3 fonts that matplotlib embeds by default.
_TRUETYPE = 42


def save_figure(figure: Figure, folder: Path, name: str) -> None:
    """As ``name.png`` and ``name.pdf``."""
    with warnings.catch_warnings(), rc_context({"pdf.fonttype": _TRUETYPE}):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        # Laying out takes longer than drawing, so it is done once for both files.
        if layout := figure.get_layout_engine():
            layout.execute(figure)
            figure.set_layout_engine(None)
        for kind, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
            content = io.BytesIO()
            figure.savefig(content, format=kind, dpi=110, metadata=metadata)
            write_whole(folder / f"{name}.{kind}", content.getvalue())


def scale_to(axes: Axes, name: str, values: Array) -> bool:
    """Whether it has made the axis logarithmic, for an error that falls by orders of magnitude."""
    known = values[np.isfinite(values)]
    falls = known.size and 0 < _LOGARITHMIC_FROM * known.min() < known.max()
    if falls and name not in ("accuracy", "r2"):
        axes.set_yscale("log")
    return axes.get_yscale() == "log"
