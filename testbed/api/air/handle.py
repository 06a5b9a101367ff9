"""An open bench, as its user holds it."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from testbed.api.air.carrier import Carrier
from testbed.core.errors import BenchError, InputError
from testbed.core.units import Array


class Air:
    """An open bench. ``open_air`` makes it, and each ``mean`` or ``sum`` is one round."""

    def __init__(self, carrier: Carrier, devices: int, dimension: int) -> None:
        self._carrier: Carrier | None = carrier
        self.devices: int = devices
        """The number of vectors in a sum."""
        self.dimension: int = dimension
        """The length of each vector."""
        self.rounds: int = 0
        """The rounds so far. One that failed on the bench counts too."""
        self.airtime_s: float = 0.0
        """The airtime of all rounds so far, with their pilots."""
        self.energy_j: Array = np.zeros(devices)
        """The energy that each device has sent so far, ``[devices]``."""
        self.weights: Array = np.zeros(devices)
        """The weight of each row in the latest result; 0 for a device that stayed silent."""
        self.absent: list[int] = []
        """The devices that the bench left out of the latest round."""
        self.gradient_bound: float | None = None
        """The G_max that an experiment's scheme was last told."""

    def mean(self, vectors: ArrayLike) -> Array:
        """Send real ``[devices, dimension]``, a row from each device, and return the estimate of
        their mean, ``[dimension]``."""
        return self._round(vectors)

    def sum(self, vectors: ArrayLike) -> Array:
        """The same as ``mean``, times the number of devices that are present."""
        mean = self._round(vectors)
        present = self.devices - len(self.absent)
        self.weights = self.weights * present
        return mean * present

    def _round(self, vectors: ArrayLike) -> Array:
        if self._carrier is None:
            raise BenchError("the bench is closed; sum inside the `with open_air(...)` block")
        rows = self._checked(vectors)
        self.rounds += 1
        carried = self._carrier.carry(self.rounds, rows)
        self.airtime_s += carried.result.airtime_s
        if carried.result.energies_j is not None:
            self.energy_j = self.energy_j + carried.result.energies_j
        self.weights, self.gradient_bound = carried.weights, carried.gradient_bound
        self.absent = np.flatnonzero(~carried.present).tolist()
        for text in carried.warnings:
            warnings.warn(text, RuntimeWarning, stacklevel=3)
        return carried.mean

    def _checked(self, vectors: ArrayLike) -> Array:
        shape = self.devices, self.dimension
        try:
            rows = np.asarray(vectors)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"vectors must make one array of shape {shape}; give rows of one length, and a "
                f"tensor as tensor.detach().float().cpu() ({error!s:.200})"
            ) from error
        if rows.shape != shape or rows.dtype.kind not in "biuf":
            remedy = "give a flat row for each device"
            if rows.dtype.kind == "c":
                remedy = "send a complex value as two real ones"
            raise InputError(
                f"vectors must be real numbers of shape {shape}, not {rows.dtype} of shape "
                f"{rows.shape}; {remedy}"
            )
        if not (finite := np.isfinite(rows).all(axis=1)).all():
            raise InputError(
                f"vectors hold NaN or infinity, first in row {finite.argmin()}; send finite values"
            )
        return rows
