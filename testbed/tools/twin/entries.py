"""One line of a twin: a setting, and where its value comes from."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from testbed.core.config.fields import Section
from testbed.tools.twin.report import Figure

Source = Literal["measured", "reported", "declared", "assumed"]
"""A radio's driver reports, and the calibrated bench's file declares."""

_DIGITS = 6


@dataclass(frozen=True)
class Entry:
    key: str
    value: Any
    """``None`` leaves the setting out."""
    source: Source
    note: str = ""

    def within(self, schema: type[Section]) -> "Entry":
        """Rounded, and at the nearest value that the simulator takes."""
        if not isinstance(self.value, int | float) or isinstance(self.value, bool):
            return self
        value = self.value
        for limit in schema.model_fields[self.key].metadata:
            bounds = {name: getattr(limit, name, value) for name in ("ge", "le")}
            value = type(value)(min(max(value, bounds["ge"]), bounds["le"]))
        if value != self.value:
            note = f"{self.value:.4g} is beyond the simulator's range"
            return Entry(self.key, value, "assumed", note)
        exact = self.source == "declared" or isinstance(value, int)
        return self if exact else replace(self, value=rounded(value))


def rounded(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}") or 0.0


def measured(key: str, figure: Figure, shift: float = 0.0, note: str = "") -> Entry:
    notes = [f"+- {figure.uncertainty:.2g}"] * bool(figure.uncertainty) + [note] * bool(note)
    return Entry(key, figure.value + shift, "measured", ", ".join(notes))


def lacking(key: str, step: str, value: Any = None) -> Entry:
    return Entry(key, value, "assumed", f"the calibration lacks it; run the step '{step}'")
