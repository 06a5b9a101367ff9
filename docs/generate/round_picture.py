"""A timing diagram of a round on radios. Its times are not to scale."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from docs.generate.drawing import BLUE, FAINT, INK, MUTED, RED, VIOLET, label

_LANES = {"Controller": 3.0, "Devices": 2.0, "Air": 1.0, "Server": 0.0}
_CONTROLLER, _DEVICES, _AIR, _SERVER = _LANES.values()
_HALF = 0.27
_WORK, _PILOTS = "#dfe5ea", "#bfe0f2"
_LEFT, _END = -13.0, 100.0


def draw() -> Figure:
    figure = Figure(figsize=(9.6, 4.7))
    axes = figure.add_axes((0.01, 0.02, 0.98, 0.96))
    axes.set(xlim=(_LEFT, _END + 1), ylim=(-1.55, 4.0))
    axes.set_axis_off()
    for name, lane in _LANES.items():
        axes.axhspan(lane - 0.42, lane + 0.42, color=FAINT, lw=0, zorder=0)
        axes.text(_LEFT + 1, lane, name, va="center", weight="bold", color=INK, fontsize=10.5)

    _box(axes, _CONTROLLER, 0, 7, "model")
    _message(axes, 3.5, _CONTROLLER, _DEVICES)
    _box(axes, _DEVICES, 2, 13, "gradients")
    _message(axes, 12, _DEVICES, _CONTROLLER)
    label(axes, 11.4, 2.5, "norms", MUTED, "right")

    _order(axes, 11, 18)
    _box(axes, _DEVICES, 16.3, 21, "wait", "white")
    _box(axes, _SERVER, 14.5, 21, "wait", "white")
    _shot(axes, 21, 29.5, "pilots", "sounding", _PILOTS)
    _box(axes, _SERVER, 29.5, 38.5, "estimate")
    _message(axes, 37.5, _SERVER, _CONTROLLER)
    _box(axes, _CONTROLLER, 36.5, 43, "plan")

    _order(axes, 43, 48)
    _box(axes, _DEVICES, 46.3, 55, "equalise")
    _box(axes, _DEVICES, 55, 58, "", "white")
    _box(axes, _SERVER, 44.5, 58, "wait", "white")
    _shot(axes, 58, 68, "data", "the sum", VIOLET)
    _box(axes, _SERVER, 68, 73.5, "read")
    _message(axes, 72.5, _SERVER, _CONTROLLER)
    _box(axes, _CONTROLLER, 71, 77.5, "check")

    again = Rectangle((78.7, -0.42), 11.8, 3.84, fc="white", ec=MUTED, ls=(0, (4, 3)), lw=1)
    axes.add_patch(again)
    label(axes, 84.6, 1.5, "If the check\nfails, the\ndata go\nout again", MUTED)
    _box(axes, _CONTROLLER, 91.7, _END, "decode,\nstep")

    phases = {"Prepare": 0, "Sound": 13, "Plan": 36.5, "Send": 43, "Check": 68, "Repeat": 78.3}
    _headings(axes, phases | {"Step": 91})
    _span(axes, (43, _CONTROLLER), 58, -0.65, "the lead", BLUE)
    _span(axes, (29.5, _SERVER), 58, -1.15, "the loop", RED)
    label(axes, _END, -0.85, "Black arrows are ZeroMQ messages.", MUTED, "right")
    label(axes, _END, -1.15, "Time runs to the right, not to scale.", MUTED, "right")
    return figure


def _box(axes: Axes, lane: float, start: float, end: float, text: str, fill: str = _WORK) -> None:
    corner = start, lane - _HALF
    axes.add_patch(Rectangle(corner, end - start, 2 * _HALF, fc=fill, ec=MUTED, lw=0.8, zorder=2))
    label(axes, (start + end) / 2, lane, text)


def _message(axes: Axes, time: float, sender: float, receiver: float) -> None:
    inset = _HALF if sender < receiver else -_HALF
    arrow = {"arrowstyle": "-|>", "color": INK, "lw": 1, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", (time, receiver - inset), (time, sender + inset), arrowprops=arrow)


def _order(axes: Axes, start: float, end: float) -> None:
    """The controller names a tick, and both ends get ready for it."""
    _box(axes, _CONTROLLER, start, end, "arm")
    _message(axes, end - 1, _CONTROLLER, _DEVICES)
    _message(axes, end - 2.6, _CONTROLLER, _SERVER)


def _shot(axes: Axes, start: float, end: float, sent: str, in_air: str, fill: str) -> None:
    axes.add_patch(Rectangle((start, _SERVER), end - start, _DEVICES, fc=fill, lw=0, alpha=0.45))
    for lane, text in ((_DEVICES, sent), (_AIR, in_air), (_SERVER, "capture")):
        _box(axes, lane, start, end, text, fill)


def _headings(axes: Axes, starts: dict[str, float]) -> None:
    ends = [*list(starts.values())[1:], _END]
    for (name, start), end in zip(starts.items(), ends, strict=True):
        axes.plot([start + 0.4, end - 0.4], [3.6, 3.6], color=INK, lw=1.4)
        axes.text((start + end) / 2, 3.7, name, ha="center", weight="bold", color=INK, size=10.5)


def _span(
    axes: Axes, origin: tuple[float, float], end: float, height: float, text: str, colour: str
) -> None:
    """From a moment in one lane to the start of the data."""
    start, lane = origin
    axes.vlines((start, end), height, (lane, _SERVER), color=colour, lw=0.9, ls=":", zorder=1)
    arrow = {"arrowstyle": "<|-|>", "color": colour, "lw": 1.4, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", (start, height), (end, height), arrowprops=arrow)
    label(axes, (start + end) / 2, height - 0.19, text, colour)
