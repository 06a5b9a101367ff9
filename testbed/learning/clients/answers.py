"""What a client's ``fit`` and ``evaluate`` return, checked. ``source`` starts a message."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from testbed.core.errors import InputError
from testbed.core.reports import MAX_EXAMPLES


def parts_of(answer: Any, first: str, source: str) -> tuple[Any, int, dict[str, float]]:
    """Its first part, its examples, and those of its metrics that are single numbers."""
    if not isinstance(answer, tuple | list) or len(answer) != 3:
        found = f"{len(answer)} values" if isinstance(answer, tuple) else type(answer).__name__
        raise InputError(f"{source} {found}; return ({first}, num_examples, metrics)")
    examples, metrics = number(answer[1]), {} if answer[2] is None else answer[2]
    if examples is None or not examples.is_integer() or not 0 <= examples <= MAX_EXAMPLES:
        raise InputError(
            f"{source} {answer[1]!r:.60} as num_examples; "
            f"return a whole number from 0 to {MAX_EXAMPLES:,}"
        )
    if not isinstance(metrics, Mapping):
        raise InputError(f"{source} a {type(metrics).__name__} as metrics; return a dict")
    numbers = {str(name): number(value) for name, value in metrics.items()}
    return answer[0], int(examples), {k: one for k, one in numbers.items() if one is not None}


def number(value: Any) -> float | None:
    """Also of NumPy's and torch's arrays of one entry."""
    if getattr(value, "ndim", 0):
        return number(value.item()) if math.prod(value.shape) == 1 else None
    if isinstance(value, str | bytes | bool | np.bool_):
        return None
    with suppress(TypeError, ValueError, OverflowError):
        return float(value)
    return None
