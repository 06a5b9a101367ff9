"""Each user's paths, from noisy samples of its channel along a line.

Paths are added one at a time at the peak of the residual's spectrum, and all angles are then
refined together by Gauss-Newton with the amplitudes projected out. A user stops at the first path
that explains no more than noise would.
"""

import math

import numpy as np

from testbed.antenna.problem import Field
from testbed.core.units import Array

_MOST_PATHS = 20
_POINTS_PER_LOBE = 8
_REFINEMENTS = 8
_LEAST_NOISE = 1e-6
_SIGNIFICANCE = 2.0
"""Times ln(samples): noise alone gives a peak of about once that."""


def fit_paths(positions_m: Array, samples: Array, errors: Array, wavelength_m: float) -> Field:
    """From ``samples``, complex ``[users, positions]``, with error powers ``[users]``."""
    users, count = samples.shape
    radians = math.tau / wavelength_m * positions_m
    lobes = np.ptp(radians) / math.pi + 1
    most = max(min(_MOST_PATHS, math.ceil(lobes) + 2, count // 2), 1)
    grid = np.linspace(-1, 1, math.ceil(_POINTS_PER_LOBE * lobes))
    transform = np.exp(-1j * np.outer(radians, grid))
    rms = np.sqrt(np.mean(np.abs(samples) ** 2, axis=1)) + 1e-100
    samples, noise = samples / rms[:, None], np.clip(errors / rms**2, _LEAST_NOISE, 1.0)

    amplitudes, cosines = np.zeros((users, most), complex), np.zeros((users, most))
    growing, residuals = np.arange(users), samples
    for paths in range(1, most + 1):
        peaks = grid[np.abs(residuals @ transform).argmax(axis=1)]
        guess = np.c_[cosines[growing, : paths - 1], peaks]
        found, weights, left = _refined(radians, samples[growing], guess, noise[growing] * paths)
        floor = np.maximum(noise[growing], _energy(left) / max(count - 1.5 * paths, 1) / 2)
        explained = _energy(residuals) - _energy(left)
        real = (explained > _SIGNIFICANCE * math.log(count) * floor) | (paths == 1)
        growing, residuals = growing[real], left[real]
        if not len(growing):
            break
        cosines[growing, :paths], amplitudes[growing, :paths] = found[real], weights[real]
        used = paths
    return Field((amplitudes * rms[:, None])[:, None, :used], cosines[:, :used], wavelength_m)


def _refined(
    radians: Array, samples: Array, cosines: Array, ridge: Array
) -> tuple[Array, Array, Array]:
    """Cosines, amplitudes and residuals. The ridge keeps close paths from cancelling hugely."""
    identity = np.eye(cosines.shape[1])

    def projected(cosines: Array) -> tuple[Array, Array, Array, Array, Array]:
        basis = np.exp(1j * radians[:, None] * cosines[:, None])
        adjoint = basis.conj().mT
        inverse = np.linalg.solve(adjoint @ basis + ridge[:, None, None] * identity, adjoint)
        weights = (inverse @ samples[..., None])[..., 0]
        left = samples - (basis @ weights[..., None])[..., 0]
        return basis, inverse, weights, left, _energy(left) + ridge * _energy(weights)

    damping = np.full(len(samples), 1e-3)
    for _ in range(_REFINEMENTS):
        basis, inverse, weights, left, cost = projected(cosines)
        slopes = 1j * radians[:, None] * basis * weights[:, None]
        downhill = (slopes.conj().mT @ left[..., None]).real
        curvature = (slopes.conj().mT @ (slopes - basis @ (inverse @ slopes))).real
        curvature += identity * (damping[:, None, None] * np.abs(curvature) + 1e-9)
        tried = np.clip(cosines + np.linalg.solve(curvature, downhill)[..., 0], -1, 1)
        better = projected(tried)[4] < cost
        cosines = np.where(better[:, None], tried, cosines)
        damping *= np.where(better, 0.3, 30)
    return cosines, *projected(cosines)[2:4]


def _energy(values: Array) -> Array:
    return np.sum(np.abs(values) ** 2, axis=-1)
