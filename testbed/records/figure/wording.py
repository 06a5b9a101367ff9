"""A figure's labels: the field's words with units, unless the user gives others."""

from collections.abc import Sequence
from typing import Any

from testbed.core.errors import InputError, one_line
from testbed.records.figure.lines import Chart, Line
from testbed.records.figure.points import is_number
from testbed.records.metrics import in_words, loss_in_words

_UNITS = {
    "_dbm_per_hz": "dBm/Hz",
    "_m_per_s": "m/s",
    "_wavelengths": "wavelengths",
    "_samples": "samples",
    "_dbm": "dBm",
    "_dbc": "dBc",
    "_db": "dB",
    "_deg": "degrees",
    "_ppm": "ppm",
    "_ppb": "ppb",
    "_hz": "Hz",
    "_s": "s",
    "_m": "m",
    "_j": "J",
}
_WORDS = {
    "snr": "SNR",
    "aggregation_nmse": "aggregation NMSE",
    "tx_power": "transmit power",
    "noise_psd": "noise density",
    "rician_k": "Rician K",
    "energy": "energy of all devices",
    "elapsed": "elapsed time",
    "travel": "travel time",
    "wall": "wall time",
}


def quantity(key: str) -> tuple[str, str]:
    """Its name in words, and its unit if it has one."""
    name = key.rpartition(".")[2]
    ending = next((ending for ending in _UNITS if name.endswith(ending)), "")
    name = name.removesuffix(ending)
    return _WORDS.get(name, name.replace("_", " ")), _UNITS.get(ending, "")


class Wording:
    """``renamed`` has texts of the form ``VALUE=TEXT`` or ``KEY=VALUE=TEXT``."""

    def __init__(self, chart: Chart, renamed: Sequence[str] = ()) -> None:
        self._chart = chart
        self._own = {}
        for text in renamed:
            origin, grid = f"--label {text}", chart.grid
            name, _, words = text.partition("=")
            if any(f".{key}".endswith(f".{name}") for key in grid.values) and "=" in words:
                value, _, words = words.partition("=")
                name = f"{name}={value}"
            if not words:
                raise InputError(f"{origin}: write it as VALUE=TEXT, such as vanilla=Baseline")
            self._own[grid.choice(name, origin)] = words

    @property
    def x_label(self) -> str:
        return _with_unit(*quantity(self._chart.x))

    @property
    def y_label(self) -> str:
        chart = self._chart
        words, unit = quantity(chart.y.removeprefix("final_"))
        if chart.y == "final_loss":
            words = loss_in_words(point.record for point in chart.grid.points)
        elif chart.y.startswith("final_"):
            words = in_words(chart.y.removeprefix("final_") if not unit else words)
        if chart.against:
            return f"{_with_unit(words, unit)},\ndifference from {self.reference}"
        return _with_unit(words, unit)

    @property
    def reference(self) -> str:
        return self._settings(self._chart.against)

    def line(self, line: Line) -> str:
        """The only line of a figure is named after its scheme."""
        schemes = self._chart.grid.values.get("scheme", [])
        alone = {"scheme": schemes[0]} if len(schemes) == 1 else {}
        return self._settings(line.settings or alone)

    def value(self, key: str, value: Any) -> str:
        return one_line(self._own.get((key, value)) or self._chart.grid.names(key)[value])

    def setting(self, key: str, value: Any) -> str:
        """A name speaks for itself. A number or a switch needs its setting."""
        text = self.value(key, value)
        is_name = isinstance(value, str) and not value.startswith(("[", "{"))
        if is_name or (key, value) in self._own:
            return text
        words, unit = quantity(key)
        return f"{words} = {text} {unit if is_number(value) else ''}".rstrip()

    def _settings(self, settings: dict[str, Any]) -> str:
        return ", ".join(self.setting(key, value) for key, value in settings.items())


def _with_unit(words: str, unit: str) -> str:
    return one_line(words[:1].upper() + words[1:] + (f" ({unit})" if unit else ""))
