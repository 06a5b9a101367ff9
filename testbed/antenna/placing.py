"""Positions for a beam that is given: each antenna in turn takes its best place."""

import math
from collections.abc import Sequence

import numpy as np

from testbed.antenna.problem import Design, Problem, best_of, random_positions
from testbed.core.units import Array

_STARTS = 48
_SWEEPS = 12
_POINTS_PER_WAVELENGTH = 32


def place(
    problem: Problem, rng: np.random.Generator, effort: float, warm: Sequence[Design] = ()
) -> Design:
    """A weight stays with its antenna, and antennas keep their order. The result is no worse than
    where they stand, or than any warm start."""
    beam = problem.beam
    assert beam is not None
    if problem.field is None:
        return problem.judged(problem.positions_m, beam)
    starts = [problem.positions_m, *(design.positions_m for design in warm)]
    starts += list(random_positions(problem.rail, rng, math.ceil(_STARTS * effort)))
    return best_of(problem.judged(_settled(problem, beam, start), beam) for start in starts)


def _settled(problem: Problem, beam: Array, start_m: Array) -> Array:
    field, rail, positions_m = problem.field, problem.rail, start_m.copy()
    assert field is not None
    parts = field.at(positions_m) * beam.conj()
    for _ in range(_SWEEPS):
        before_m = positions_m.copy()
        for antenna, weight in enumerate(beam.conj()):
            ends_m = np.r_[-rail.min_spacing_m, positions_m, rail.length_m + rail.min_spacing_m]
            low_m, high_m = ends_m[[antenna, antenna + 2]] + rail.min_spacing_m * np.array([1, -1])
            count = math.ceil(_POINTS_PER_WAVELENGTH * (high_m - low_m) / field.wavelength_m)
            if count < 1:
                continue
            points_m = np.r_[positions_m[antenna], np.linspace(low_m, high_m, count + 1)]
            own = weight * field.at(points_m)
            others = parts.sum(axis=-1) - parts[..., antenna]
            gains = np.sum(np.abs(others[..., None] + own) ** 2, axis=1).T
            best = problem.objective.select(gains)[1].argmin()
            positions_m[antenna], parts[..., antenna] = points_m[best], own[..., best]
        if np.array_equal(before_m, positions_m):
            break
    return positions_m
