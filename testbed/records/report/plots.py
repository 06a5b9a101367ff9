"""The report's figures. Each function gives None if no run has what it shows."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from testbed.core.units import Array, db
from testbed.records.figures import scale_to
from testbed.records.metrics import MOST_SHOWN, in_words, loss_in_words
from testbed.records.report.beams import Pattern, pattern_of
from testbed.records.report.groups import Group, metrics_of
from testbed.records.report.runs import ERRORS, Run

MAX_DRAWN = 20
_MAX_VERTICES = 1000
_WIDTH_IN = 10
_PATTERN_RANGE_DB = 30
_MAX_NUMBERED = 30
_UNFINISHED: dict[str, Any] = {"linestyle": ":", "marker": "o", "markersize": 4, "mfc": "white"}
_PARTS = {"total": "black", "bias": "C3", "noise": "C0", "misalignment": "C2"}


def learning(groups: Sequence[Group], against: str, label: str) -> Figure | None:
    """The training loss, and the tasks' metrics. An unfinished run has a curve of its own."""
    names = ["loss", *metrics_of(groups)[:MOST_SHOWN]]
    columns = 2 if len(names) == 4 else min(len(names), 3)
    rows = math.ceil(len(names) / columns)
    figure = Figure(figsize=(_WIDTH_IN, 0.8 + 2.8 * rows), layout="constrained")
    drawn, descriptions = {}, [run.description for group in groups for run in group.runs]
    for place, name in enumerate(names):
        axes, shown = figure.add_subplot(rows, columns, place + 1), [np.zeros(0)]
        for number, group in enumerate(groups):
            for part in _finished_and_not(group):
                x = part.curve(against)[0]
                mean, half = part.curve(f"metrics.{name}" if place else name)
                # An error-free run has no airtime to be drawn against.
                known = _thinned(np.flatnonzero(np.isfinite(mean) & (x > 0)))
                if known.size:
                    drawn[number] = group
                    shown.append(mean[known])
                    own = {} if part.finished else _UNFINISHED | {"markevery": [-1]}
                    _band(axes, x[known], mean[known], half[known], _style(number) | own)
        axes.set_xlabel(label)
        axes.set_ylabel(in_words(name) if place else loss_in_words(descriptions), parse_math=False)
        _limit(axes, name, np.concatenate(shown))
        _rule(axes, whole=against == "round")
    dotted = any(run.rounds and not run.finished for one in drawn.values() for run in one.runs)
    return _with_legend(figure, dict(sorted(drawn.items())), dotted)


def _finished_and_not(group: Group) -> list[Group]:
    parts = [group.finished, *([run] for run in group.runs if not run.finished)]
    return [replace(group, runs=runs) for runs in parts if runs]


def participation(groups: Sequence[Group]) -> Figure | None:
    """Device k is another device under another seed, so seeds are averaged by rank."""
    ranked = any(group.seeds > 1 for group in groups)
    figure = Figure(figsize=(_WIDTH_IN, 3.2), layout="constrained")
    axes, drawn = figure.subplots(), {}

    def in_order(weights: Array) -> Array:
        return np.sort(weights)[::-1] if ranked else weights

    for number, group in enumerate(groups):
        mean, half = group.mean(lambda run: in_order(run.participation))
        if mean.size:
            drawn[number] = group
            style = _style(number) | {"marker": "o", "markersize": 3}
            _band(axes, np.arange(mean.size) + ranked, mean, half, style)
        if (wanted := group.mean(lambda run: in_order(run.sample_shares.mean()))[0]).size:
            axes.plot(np.arange(wanted.size) + ranked, wanted, "_", color="black", markersize=14)
    label = "devices, from the most to the least weighted" if ranked else "device"
    axes.set(xlabel=label, ylabel="mean weight", ylim=(0, 1.05 * axes.get_ylim()[1]))
    _rule(axes)
    return _with_legend(figure, drawn)


def errors(groups: Sequence[Group]) -> Figure | None:
    shown = [group for group in groups if (group.curve(ERRORS[0])[0] > 0).any()]
    if not shown:
        return None
    figure, panels = _panels(shown, "round", "error energy (dB)", sharey=True)
    lines = {}
    for axes, group in zip(panels, shown, strict=True):
        rounds, total = group.curve("round")[0], group.curve(ERRORS[0])[0]
        for key, (part, colour) in zip(ERRORS, _PARTS.items(), strict=True):
            energy = group.curve(key)[0]
            # Below this a part is the rounding of float32.
            known = _thinned(np.flatnonzero(energy > 1e-9 * total))
            if known.size:
                style: dict[str, Any] = {"color": colour, "lw": 2 if part == "total" else 1}
                [lines[part]] = axes.plot(
                    rounds[known], 10 * np.log10(energy[known]), marker=_dot(known), **style
                )
        _rule(axes)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=4, frameon=False)
    return figure


def samples(groups: Sequence[Group]) -> Figure | None:
    shown = _first_runs(groups, "sample")
    if not shown:
        return None
    figure, panels = _panels([group for group, _ in shown], "sent", "received")
    for axes, (_, run) in zip(panels, shown, strict=True):
        axes.axline((0, 0), slope=1, color="gray", lw=1)
        axes.plot(run.sample["sent"], run.sample["received"], ".", markersize=3, alpha=0.6)
        note = f"seed {run.seed}, round {run.sample['round']}"
        axes.text(0.03, 0.96, note, va="top", fontsize=8, transform=axes.transAxes)
        axes.locator_params(nbins=5)
        _rule(axes, whole=False)
    return figure


def positions(groups: Sequence[Group]) -> Figure | None:
    shown = _first_runs(groups, "moves")
    if not shown:
        return None
    figure, panels = _panels([group for group, _ in shown], "round", "position (m)", sharey=True)
    for axes, (_, run) in zip(panels, shown, strict=True):
        rounds, places_m = zip(*run.moves, strict=True)
        edges = np.array([*rounds, run.columns["round"][-1] + 1]) - 0.5
        axes.step(edges, [*places_m, places_m[-1]], where="post", lw=1.2)
        _rule(axes)
    return figure


def beams(groups: Sequence[Group]) -> Figure | None:
    firsts = _first_runs(groups, "moves")
    shown = [(group, run, pattern) for group, run in firsts if (pattern := pattern_of(run))]
    if not shown:
        return None
    labels = "angle to the antennas' line (degrees)", "gain over one antenna (dB)"
    figure, panels = _panels([group for group, _, _ in shown], *labels, sharey=True, across=2)
    top_db = db(max(len(pattern.weights) for _, _, pattern in shown))
    for axes, (_, run, pattern) in zip(panels, shown, strict=True):
        axes.plot(pattern.angles_deg, pattern.gains_db(pattern.angles_deg), lw=1)
        axes.set(xlim=(0, 180), xticks=range(0, 181, 30))
        axes.set_ylim(top_db - _PATTERN_RANGE_DB, top_db + 5)
        _mark_directions(axes, pattern)
        note = f"seed {run.seed}, round {pattern.round}"
        axes.text(0.03, 0.97, note, va="top", fontsize=8, transform=axes.transAxes)
        _rule(axes, whole=False)
    return figure


def _mark_directions(axes: Axes, pattern: Pattern) -> None:
    angles_deg = np.array([angle for _, angle in pattern.directions])
    gains_db = np.maximum(pattern.gains_db(angles_deg), axes.get_ylim()[0])
    axes.plot(angles_deg, gains_db, "o", color="C3", markersize=4, clip_on=False, in_layout=False)
    if len(pattern.directions) <= _MAX_NUMBERED:
        labels: dict[tuple[float, float], list[int]] = {}
        for (device, angle), gain_db in zip(pattern.directions, gains_db, strict=True):
            near = (at for at in labels if abs(at[0] - angle) < 6 and abs(at[1] - gain_db) < 2)
            labels.setdefault(next(near, (angle, gain_db)), []).append(device)
        for at, devices in labels.items():
            text = ",".join(map(str, devices))
            axes.annotate(text, at, (0, 4), textcoords="offset points", ha="center", fontsize=7)


def _first_runs(groups: Sequence[Group], having: str) -> list[tuple[Group, Run]]:
    firsts = (next((run for run in g.counted if getattr(run, having)), None) for g in groups)
    return [(group, run) for group, run in zip(groups, firsts, strict=True) if run]


def _panels(
    groups: Sequence[Group], xlabel: str, ylabel: str, sharey: bool = False, across: int = 3
) -> tuple[Figure, list[Axes]]:
    columns = 2 if len(groups) == 4 else min(across, len(groups))
    rows = math.ceil(len(groups) / columns)
    figure = Figure(figsize=(min(_WIDTH_IN, 6 * columns), 0.4 + 3 * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, sharey=sharey).flat)
    for spare in panels[len(groups) :]:
        spare.remove()
    for place, (axes, group) in enumerate(zip(panels, groups, strict=False)):
        axes.set(xlabel=xlabel, ylabel="" if place % columns else ylabel)
        axes.set_title(_wrapped(group.title, 38), fontsize=9, parse_math=False)
    return figure, panels[: len(groups)]


def _band(axes: Axes, x: Array, mean: Array, half: Array, style: dict[str, Any]) -> None:
    """The means alone set the axes' limits: two seeds give a very wide interval."""
    style = {"marker": _dot(x)} | style
    axes.plot(x, mean, **style)
    limits = axes.dataLim.frozen()
    axes.fill_between(x, mean - half, mean + half, color=style["color"], alpha=0.18, lw=0)
    axes.dataLim.set(limits)
    axes.margins(y=0.12)


def _limit(axes: Axes, name: str, values: Array) -> None:
    """The margins show nothing that the quantity cannot be."""
    if scale_to(axes, name, values):
        return
    is_share = name in ("accuracy", "r2") and (values <= 1).all()
    least = 0 if (values >= 0).all() else -math.inf
    axes.set_ylim(*np.clip(axes.get_ylim(), least, 1 if is_share else math.inf))


def _with_legend(figure: Figure, drawn: dict[int, Group], dotted: bool = False) -> Figure | None:
    if not drawn:
        return None
    labels = [_wrapped(group.title, 56) for group in drawn.values()]
    labels += ["an unfinished run, so far"] * dotted
    columns = 4 if max(map(len, labels)) <= 26 else 2
    lines = sum(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.22 * math.ceil(lines / columns))
    handles = [Line2D([], [], **_style(number)) for number in drawn]
    handles += [Line2D([], [], color="gray", **_UNFINISHED)] * dotted
    legend = figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _wrapped(label: str, width: int) -> str:
    return textwrap.fill(label, width, max_lines=3, placeholder=" ...")


def _style(number: int) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "linestyle": "--" if number >= 10 else "-"}


def _dot(x: Array) -> str | None:
    return "." if len(x) < 10 else None


def _thinned(places: Array) -> Array:
    if places.size <= _MAX_VERTICES:
        return places
    return places[np.linspace(0, places.size - 1, _MAX_VERTICES).astype(int)]


def _rule(axes: Axes, whole: bool = True) -> None:
    axes.grid(alpha=0.3)
    if whole:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
