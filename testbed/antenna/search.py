"""The default solver: many descents, of which the better half goes on, again and again.

In each generation every survivor's children get an antenna moved to where it would help most, or
a shaken beam, and descend; the best replaces its parent if it is better. Lines never mix, which
keeps them apart. The work is counted in steps, so the result depends on the seed alone.
"""

import math
from collections.abc import Sequence

import numpy as np

from testbed.antenna.descent import Landscape, Population
from testbed.antenna.polish import polish
from testbed.antenna.problem import Design, Problem, best_of, made_feasible, random_positions
from testbed.core.seeds import complex_normal
from testbed.core.units import Array

_BROOD = 64
_FIRST_BROODS = 6
_GENERATIONS = 50
_STEPS = 48
_FINALISTS = 4
_POINTS_PER_WAVELENGTH = 12


def search(
    problem: Problem, rng: np.random.Generator, effort: float, warm: Sequence[Design] = ()
) -> Design:
    """The time is in proportion to ``effort``. The result is no worse than any warm start."""
    landscape = Landscape(problem)
    starts = [problem.adopted(design) for design in warm]
    broods = [_founders(landscape, rng) for _ in range(math.ceil(_FIRST_BROODS * effort))]
    if starts:
        positions_m = np.array([start.positions_m for start in starts])
        beams = np.array([start.beam for start in starts])
        broods.append(landscape.descend(positions_m, beams, np.full(len(starts), 0.1), _STEPS))
    lines = Population(*map(np.concatenate, zip(*(vars(b).values() for b in broods), strict=True)))
    for size in np.geomspace(_BROOD * max(effort, 0.25), _FINALISTS, round(_GENERATIONS * effort)):
        lines = lines[np.argsort(lines.r, kind="stable")[: round(size)]]
        parents = np.resize(rng.permutation(len(lines.r)), _BROOD)
        children = _children(landscape, lines[parents], rng)
        for child, parent in enumerate(parents):
            if children.r[child] < lines.r[parent]:
                lines.r[parent] = children.r[child]
                lines.beams[parent] = children.beams[child]
                lines.positions_m[parent] = children.positions_m[child]
    finalists = np.argsort(lines.r, kind="stable")[
        : min(_FINALISTS, math.ceil(_FINALISTS * effort))
    ]
    designs = [problem.judged(lines.positions_m[k], lines.beams[k]) for k in finalists]
    return best_of([*starts, *(polish(problem, design) for design in designs)])


def _founders(landscape: Landscape, rng: np.random.Generator) -> Population:
    problem = landscape.problem
    positions_m = np.tile(problem.positions_m, (_BROOD, 1))
    if problem.field:
        positions_m[4:] = random_positions(problem.rail, rng, _BROOD - 4)
    beams = complex_normal(rng, positions_m.size).reshape(positions_m.shape)
    heat = rng.uniform(0.3, 1.0, _BROOD)
    return landscape.descend(positions_m, beams, heat, _STEPS, kept=np.sqrt(rng.random(_BROOD)))


def _children(landscape: Landscape, parents: Population, rng: np.random.Generator) -> Population:
    positions_m, beams = parents.positions_m, parents.beams
    shakes = rng.uniform(0.2, 1.2, (_BROOD, 1)) / math.sqrt(beams.shape[1])
    if landscape.problem.field:
        shakes[_BROOD // 4 :] = 0
        for movers in (slice(_BROOD // 8, None), slice(_BROOD * 5 // 8, None)):
            positions_m[movers], beams[movers] = _relocated(landscape, parents[movers], rng)
    beams = beams + shakes * complex_normal(rng, beams.size).reshape(beams.shape)
    heat = np.exp(rng.uniform(math.log(0.08), math.log(0.6), _BROOD))
    return landscape.descend(positions_m, beams, heat, _STEPS)


def _relocated(
    landscape: Landscape, members: Population, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Take one antenna from each member, and put it at a free point that the rest would welcome."""
    rail, field = landscape.problem.rail, landscape.problem.field
    assert field is not None
    positions_m, beams = members.positions_m.copy(), members.beams.copy()
    each = np.arange(len(beams))
    taken = np.argmin(np.abs(beams) * rng.exponential(size=beams.shape), axis=1)
    beams[each, taken] *= 1e-3
    stride = max(int(field.wavelength_m / _POINTS_PER_WAVELENGTH / landscape.grid_m[1]), 1)
    points_m = landscape.grid_m[::stride]
    appeal = landscape.appeal(positions_m, beams, 0.5, stride)
    clearances_m = np.abs(points_m - positions_m[..., None])
    left_m = clearances_m[each, taken].copy()
    clearances_m[each, taken] = np.inf
    free = (clearances_m.min(axis=1) > 0.6 * rail.min_spacing_m) & (left_m > field.wavelength_m / 4)
    chosen = np.argmax(np.abs(appeal) * (free + 1e-3) * rng.random(appeal.shape) ** 2, axis=1)
    positions_m[each, taken] = points_m[chosen]
    beams[each, taken] = np.exp(1j * np.angle(appeal[each, chosen])) / math.sqrt(beams.shape[1])
    order = np.argsort(positions_m, axis=1)
    ascending_m = np.take_along_axis(positions_m, order, axis=1)
    return made_feasible(rail, ascending_m), np.take_along_axis(beams, order, axis=1)
