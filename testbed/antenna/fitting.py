"""From a scan to the channel at any position.

Sounding k of user u on antenna n is exp(j phi_uk) c_n h_u(x_kn) + noise, with the drift phi and
the receive chains c unknown. The parked antenna gives a first phi, and the places that two
antennas both visited a first c. Then the paths, phi and c are each fitted in turn.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from testbed.antenna.paths import fit_paths
from testbed.antenna.problem import Field
from testbed.antenna.scan import Scan
from testbed.core.array_rig import ArraySounding
from testbed.core.units import Array

_PASSES = 3
_SAME_PLACE_WAVELENGTHS = 0.02
_MODEL_ERROR = 1e-3
"""Of a user's power: no user is trusted beyond this, however strong."""


@dataclass(frozen=True)
class Fit:
    field: Field
    """Without fading, and each user's up to a phase."""
    chains: Array
    """c, complex ``[antennas]``, of unit rms."""

    def faded(self, rician_k: float) -> Field:
        """The modes of a field whose paths each fade with this K: its mean, then every path."""
        if math.isinf(rician_k):
            return self.field
        amplitudes, scattered = self.field.amplitudes, 1 / (rician_k + 1)
        alone = amplitudes * np.eye(amplitudes.shape[-1])
        modes = [math.sqrt(1 - scattered) * amplitudes, math.sqrt(scattered) * alone]
        return replace(self.field, amplitudes=np.concatenate(modes, axis=1))

    def tracked(self, rician_k: float, positions_m: Array, sounding: ArraySounding) -> Field:
        """This round's field, as the linear least-mean-square estimate from one sounding.

        Angles outlast fades, so only the amplitudes are estimated anew.
        """
        field = self.faded(rician_k)
        modes = field.at(positions_m) * self.chains
        covariance = modes.mT @ modes.conj()
        noise = sounding.error_powers + _MODEL_ERROR * _power(sounding.channels, 1) + 1e-100
        covariance += noise[:, None, None] * np.eye(len(positions_m))
        weights = modes.conj() @ np.linalg.solve(covariance, sounding.channels[..., None])
        return replace(field, amplitudes=weights.mT @ field.amplitudes)

    def aligned(self, scan: Scan) -> Array:
        """The scan with its drift and chains taken out, ``[devices, soundings, antennas]``."""
        return _without_drift(scan, _predicted(self.field, scan) * self.chains) / self.chains


def fit_scan(scan: Scan, wavelength_m: float) -> Fit:
    users, errors = len(scan.channels), scan.error_powers
    powers = _power(scan.channels, (1, 2)) + 1e-100
    parked = scan.channels[..., :1]
    ratios = scan.channels * np.exp(-1j * np.angle(parked))
    # The reference's own noise turns the ratios, the more so where it stands in a null.
    blurred = errors * (1 + powers / (2 * _power(parked, (1, 2)) + 1e-100))
    trust = 1 / (blurred + _MODEL_ERROR * powers)

    chains = _first_chains(scan.positions_m / wavelength_m, ratios * np.sqrt(trust)[:, None, None])
    moving = (ratios / chains)[..., 1:].reshape(users, -1)
    field = fit_paths(scan.positions_m[:, 1:].ravel(), moving, blurred, wavelength_m)
    aligned = ratios
    for _ in range(_PASSES):
        predicted = _predicted(field, scan)
        chains = np.einsum("u,ukn->n", trust, aligned * predicted.conj())
        chains /= np.einsum("u,ukn->n", trust, np.abs(predicted) ** 2) + 1e-100
        chains = np.where(chains == 0, 1, chains)
        chains /= math.sqrt(_power(chains, 0))
        aligned = _without_drift(scan, predicted * chains)
        samples = (aligned / chains).reshape(users, -1)
        field = fit_paths(scan.positions_m.ravel(), samples, errors, wavelength_m)
    return Fit(field, chains)


def _first_chains(places: Array, ratios: Array) -> Array:
    """Each moving antenna's chain over the first one's; equal where two share no place."""
    chains = np.ones(places.shape[1], complex)
    for n in range(2, len(chains)):
        apart = np.abs(np.subtract.outer(places[:, n], places[:, n - 1]))
        ours, theirs = np.nonzero(apart < _SAME_PLACE_WAVELENGTHS)
        ahead, behind = ratios[:, ours, n], ratios[:, theirs, n - 1]
        chains[n] = chains[n - 1]
        if product := np.vdot(behind, ahead):
            chains[n] *= product / abs(product) * np.linalg.norm(ahead) / np.linalg.norm(behind)
    return chains


def _predicted(field: Field, scan: Scan) -> Array:
    return field.at(scan.positions_m.ravel()).reshape(scan.channels.shape)


def _without_drift(scan: Scan, predicted: Array) -> Array:
    drift = np.angle(np.sum(scan.channels * predicted.conj(), axis=-1, keepdims=True))
    return scan.channels * np.exp(-1j * drift)


def _power(values: Array, axis: int | tuple[int, ...]) -> Array:
    return np.mean(np.abs(values) ** 2, axis=axis)
