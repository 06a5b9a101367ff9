"""What a round's shots show of each radio, for people to look at. The link steers by none of it."""

import math

import numpy as np

from testbed.core.units import Array


class Gauges:
    """A round's first data shot is kept, as a repeat would hide why it was needed."""

    def __init__(self, devices: int) -> None:
        self.phases_deg: Array = np.full(devices, np.nan)
        """Of each device's check pilots against those of all; NaN if it sent none coherently."""
        self.spectrum: Array | None = None
        """The server's, over its noise."""

    def note_checks(self, devices: Array, checks: Array) -> None:
        """``checks`` is complex ``[2, devices]``: the head and the tail of a shot."""
        own = (checks * checks.sum(axis=1, keepdims=True).conj()).sum(axis=0)
        first = np.isnan(self.phases_deg[devices])
        self.phases_deg[devices[first]] = np.angle(own[first], deg=True)

    def note_spectrum(self, powers: Array, noise_power: float) -> None:
        if self.spectrum is None:
            self.spectrum = powers / (noise_power or math.nan)
