"""A beam from each round's sounding, for a scheme that does not steer, and the law that it leaves.

The beam maximises min over u of |q^H h_u|^2 / L_u. With the path gains for L, it lifts every
device out of its fade alike. All devices then share one law, as schemes that plan from statistics
assume. With equal L it is the usual max-min beam, which serves whoever is weakest.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import chndtr

from testbed.antenna.fades import Fades
from testbed.antenna.max_min import max_min_beams
from testbed.antenna.problem import Problem
from testbed.antenna.solvers import Solver
from testbed.core.array_rig import ArraySounding
from testbed.core.config.experiment import Experiment
from testbed.core.seeds import complex_normal, generator
from testbed.core.units import Array
from testbed.plugins.declarations import declared_by

_LEAST_GAIN = 1e-30
_RICIAN_KS = np.r_[0, np.geomspace(0.01, 1000, 200)]
_THRESHOLDS = np.linspace(0.05, 0.8, 31)
"""Of the rms gain: where schemes put theirs, and so where the law has to hold."""
_UNSEEN_MISS = 1e-5
"""Of laws that fit within this, the one that fades most is taken."""
_CLEARLY_BETTER = 1.26


def aims_each_round(experiment: Experiment) -> bool:
    array = experiment.array
    if array is None or array.beam or declared_by(experiment.scheme).steers:
        return False
    return array.follows_fades(bool(experiment.link.server_antennas))


class RoundBeams:
    """``here`` is the problem where the antennas stand, with soundings for its modes."""

    def __init__(self, solver: Solver, seed: int, here: Problem, favours_all: bool) -> None:
        self._solver, self._seed, self._here = solver, seed, here
        self._powers = np.maximum(np.mean(np.abs(here.channels) ** 2, axis=(1, 2)), _LEAST_GAIN)
        self._weights = np.sqrt(self._powers) if favours_all else np.ones(len(self._powers))
        self._kept: Array | None = None
        """On a still channel: the beam through which the path gains were measured."""

    def statistics(self, fades: Fades) -> tuple[Array, Array, float]:
        """A first beam, the mean gains through each fade's own beam, and the K of their law."""
        heard = fades.channels.swapaxes(0, 1)
        beams = self.of(heard, 0)
        outputs = np.einsum("fun,fn->fu", heard, beams.conj())
        if len(heard) == 1:
            self._kept = beams[0]
            return beams[0], np.abs(outputs[0]) ** 2, math.inf
        # A beam fits the pilots' noise too. Given an estimate, h is CN(trust x it, trust x error).
        trust = np.maximum(1 - fades.error_powers / self._powers, 1 / len(heard))
        draws = complex_normal(generator(self._seed, "beam statistics"), outputs.size)
        unseen = np.sqrt(trust * fades.error_powers) * draws.reshape(outputs.shape)
        gains = np.abs(trust * outputs + unseen) ** 2 + _LEAST_GAIN
        means = gains.mean(axis=0)
        return beams[0], means, nearest_rician_k(np.sqrt(gains / means).ravel())

    def next(self, sounding: ArraySounding, present: Array, round_index: int) -> Array:
        return self.of(sounding.channels[None], round_index, present)[0]

    def of(self, channels: Array, round_index: int, present: Array | None = None) -> Array:
        """``[soundings, devices, antennas]`` gives ``[soundings, antennas]``."""
        whom = slice(None) if present is None else present
        channels, weights = channels[:, whom], self._weights[whom]
        scaled = channels / weights[:, None]
        if not self._solver.own:
            return self._steadied(scaled, max_min_beams(scaled, self._solver.effort))
        here = replace(self._here, objective=replace(self._here.objective, sample_counts=weights))
        problems = (replace(here, channels=one[:, None]) for one in channels)
        beams = [self._solver.solve(one, self._seed, round_index).beam for one in problems]
        return self._steadied(scaled, np.array(beams))

    def _steadied(self, channels: Array, beams: Array) -> Array:
        """A still channel's beam stays until another is clearly better. Equally good beams differ
        in what they give the other devices, whose path gains would then be wrong."""
        if self._kept is None:
            return beams
        new, old = (
            np.abs(np.sum(channels * one.conj(), axis=-1)).min(axis=-1, keepdims=True) ** 2
            for one in (beams[:, None], self._kept)
        )
        return np.where(new > _CLEARLY_BETTER * old, beams, self._kept)


def nearest_rician_k(amplitudes: Array) -> float:
    """The K whose chances of a fade are nearest to those of these amplitudes, of unit rms."""
    seen = np.searchsorted(np.sort(amplitudes), _THRESHOLDS) / len(amplitudes)
    ks = _RICIAN_KS[:, None]
    outages = chndtr(2 * (ks + 1) * _THRESHOLDS**2, 2, 2 * ks)
    misses = np.sum((outages - seen) ** 2, axis=1)
    return float(_RICIAN_KS[np.argmax(misses <= misses.min() + _UNSEEN_MISS)])
