"""From a sweep's points to a figure's numbers. Nothing but the seeds is ever averaged."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from testbed.core.errors import InputError
from testbed.records.figure.grid import Grid
from testbed.records.figure.points import SNR, Point, is_number, result_named
from testbed.records.figure.tuning import Tuning, as_tuned, is_for_one_scheme, tuning_of
from testbed.records.intervals import Estimate, by_seed, estimate, paired

MAX_LINES = 20
_IN_REFERENCE = " in the reference"
_SAME_SNR_DB = 1e-6


@dataclass(frozen=True)
class Choices:
    """What to draw, as it was typed."""

    x: str | None = None
    y: str | None = None
    lines: Sequence[str] = ()
    where: Sequence[str] = ()
    against: Sequence[str] = ()


@dataclass(frozen=True)
class Cell:
    """One place on one line."""

    setting: Any
    """The value of the setting that changes along the line."""
    x: Any
    """That value again, or the SNR that it gives."""
    estimate: Estimate
    skipped: Counter[str]
    """The seeds that gave nothing, by the reason."""

    @property
    def status(self) -> str:
        if not self.skipped:
            return "finished"
        if self.estimate.samples:
            return "partial"
        [(reason, _)] = self.skipped.most_common(1)
        return "unpaired" if reason.endswith(_IN_REFERENCE) else reason

    @property
    def reasons(self) -> str:
        return ", ".join(f"{count} {reason}" for reason, count in self.skipped.items())


@dataclass(frozen=True)
class Line:
    settings: dict[str, Any]
    cells: list[Cell]
    number: int
    """Its place among the lines, with the reference, so that it looks alike in both figures."""


@dataclass(frozen=True)
class Chart:
    grid: Grid
    """The whole sweep."""
    x: str
    along: str
    """The setting that changes along a line: ``x`` itself, unless that is the recorded SNR."""
    y: str
    against: dict[str, Any]
    """What the reference has in place of a point's own settings, if differences are drawn."""
    lines: list[Line]
    tuning: Tuning
    """Of the schemes that are drawn."""

    def own_settings(self, line: Line, cell: Cell) -> dict[str, Any]:
        scheme = cell.setting if self.along == "scheme" else line.settings.get("scheme")
        return self.tuning[scheme or next(iter(self.tuning))]

    @property
    def is_numeric(self) -> bool:
        return all(is_number(cell.x) for line in self.lines for cell in line.cells)


def chart_of(points: list[Point], choices: Choices) -> Chart:
    for_one = list(filter(is_for_one_scheme, choices.where))
    for_all, swept = [text for text in choices.where if text not in for_one], Grid(points)
    tuning = tuning_of(swept, for_one, swept.where(for_all).values["scheme"])
    points = as_tuned(points, tuning)
    whole = Grid(points)
    grid, y = whole.where(for_all), result_named(choices.y, points)
    named = list(dict.fromkeys(grid.key(name, f"--lines {name}") for name in choices.lines))
    x, along = _abscissa(grid, choices.x, named)
    keys = _line_keys(grid, along, named)
    against = dict(whole.choice(text, f"--against {text}") for text in choices.against)
    if "seed" in against:
        raise InputError("--against: differences are taken within each seed; name a line instead")

    members: dict[tuple[Any, ...], dict[Any, list[Point]]] = defaultdict(lambda: defaultdict(list))
    for point in grid.points:
        line = members[tuple(point.settings[key] for key in keys)]
        if not against or point.settings | against != point.settings:
            line[point.settings[along]].append(point)
    if not any(members.values()):
        raise InputError("--against: that leaves nothing to compare with it; keep another line")
    if len(members) > MAX_LINES:
        raise InputError(
            f"{len(members)} lines are too many to tell apart; choose up to {MAX_LINES}, "
            f"as with --where {keys[-1]}={grid.names(keys[-1])[grid.values[keys[-1]][0]]}"
        )
    everyone = {tuple(point.settings.values()): point for point in points}

    def cell(value: Any, own: list[Point]) -> Cell:
        others = [everyone.get(tuple((p.settings | against).values())) for p in own]
        place = value if x == along else _mean_snr_db(grid, own[0])
        return Cell(value, place, *_over_seeds(y, own, others if against else None))

    lines = []
    for number, values in enumerate(sorted(members, key=lambda own: _rank(grid, keys, own))):
        cells = [cell(v, members[values][v]) for v in grid.values[along] if v in members[values]]
        if all(is_number(one.x) for one in cells):
            cells.sort(key=lambda one: (math.isnan(one.x), one.x))
        if cells:
            lines.append(Line(dict(zip(keys, values, strict=True)), cells, number))
    if not any(one.estimate.samples for line in lines for one in line.cells):
        reasons = dict.fromkeys(why for line in lines for one in line.cells for why in one.skipped)
        raise InputError(
            f"none of the chosen points has {y} ({', '.join(reasons)}); "
            "choose other points, or another --y"
        )
    drawn = {scheme: tuning.get(scheme, {}) for scheme in grid.values["scheme"]}
    return Chart(whole, x, along, y, against, lines, drawn)


def _abscissa(grid: Grid, name: str | None, line_keys: list[str]) -> tuple[str, str]:
    """What the axis shows, and the setting that changes along it."""
    free = [key for key in grid.varied if key not in line_keys]
    if name is None:
        others = [key for key in free if key != "scheme"]
        if len(others) > 1:
            raise InputError(
                f"the sweep varies {' and '.join(others)}; choose one, as with --x {others[0]}"
            )
        return (others[0],) * 2 if others else ("scheme", "scheme")
    if name.casefold() not in (SNR, "snr"):
        return (grid.key(name, f"--x {name}"),) * 2
    if f"link.{SNR}" in free:
        return (f"link.{SNR}",) * 2
    if moving := [key for key in free if _moves_the_snr(grid, key)]:
        return SNR, max(moving, key=lambda key: len(grid.values[key]))
    raise InputError(
        f"--x {name}: no varied setting changes the SNR that the points recorded; "
        f"sweep with --vary link.{SNR}=0,10,20, or choose another --x"
    )


def _line_keys(grid: Grid, along: str, named: list[str]) -> list[str]:
    free = [key for key in grid.varied if key != along]
    if along in named:
        raise InputError(f"--lines {along}: that setting is on the axis; give --x another")
    if named and (left := [key for key in free if key not in named]):
        first = grid.names(left[0])[grid.values[left[0]][0]]
        raise InputError(
            f"--lines: {left[0]} varies too, and is never averaged over; "
            f"add --where {left[0]}={first}, or --lines {left[0]}"
        )
    return named or sorted(free, key=lambda key: key != "scheme")


def _rank(grid: Grid, keys: list[str], values: tuple[Any, ...]) -> list[int]:
    return [grid.values[key].index(value) for key, value in zip(keys, values, strict=True)]


def _over_seeds(
    y: str, own: list[Point], others: list[Point | None] | None
) -> tuple[Estimate, Counter[str]]:
    def results(points: Sequence[Point | None]) -> dict[int, float]:
        return by_seed((point.settings["seed"], point.result(y)) for point in points if point)

    def lack(point: Point | None) -> str:
        if point and point.result(y) is not None:
            return ""
        return point.status if point and point.status != "finished" else "unmeasured"

    if others is None:
        return estimate(results(own).values()), Counter(filter(None, map(lack, own)))
    reasons = (
        lack(ours) or (lack(theirs) and lack(theirs) + _IN_REFERENCE)
        for ours, theirs in zip(own, others, strict=True)
    )
    return paired(results(own), results(others)), Counter(filter(None, reasons))


def _snrs_db(grid: Grid) -> list[tuple[Point, float]]:
    return [(p, p.record[SNR]) for p in grid.points if is_number(p.record.get(SNR))]


def _moves_the_snr(grid: Grid, key: str) -> bool:
    seen: dict[tuple[Any, ...], float] = {}
    for point, snr_db in _snrs_db(grid):
        rest = tuple(value for other, value in point.settings.items() if other != key)
        if abs(seen.setdefault(rest, snr_db) - snr_db) > _SAME_SNR_DB:
            return True
    return False


def _mean_snr_db(grid: Grid, like: Point) -> float:
    """Each seed places the devices anew. Another scheme tells the SNR of a point that failed."""
    keys = [key for key in grid.varied if key != "scheme"]
    alike = (
        (point.settings["seed"], snr_db)
        for point, snr_db in _snrs_db(grid)
        if all(point.settings[key] == like.settings[key] for key in keys)
    )
    return estimate(by_seed(alike).values()).mean
