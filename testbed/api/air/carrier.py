"""What stands behind an open ``Air``."""

from typing import NamedTuple, Protocol

from testbed.core.sums import Sum
from testbed.core.units import Array


class Carried(NamedTuple):
    mean: Array
    """The estimate, ``[dimension]``, in the rows' own units."""
    weights: Array
    """Of each row in it, ``[devices]``."""
    result: Sum
    present: Array
    gradient_bound: float | None = None
    warnings: tuple[str, ...] = ()


class Carrier(Protocol):
    def carry(self, index: int, rows: Array) -> Carried:
        """One round, of finite ``[devices, dimension]``, which it leaves as they are."""

    def last_warnings(self) -> list[str]:
        """Of all rounds together."""
