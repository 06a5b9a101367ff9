"""The kinds of noise that make up each oscillator's Allan deviation, by maximum likelihood.

A radio's phase is its own less the server's, plus the reading's noise. At w radians a block, an
oscillator's phase has the density a / w^2 + b / w^3 + c / w^4: a walk of the phase, flicker, and
a walk of the frequency. The cosine transform of the phase's steps has nearly independent terms,
whose covariance between the radios is linear in all of these, so Fisher scoring finds them.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.optimize import nnls

from testbed.core.units import Array

WALK, FLICKER, WANDER, _READING = range(4)

_HIGHEST_RAD = math.pi / 4
_HANN_BANDWIDTH = 0.75
"""Of a window of two blocks, as a share of the blocks' rate."""
_FLICKER_ENDS_S = 1e-3
"""The shortest time constant in ``simulation.frequency_flicker_ppb``."""
_ITERATIONS = 16
_PLAINLY_LIKELIER = 4.0
_FAINTEST = 1e-14

_Model = dict[int, str]
"""For each kind, 'absent', 'alike' or 'own'."""


@dataclass(frozen=True)
class PowerLaws:
    levels: Array
    """a, b and c, ``[radios + 1, 3]``, with the server's last."""
    errors: Array
    """Their standard errors."""
    noise: Array
    """The variance of each radio's readings."""


def fit_power_laws(radians: Array, block_s: float, free: bool) -> PowerLaws:
    """From ``[captures, radios, blocks]``. Locked oscillators walk in phase alone.

    Each kind of noise is absent, alike in all oscillators, or each one's own: the simplest of these
    that the readings allow, by Akaike's criterion. Levels cannot be negative, so a kind that is
    not there would otherwise add to every radio.
    """
    spectra, radios = _Spectra(radians, block_s), radians.shape[1]
    prices = {"absent": 0.0, "alike": _PLAINLY_LIKELIER, "own": _PLAINLY_LIKELIER + radios + 1}

    def scored(model: _Model) -> tuple[float, PowerLaws, _Model]:
        laws, likelihood = spectra.fit(model)
        return likelihood - sum(prices[way] for way in model.values()), laws, model

    kinds = (FLICKER, WANDER, WALK) if free else (WALK,)
    best = scored(dict.fromkeys(kinds, "own" if radios > 1 else "alike"))
    for way in ("alike", "absent"):
        for kind in kinds:
            if best[2][kind] != way and (kind, way) != (WALK, "absent"):
                best = max(best, scored(best[2] | {kind: way}), key=lambda one: one[0])
    return best[1]


class _Spectra:
    def __init__(self, radians: Array, block_s: float) -> None:
        steps = np.diff(radians)
        self._captures, self._radios, count = steps.shape
        terms = fft.dct(steps, norm="ortho")
        # A steady drift fills the first term, and a known share of the other odd ones.
        ramp = fft.dct(np.arange(count, dtype=float), norm="ortho")
        terms -= terms[..., 1:2] * ramp / ramp[1]
        kept = np.arange(2, round(count * _HIGHEST_RAD / math.pi))
        terms, w = terms[..., kept], math.pi * kept / count
        self._seen = np.einsum("cif,cjf->fij", terms, terms) / self._captures
        window = np.sinc(w / math.pi) / (1 - (w / math.pi) ** 2)
        self._shapes = (2 * np.sin(w / 2) * window) ** 2 * w ** -np.array([[2.0], [3], [4], [0]])
        self._shapes[FLICKER] *= np.arctan2(block_s, w * _FLICKER_ENDS_S) / (math.pi / 2)
        self._shapes[_READING] += 4 * _HANN_BANDWIDTH / count  # The first and the last reading.

    def fit(self, model: _Model) -> tuple[PowerLaws, float]:
        """Also gives the log-likelihood."""
        radios = self._radios
        sources = [
            (end, kind, kind * (radios + 1) + end * (way == "own"))
            for kind, way in (model | {_READING: "own"}).items()
            for end in range(radios + (kind != _READING))
            if way != "absent"
        ]
        end, kind, parameter = np.array(sources).T
        ties = (parameter[:, None] == np.unique(parameter)).astype(float)
        reach, shapes = np.vstack([np.eye(radios), np.ones(radios)])[end], self._shapes[kind]
        powers = np.maximum(np.diagonal(self._seen, axis1=1, axis2=2).mean(axis=1), _FAINTEST)
        covariance = powers[:, None, None] * np.eye(radios)
        values = np.zeros(len(end))
        for iteration in range(_ITERATIONS):
            pulled = reach @ np.linalg.inv(covariance)
            information = np.einsum("pf,qf,fpq->pq", shapes, shapes, (pulled @ reach.T) ** 2)
            evidence = np.einsum("pf,fp->p", shapes, np.sum(pulled @ self._seen * pulled, axis=2))
            information = ties.T @ information @ ties
            found = ties @ _least_at_or_above_zero(information, evidence @ ties)
            values = (values + found) / 2 if iteration else found
            covariance = reach.T * (values * shapes.T)[:, None] @ reach
            covariance += _FAINTEST * np.eye(radios)
        misfit = np.trace(np.linalg.solve(covariance, self._seen), axis1=1, axis2=2)
        likelihood = -self._captures / 2 * np.sum(np.linalg.slogdet(covariance)[1] + misfit)

        scale = np.sqrt(information.diagonal())
        spread = np.linalg.pinv(information / np.outer(scale, scale)).diagonal()
        table = np.zeros((2, radios + 1, 4))
        table[:, end, kind] = found, ties @ (np.sqrt(2 / self._captures * spread) / scale)
        noise = _HANN_BANDWIDTH * table[0, :radios, _READING]
        return PowerLaws(table[0, :, :_READING], table[1, :, :_READING], noise), float(likelihood)


def _least_at_or_above_zero(matrix: Array, vector: Array) -> Array:
    """The x >= 0 that minimises x M x - 2 v x."""
    scale = np.sqrt(matrix.diagonal())
    root = np.linalg.cholesky(matrix / np.outer(scale, scale) + 1e-10 * np.eye(len(scale)))
    solution, _ = nnls(root.T, np.linalg.solve(root, vector / scale), maxiter=100 * len(scale))
    return solution / scale
