"""What the diagrams share. They have a white ground of their own, so a dark page shows them too."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

IMAGES = Path(__file__).parents[1] / "images"
INK, MUTED, FAINT = "#1f2933", "#5f6b76", "#f1f3f5"
BLUE, ORANGE, GREEN, VIOLET, RED = "#0072b2", "#e69f00", "#009e73", "#d5cdec", "#b3261e"


def label(
    axes: Axes, x: float, y: float, text: str, colour: str = INK, align: str = "center"
) -> None:
    axes.text(x, y, text, color=colour, ha=align, va="center", fontsize=9.5, linespacing=1.3)


def save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=170, facecolor="white", metadata={"Software": None})
