"""The settings that a sweep varies, and the names by which a user picks them and their values."""

from collections.abc import Sequence
from typing import Any

from testbed.core.config.parsing import parse_value, parse_values
from testbed.core.errors import InputError, abridged, suggest
from testbed.records.figure.points import Point
from testbed.records.short_names import in_text, means, short_names

Choice = tuple[str, Any]
"""A setting, and one of its values."""

_LISTED = 12


class Grid:
    """``values`` has each setting's values, in the sweep's order."""

    def __init__(self, points: Sequence[Point]) -> None:
        self.points = list(points)
        self.values = {
            key: list(dict.fromkeys(point.settings[key] for point in points))
            for key in points[0].settings
        }
        self.varied = [key for key, own in self.values.items() if len(own) > 1 and key != "seed"]

    def key(self, name: str, origin: str) -> str:
        """``step_size`` does for ``learning.step_size``."""
        name = name.strip().casefold()
        found = [key for key in self.values if key.casefold() == name]
        found = found or [key for key in self.values if key.casefold().endswith(f".{name}")]
        if len(found) > 1:
            raise InputError(f"{origin}: that could be {' or '.join(found)}; write it in full")
        if not found:
            remedy = suggest(name, self.varied or ["scheme"])
            raise InputError(f"{origin}: the sweep does not vary that setting; {remedy}")
        return found[0]

    def names(self, key: str) -> dict[Any, str]:
        short = short_names(map(in_text, self.values[key]))
        return {value: short[in_text(value)] for value in self.values[key]}

    def choice(self, text: str, origin: str) -> Choice:
        """From ``KEY=VALUE``, or from a value that only one setting has."""
        name, has_key, value = text.partition("=")
        keys = (
            [self.key(name, origin)] if has_key else list(dict.fromkeys(["scheme", *self.varied]))
        )
        return self._one(keys, parse_value((value if has_key else text).strip(), origin), origin)

    def where(self, texts: Sequence[str]) -> "Grid":
        """The points that each ``KEY=A,B,...`` allows, with the values in that order."""
        allowed: dict[str, list[Any]] = {}
        for text in texts:
            origin = f"--where {text}"
            name, _, listed = text.partition("=")
            typed = parse_values(listed, origin)
            if not typed:
                raise InputError(f"{origin}: write it as KEY=A or KEY=A,B, such as devices=10")
            key = self.key(name, origin)
            allowed.setdefault(key, []).extend(self._one([key], one, origin)[1] for one in typed)
        kept = [p for p in self.points if all(p.settings[k] in allowed[k] for k in allowed)]
        if not kept:
            raise InputError("--where: no point has all those values; leave one out")
        narrowed = Grid(kept)
        narrowed.values |= {key: list(dict.fromkeys(own)) for key, own in allowed.items()}
        return narrowed

    def _one(self, keys: Sequence[str], typed: Any, origin: str) -> Choice:
        every = [(key, value) for key in keys for value in self.values.get(key, ())]
        found = [one for one in every if one[1] == typed]
        found = found or [one for one in every if means(typed, one[1])]
        if len(found) == 1:
            return found[0]
        listed = [f"{key}={self.names(key)[value]}" for key, value in found or every]
        fault = "that could mean several values" if found else "the sweep has no such value"
        raise InputError(f"{origin}: {fault}; choose from {abridged(listed, _LISTED)}")
