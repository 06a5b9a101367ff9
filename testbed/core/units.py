"""Decibels, the array type, and arrays in records. Shapes and dtypes are given in docstrings."""

import math
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]

_SMALLEST_POWER = 1e-30


def db(power: float) -> float:
    """A power ratio in decibels; zero gives -300 so that the result fits in JSON."""
    return 10 * math.log10(max(power, _SMALLEST_POWER))


def from_db(decibels: float) -> float:
    return 10 ** (decibels / 10)


def amplitude(decibels: float) -> float:
    return 10 ** (decibels / 20)


def watts(power_dbm: float) -> float:
    return from_db(power_dbm - 30)


def dbm(power_w: float) -> float:
    return db(power_w) + 30


def in_tenths(values: Array) -> list[float | None]:
    """For a record, in which what was not measured is ``None``."""
    return [x if math.isfinite(x) else None for x in np.round(values.astype(float), 1).tolist()]


def levels_db(powers: Array) -> list[float | None]:
    """Power ratios, for a record. Zero was not measured."""
    return in_tenths(10 * np.log10(np.where(powers > 0, powers, np.nan)))


def pairs(values: Array) -> list[Any]:
    """Complex numbers as ``[real, imaginary]``, for a record."""
    return np.stack([values.real, values.imag], axis=-1).tolist()


def from_pairs(listed: list[Any]) -> Array:
    return np.array(listed, float).view(complex)[..., 0]


def energy(values: Array) -> float:
    """The sum of squared magnitudes, accumulated in double precision."""
    return float(np.sum(np.abs(values) ** 2, dtype=np.float64))


def phasors(angles_rad: Array) -> Array:
    """exp(j angle) as complex64, for angles of no more than some hundred turns."""
    angles = np.asarray(angles_rad, np.float32)
    result = np.empty(angles.shape, np.complex64)
    np.cos(angles, out=result.real)
    np.sin(angles, out=result.imag)
    return result
