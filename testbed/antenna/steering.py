"""Aiming an array from pilots, on any bench."""

from dataclasses import dataclass
from typing import Any

from testbed.core.scheme import Scheme
from testbed.core.units import Array


@dataclass(frozen=True)
class Aim:
    beam: Array
    """q, complex ``[antennas]``, of unit norm: the server takes q^H y."""
    scheme: Scheme
    """Plans this round: the run's scheme, held to the solver's selection if that has its own."""
    details: dict[str, Any]
    """Fields for the round's record."""
