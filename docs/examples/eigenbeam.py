"""An array solver: the best of some random positions, each with a reweighted eigenbeam.

testbed run movable-antenna --set array.solver=eigenbeam.py:eigenbeam
"""

import math

import numpy as np
from numpy.typing import NDArray

from testbed import ArrayDesign, ArrayProblem


def eigenbeam(problem: ArrayProblem, rng: np.random.Generator) -> ArrayDesign:
    places = [problem.positions_m]
    if problem.can_move:
        rail = problem.rail
        packed = rail.min_spacing_m * np.arange(rail.carriages)
        shares = np.sort(rng.random((math.ceil(100 * problem.effort), rail.carriages)))
        places += list(packed + shares * (rail.length_m - packed[-1]))
    designs = [
        (positions_m, beam) for positions_m in places for beam in _beams(problem, positions_m)
    ]
    return ArrayDesign(*min(designs, key=lambda design: problem.cost(*design)))


def _beams(problem: ArrayProblem, positions_m: NDArray[np.float64]) -> list[NDArray[np.complex128]]:
    """The channels' strongest direction, found repeatedly with more weight on weak devices."""
    if problem.beam is not None:
        return [problem.beam]
    channels = problem.channels_at(positions_m)
    covariances = channels.mT @ channels.conj()
    emphasis, beams = 1 / np.sum(np.abs(channels) ** 2, axis=(1, 2)), []
    for _ in range(12):
        beams.append(np.linalg.eigh(np.tensordot(emphasis, covariances, 1))[1][:, -1])
        costs = problem.weights**2 / problem.gains(positions_m, beams[-1])
        emphasis = emphasis * (costs / costs.max()) ** 0.25
    return beams
