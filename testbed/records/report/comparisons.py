"""Groups against each other, by differences that are paired by seed."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from testbed.core.config.parsing import parse_value
from testbed.core.errors import InputError, abridged
from testbed.records.intervals import Estimate, by_seed, paired
from testbed.records.report.groups import NAMES, Group, metrics_of
from testbed.records.report.runs import Run
from testbed.records.short_names import means

_LIKE_WITH_LIKE = ("learning.task", "learning.client", "data.source")
_LISTED = 6


@dataclass(frozen=True)
class Comparison:
    group: Group
    reference: Group
    seeds: list[int]
    """Those that both have finished."""
    paired_by: str
    """``seed``, or ``trial`` within their only seed."""
    differences: dict[str, Estimate]
    """The group's result minus the reference's, by its key in the summaries."""

    def as_json(self) -> dict[str, Any]:
        known = {key: one for key, one in self.differences.items() if one.samples}
        return {
            "group": self.group.label,
            "against": self.reference.label,
            "seeds": self.seeds,
            "paired_by": self.paired_by,
            "differences": {
                key: one.as_json() | {"pairs": one.samples} for key, one in known.items()
            },
        }


def compared(groups: Sequence[Group], against: str | None = None) -> list[Comparison]:
    """Where several groups are references, each group meets the one with its own other settings."""
    references = _first(groups) if against is None else _named(groups, against)
    keys = {key for one in references for key in one.settings}
    telling = [key for key in keys if len({repr(one.settings.get(key)) for one in references}) > 1]
    if against is None:
        telling += _LIKE_WITH_LIKE

    def place(group: Group) -> str:
        return repr([group.settings.get(key) for key in telling])

    counterparts, labels = {place(one): one for one in references}, {r.label for r in references}
    results = [f"final_{name}" for name in ("loss", *metrics_of(groups))]
    results += ["aggregation_nmse_db", "airtime_s"]
    return [
        _comparison(group, reference, results)
        for group in groups
        if group.finished and group.label not in labels
        if (reference := counterparts.get(place(group))) and reference.finished
    ]


def _first(groups: Sequence[Group]) -> list[Group]:
    """The groups of the first scheme. With one scheme, those of the first solver, bench or other
    choice that differs; and where only numbers differ, the first group."""
    first = next((group for group in groups if group.finished), None)
    if first is None:
        return []
    for key in ("scheme", *first.settings):
        alike = [group for group in groups if group.settings.get(key) == first.settings[key]]
        if isinstance(first.settings[key], str | bool) and len(alike) < len(groups):
            return alike
    return [first]


def _named(groups: Sequence[Group], text: str) -> list[Group]:
    if found := [group for group in groups if text in (group.label, group.label.split(".")[0])]:
        return found
    origin = f"--against {text}"
    name, has_key, value = (part.strip() for part in text.partition("="))
    typed = parse_value(value if has_key else name, origin)
    every = dict.fromkeys(key for group in groups for key in group.settings)
    endings = [key for key in every if key.endswith(f".{name}")]
    for key in [name, f"{name}.name", *endings] if has_key else NAMES:
        if found := [g for g in groups if key in g.settings and means(typed, g.settings[key])]:
            if len(found) < len(groups):
                return found
            raise InputError(f"{origin}: every group has that; name what tells one from the others")
    raise InputError(
        f"{origin}: no group has that; give a scheme, KEY=VALUE, or the number of one of "
        + abridged([f"'{group.label}'" for group in groups] or ["no groups yet"], _LISTED)
    )


def _comparison(group: Group, reference: Group, keys: Sequence[str]) -> Comparison:
    sides = group.finished, reference.finished
    seeds = sorted({run.seed for run in sides[0]} & {run.seed for run in sides[1]})
    differences = {
        key: paired(*(by_seed((r.seed, r.summary.get(key)) for r in runs) for runs in sides))
        for key in keys
    }
    if len(seeds) == 1 and group.settings["trials"]:
        ours, theirs = (_trials(next(r for r in runs if r.seed in seeds)) for runs in sides)
        if len(ours) == len(theirs) > 1:
            for key in (key for key in keys if key in ours[0] and key in theirs[0]):
                differences[key] = paired(_by_trial(ours, key), _by_trial(theirs, key))
            return Comparison(group, reference, seeds, "trial", differences)
    return Comparison(group, reference, seeds, "seed", differences)


def _trials(run: Run) -> list[dict[str, str]]:
    with suppress(FileNotFoundError), (run.path / "trials.csv").open(newline="") as file:
        return list(csv.DictReader(file))
    return []


def _by_trial(rows: list[dict[str, str]], key: str) -> dict[int, float]:
    return by_seed((int(row["trial"]), float(row[key] or "nan")) for row in rows)
