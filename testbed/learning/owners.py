"""Data that say which device holds each sample, under any names."""

import re
from numbers import Real
from typing import Any

import numpy as np

from testbed.core.errors import InputError
from testbed.core.units import Array


def checked_owners(origin: str, owners: Array | None, count: int) -> Array:
    """``[count]`` of numbers or of text."""
    if owners is None:
        raise InputError(
            f"{origin}: data.partition = 'given' needs the name or number of each sample's "
            "device; return (inputs, labels, devices)"
        )
    if owners.size != count or np.squeeze(owners).ndim > 1:
        raise InputError(
            f"{origin}: the devices are {list(owners.shape)}, for {count:,} samples; "
            "give one name or number for each"
        )
    owners = owners.ravel()
    if owners.dtype.kind == "S":
        owners = np.strings.decode(owners, errors="replace")
    if owners.dtype.kind == "O":
        listed = ["" if _is_missing(one) else one for one in owners.tolist()]
        are_numbers = all(isinstance(one, Real) for one in listed)
        owners = np.array(listed) if are_numbers else np.array(listed, object).astype(str)
    if owners.dtype.kind not in "buif":
        owners = np.strings.strip(owners.astype(str))
    missing = owners == "" if owners.dtype.kind == "U" else ~np.isfinite(owners)
    if missing.any():
        raise InputError(
            f"{origin}: sample {missing.argmax():,} has no device; name one, or drop the sample"
        )
    return owners


def numbered(owners: Array) -> tuple[list[Any], Array]:
    """The names in the devices' order, in which ``dev2`` comes before ``dev10``; and each
    sample's device."""
    found, places = np.unique(owners, return_inverse=True)
    names = found.tolist()
    if found.dtype.kind != "U":
        return names, places
    order = sorted(range(len(names)), key=lambda place: _in_parts(names[place]))
    return [names[place] for place in order], np.argsort(order)[places]


def _in_parts(name: str) -> list[Any]:
    parts: list[Any] = re.split("([0-9]+)", name)
    parts[1::2] = [(len(digits.lstrip("0")), digits.lstrip("0")) for digits in parts[1::2]]
    return parts


def _is_missing(name: Any) -> bool:
    """A table's empty cell is None, or a value that does not equal itself."""
    return name is None or str(name == name) != "True"
