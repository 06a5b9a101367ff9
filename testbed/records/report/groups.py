"""Runs that differ only in their seed form a group, with means and confidence intervals."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from testbed.core.units import Array
from testbed.records.intervals import half_width
from testbed.records.report.runs import Run, half_of
from testbed.records.short_names import short_names

NAMES = ("scheme", "name", "bench.name")


@dataclass(frozen=True)
class Group:
    label: str
    runs: list[Run]
    settings: dict[str, Any]

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.finished]

    @property
    def counted(self) -> list[Run]:
        """The finished runs. Until there is one, the run that has got furthest stands alone."""
        return self.finished or [max(self.runs, key=lambda run: run.rounds)]

    @property
    def title(self) -> str:
        """For a figure of the runs that are counted."""
        first = self.counted[0]
        return (
            self.label if first.finished else f"{self.label} (unfinished: {first.progress} rounds)"
        )

    @property
    def seeds(self) -> int:
        return len({run.seed for run in self.counted})

    def mean(self, of: Callable[[Run], Array]) -> tuple[Array, Array]:
        """The mean over seeds, and the half-width t s / sqrt(n) of its 95% Student interval.

        n counts the seeds that have a value at each place. Runs with one seed count as one, since
        they share their data and fading. With n < 2 the half-width is NaN.
        """
        by_seed = defaultdict(list)
        for run in self.counted:
            by_seed[run.seed].append(of(run))
        values = _padded([_mean(_padded(repeats)) for repeats in by_seed.values()])
        mean, count = _mean(values), np.isfinite(values).sum(axis=0)
        with np.errstate(all="ignore"):
            variance = np.nansum((values - mean) ** 2, axis=0) / (count - 1)
            return mean, half_width(np.sqrt(variance), count)

    def curve(self, key: str) -> tuple[Array, Array]:
        """For each round. One seed's interval is that over its trials, if it had several."""
        mean, half = self.mean(lambda run: run.column(key))
        if self.seeds == 1 and half_of(key) in self.counted[0].columns:
            half = self.mean(lambda run: run.column(half_of(key)))[0]
        return mean, half

    def result(self, key: str) -> tuple[float, float]:
        """A number from the summaries of the finished runs. There is none if one predates it."""
        if any(run.finished and key not in run.summary for run in self.runs):
            return math.nan, math.nan
        mean, half = self.mean(lambda run: np.array([run.summary.get(key)], dtype=float))
        if self.seeds == 1 and (interval := self.counted[0].summary.get(f"{key}_ci95")):
            half = np.diff(interval) / 2
        return float(mean[0]), float(half[0])


def metrics_of(groups: Sequence[Group]) -> list[str]:
    """The names that any of their runs has."""
    return list(dict.fromkeys(name for one in groups for run in one.runs for name in run.metrics))


def grouped(runs: Sequence[Run]) -> list[Group]:
    """Each is labelled with the names that differ, and just enough settings to tell it apart."""
    alike = defaultdict(list)
    for run in runs:
        alike[repr(sorted(run.settings.items()))].append(run)
    parts = [part for members in alike.values() for part in _by_inputs(members)]
    settings = [own for own, _ in parts]

    def kinds(keys: list[str]) -> int:
        return len({repr([each.get(key) for key in keys]) for each in settings})

    telling = [key for key in NAMES if key == "scheme" or kinds([key]) > 1]
    for key in dict.fromkeys(key for each in settings for key in each):
        if kinds([*telling, key]) > kinds(telling):
            telling.append(key)
    short = {key: short_names(str(each.get(key)) for each in settings) for key in telling}
    groups = []
    for number, (each, members) in enumerate(parts, 1):
        words = [
            f"{key}=" * (key not in NAMES) + short[key][str(each[key])]
            for key in telling
            if each.get(key) is not None
        ]
        groups.append(Group(f"{number}. {', '.join(words)}", members, each))
    return groups


def _by_inputs(runs: list[Run]) -> list[tuple[dict[str, Any], list[Run]]]:
    """Runs with the same settings still differ if their code or their data did."""
    inputs = [run.inputs for run in runs]
    differing = [
        name
        for name in dict.fromkeys(name for own in inputs for name in own)
        if len({own[name] for own in inputs if name in own}) > 1
    ]
    parts: dict[str, tuple[dict[str, Any], list[Run]]] = {}
    for run, own in zip(runs, inputs, strict=True):
        marks = {f"checksum of {name}": own.get(name, "unknown")[:8] for name in differing}
        parts.setdefault(repr(marks), (run.settings | marks, []))[1].append(run)
    return list(parts.values())


def _padded(rows: Sequence[Array]) -> Array:
    table = np.full((len(rows), max(map(len, rows))), np.nan)
    for place, row in zip(table, rows, strict=True):
        place[: len(row)] = row
    return table


def _mean(table: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.nansum(table, axis=0) / np.isfinite(table).sum(axis=0)
