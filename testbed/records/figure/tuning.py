"""Each scheme at a setting of its own, such as the step size that was tuned for it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from testbed.core.errors import InputError
from testbed.records.figure.grid import Grid
from testbed.records.figure.points import Point

Tuning = dict[str, dict[str, Any]]
"""For each scheme, its own values."""


def is_for_one_scheme(text: str) -> bool:
    """``SCHEME:KEY=VALUE``."""
    return ":" in text.partition("=")[0]


def tuning_of(grid: Grid, texts: Sequence[str], shown: Sequence[str]) -> Tuning:
    """Every scheme that is ``shown`` needs a value of each setting that any is given."""
    tuning: Tuning = {}
    for text in texts:
        origin = f"--where {text}"
        name, _, typed = text.partition("=")
        name, _, key = name.rpartition(":")
        scheme = grid.choice(f"scheme={name}", origin)[1]
        key, value = grid.choice(f"{key}={typed}", origin)
        if (
            key in ("scheme", "seed")
            or tuning.setdefault(scheme, {}).setdefault(key, value) != value
        ):
            raise InputError(f"{origin}: give a scheme one value of a setting other than the seed")
    for key in dict.fromkeys(key for own in tuning.values() for key in own):
        for scheme in dict.fromkeys([*shown, *tuning]):
            if key not in tuning.get(scheme, {}):
                name, first = grid.names("scheme")[scheme], grid.names(key)[grid.values[key][0]]
                raise InputError(
                    f"--where: {name} has no {key} of its own; add --where {name}:{key}={first}"
                )
    return tuning


def as_tuned(points: list[Point], tuning: Tuning) -> list[Point]:
    """Without those settings, so that the schemes' points pair up although they differ in them."""
    if not tuning:
        return points
    return [
        replace(point, settings={k: v for k, v in point.settings.items() if k not in own})
        for point in points
        if (own := tuning.get(point.settings["scheme"])) and own.items() <= point.settings.items()
    ]
