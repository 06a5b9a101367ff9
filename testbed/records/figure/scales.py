"""Linear or logarithmic axes, and their ticks."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

from testbed.core.errors import InputError
from testbed.records.figure.wording import quantity

Scale = Literal["auto", "linear", "log"]

_LEAST_X_RATIO = 8
_LEAST_Y_RATIO = 30
_LEAST_TICK_GAP = 0.09
"""Of the axis's length."""


def x_is_logarithmic(scale: Scale, key: str, values: Sequence[float]) -> bool:
    """By itself, if that spreads the swept values more evenly."""
    if scale != "auto":
        return _as_asked(scale, "--x-scale", values)
    if not _spans(key, values, _LEAST_X_RATIO) or len(set(values)) < 3:
        return False
    return _gaps(values, True).max() < _gaps(values, False).max()


def y_is_logarithmic(scale: Scale, key: str, values: Sequence[float], signed: bool) -> bool:
    """By itself, for a result that spans orders of magnitude."""
    if scale != "auto":
        return _as_asked(scale, "--y-scale", values)
    is_share = key in ("final_accuracy", "final_r2")
    return not (signed or is_share) and _spans(key, values, _LEAST_Y_RATIO)


def tick_swept(axis: Axis, values: Sequence[float], logarithmic: bool, at_values: bool) -> None:
    """At the swept values themselves, where their labels have room."""
    if at_values and (len(set(values)) == 1 or _gaps(values, logarithmic).min() > _LEAST_TICK_GAP):
        axis.set_ticks(sorted(set(values)))
        axis.set_major_formatter(FuncFormatter(_plain))
        axis.set_minor_locator(NullLocator())
    elif logarithmic:
        tick_logarithmic(axis, values)
    else:
        whole = all(isinstance(value, int) for value in values)
        axis.set_major_locator(MaxNLocator("auto", integer=whole, steps=[1, 2, 5, 10]))


def tick_logarithmic(axis: Axis, values: Sequence[float]) -> None:
    """Powers of ten alone would leave a short axis with one label, or none."""
    if max(values) < 100 * min(values):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(_plain))
        axis.set_minor_formatter(NullFormatter())


def _plain(value: float, _place: int) -> str:
    digits, _, power = f"{value:.5g}".partition("e")
    if not power:
        return digits.replace("-", "\N{MINUS SIGN}")
    factor = "" if digits == "1" else rf"{digits}{{\times}}"
    return f"${factor}10^{{{int(power)}}}$"


def _as_asked(scale: Scale, flag: str, values: Sequence[float]) -> bool:
    if scale == "log" and min(values) <= 0:
        raise InputError(f"{flag} log: {min(values):g} has no place on it; use {flag} linear")
    return scale == "log"


def _spans(key: str, values: Sequence[float], ratio: float) -> bool:
    return not quantity(key)[1].startswith("dB") and 0 < ratio * min(values) <= max(values)


def _gaps(values: Sequence[float], logarithmic: bool) -> np.ndarray:
    places = np.unique(np.log(np.array(values, float)) if logarithmic else np.array(values, float))
    return np.diff(places) / np.ptp(places)
