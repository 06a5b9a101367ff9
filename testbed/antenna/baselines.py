"""What the paper compares with: random positions, positions from a grid, and a matched beam."""

from collections.abc import Callable, Sequence

import numpy as np

from testbed.antenna.descent import Landscape
from testbed.antenna.problem import Design, Problem, best_of, random_positions
from testbed.antenna.search import search
from testbed.core.units import Array

_POINTS_PER_WAVELENGTH = 8
_HEAT = 0.3
_STEPS = 32
_SWEEPS = 6
_MATCHINGS = 8
_FIRST_SHARES = (0.1, 0.3, 1.0)


def random_antennas(problem: Problem, rng: np.random.Generator, effort: float) -> Design:
    """RMA: one random draw of positions, with the default solver's beam and selection."""
    return search(problem.held_at(random_positions(problem.rail, rng, 1)[0]), rng, effort)


def alternating_positions(problem: Problem, rng: np.random.Generator, effort: float) -> Design:
    """APS: each antenna in turn takes the best point of a grid. Each point is judged with a beam
    tuned to it, and the default solver renews the beam between sweeps."""
    landscape = Landscape(problem)

    def best_point(design: Design, antenna: int, points_m: Array) -> Design:
        positions_m = np.tile(design.positions_m, (len(points_m), 1))
        beams = np.tile(design.beam, (len(points_m), 1))
        positions_m[:, antenna] = points_m
        beams[:, antenna] *= 1e-3
        heat = np.full(len(points_m), _HEAT)
        tuned = landscape.descend(positions_m, beams, heat, _STEPS, slide=False)
        best = tuned.r.argmin()
        order = np.argsort(positions_m[best])
        return problem.judged(positions_m[best, order], tuned.beams[best, order])

    def renewed(design: Design) -> Design:
        return search(problem.held_at(design.positions_m), rng, effort / _SWEEPS, [design])

    start = search(problem.held_at(problem.positions_m), rng, effort / _SWEEPS)
    return _sweeps(problem, start, best_point, renewed)


def matched_beam(problem: Problem, warm: Sequence[Design]) -> Design:
    """MRT: the beam lies along the strongest direction of the selected users' channels. If the
    antennas can move, each in turn takes the grid point that suits such a beam best."""

    def matched(positions_m: Array, selected: Array) -> Design:
        channels = problem.channels_at(positions_m)[selected, 0]
        return problem.judged(positions_m, np.linalg.eigh(channels.T @ channels.conj())[1][:, -1])

    def renewed(design: Design) -> Design:
        designs = [design]
        for _ in range(_MATCHINGS):
            designs.append(matched(design.positions_m, designs[-1].selected))
        return best_of(designs)

    def best_point(design: Design, antenna: int, points_m: Array) -> Design:
        others_m = np.delete(design.positions_m, antenna)
        return best_of(matched(np.sort(np.append(others_m, x)), design.selected) for x in points_m)

    ranks = np.argsort(np.argsort(problem.objective.costs(problem.mean_gains)))
    selections = [ranks < share * len(ranks) for share in _FIRST_SHARES]
    selections += [design.selected for design in warm]
    start = best_of(renewed(matched(problem.positions_m, one)) for one in selections)
    return _sweeps(problem, start, best_point, renewed) if problem.field else start


def _sweeps(
    problem: Problem,
    design: Design,
    best_point: Callable[[Design, int, Array], Design],
    renewed: Callable[[Design], Design],
) -> Design:
    assert problem.field is not None
    rail = problem.rail
    grid_m = np.arange(0, rail.length_m, problem.field.wavelength_m / _POINTS_PER_WAVELENGTH)
    grid_m = np.append(grid_m, rail.length_m)
    for _ in range(_SWEEPS):
        before = design.r
        for antenna in range(rail.carriages):
            gaps_m = np.abs(grid_m[:, None] - np.delete(design.positions_m, antenna))
            points_m = grid_m[(gaps_m >= rail.min_spacing_m - 1e-12).all(axis=1)]
            if len(points_m):
                design = best_of([design, best_point(design, antenna, points_m)])
        design = renewed(design)
        if design.r > 0.999 * before:
            break
    return design
