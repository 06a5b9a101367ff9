"""Figures for a screen and for print."""

import io
import warnings
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from testbed.records.run_folder import write_whole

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
