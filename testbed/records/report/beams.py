"""An array's beam pattern, from a run's last beam and what the run knew of its channel."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from testbed.core.config.array import wavelength_m
from testbed.core.errors import InputError
from testbed.core.units import Array, from_pairs
from testbed.records.checkpoint import Checkpoint
from testbed.records.report.runs import Run

LEAST_SHARE = 0.2
"""Of a device's power, for a path to count as one of its directions."""

_FADINGS_WITH_ANGLES = ("rayleigh", "rician", "none")
_POINTS_PER_WAVELENGTH = 40


@dataclass(frozen=True)
class Pattern:
    """The server takes q^H y, and a wave at the angle theta to the antennas' line reaches antenna n
    as c_n exp(j 2 pi x_n cos(theta) / lambda), where c is its receive chain."""

    round: int
    wavelengths: Array
    """x / lambda, ``[antennas]``."""
    weights: Array
    """conj(q) c, at unit norm. N antennas in phase then have the gain N."""
    directions: list[tuple[int, float]]
    """Devices, and the angles in degrees of their strong paths."""

    @property
    def angles_deg(self) -> Array:
        """Close enough for its narrowest lobe."""
        return np.linspace(0, 180, 721 + int(_POINTS_PER_WAVELENGTH * np.ptp(self.wavelengths)))

    def gains_db(self, angles_deg: Array) -> Array:
        turns = np.outer(np.cos(np.radians(angles_deg)), self.wavelengths)
        return 20 * np.log10(np.abs(np.exp(1j * math.tau * turns) @ self.weights) + 1e-15)


def pattern_of(run: Run) -> Pattern | None:
    """There is none where the receive chains' phases are unknown, or the channel has no angles."""
    if not (aimed := run.last_beam):
        return None
    index, positions_m, beam = aimed
    weights, directions = from_pairs(beam).conj(), []
    if fit := _stored_fit(run):
        weights = weights * from_pairs(fit["chains"])
        powers = np.sum(np.abs(from_pairs(fit["amplitudes"])) ** 2, axis=1)
        angles_deg = np.degrees(np.arccos(np.clip(fit["cosines"], -1, 1)))
        strong = np.argwhere(powers > LEAST_SHARE * powers.sum(axis=1, keepdims=True))
        directions = [(int(device), float(angles_deg[device, path])) for device, path in strong]
    elif (
        run.description.get("link", {}).get("channel") not in ("ideal", "overlay")
        or run.settings["channel.fading"] not in _FADINGS_WITH_ANGLES
    ):
        return None
    carrier_hz = run.settings.get("bench.carrier_hz") or run.settings["link.carrier_hz"]
    wavelengths = np.array(positions_m) / wavelength_m(carrier_hz)
    return Pattern(index, wavelengths, weights / np.linalg.norm(weights), directions)


def _stored_fit(run: Run) -> dict[str, Any] | None:
    """From its scan, or from the perfect knowledge of ``ideal``."""
    with suppress(InputError, OSError):
        state = Checkpoint.read(run.path / "checkpoint.safetensors").uplink
        return state.get("steering", {}).get("fit")
    return None
