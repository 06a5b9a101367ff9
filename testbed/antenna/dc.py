"""The DC baseline: with fixed antennas, the most users whose costs stay under a threshold J.

The beam is lifted to M = q q^H, in which a user's gain h^H M h is linear. M has rank one when
trace(M) - |M|_2 = 0: a difference of convex functions, minimised by taking the second at its
tangent, so that each step is a semidefinite programme. A first pass ranks the users by how far
they fall short of J, and a bisection then finds how many of them one beam can serve.
"""

import warnings
from dataclasses import replace
from importlib import import_module

import numpy as np

from testbed.antenna.problem import Design, Problem, beam_gains, best_of
from testbed.antenna.search import search
from testbed.core.errors import InfeasibleSettings, InputError
from testbed.core.units import Array

MAX_ANTENNAS = 16
NEEDS_CVXPY = "needs cvxpy; in the project's clone, run: pip install '.[dc]'"
_STEPS = 6
_RANK_ONE = 1e-3
_RANK_WEIGHT = 0.3
_GUIDE_EFFORT = 0.1
_AROUND = (1.02, 1.25, 1.6, 2.5)
_SLACK = 1.01


class _Lifted:
    """Minimise the weighted sum of shortfalls 1 - h^H M h / need, plus trace(M) - |M|_2."""

    def __init__(self, channels: Array) -> None:
        try:
            cvxpy = import_module("cvxpy")
        except ImportError as error:
            raise InputError(f"the dc solver {NEEDS_CVXPY}") from error
        users, self._count = channels.shape
        self._powers = np.sum(np.abs(channels) ** 2, axis=1)
        unit = channels / np.sqrt(self._powers)[:, None]
        # In real numbers: q^H h has the squared magnitude (u . w)^2 + (v . w)^2, w = (Re q, Im q).
        u, v = np.c_[unit.real, unit.imag], np.c_[-unit.imag, unit.real]
        forms = (u[:, :, None] * u[:, None] + v[:, :, None] * v[:, None]).reshape(users, -1)
        size = 2 * self._count
        self._matrix = cvxpy.Variable((size, size), PSD=True)
        self._shortfalls = cvxpy.Variable(users, nonneg=True)
        self._needs, self._weights = cvxpy.Parameter(users), cvxpy.Parameter(users, nonneg=True)
        self._tangent = cvxpy.Parameter((size, size))
        aligned = cvxpy.sum(cvxpy.multiply(self._tangent, self._matrix))
        gains = forms @ cvxpy.vec(self._matrix, order="C")
        self._programme = cvxpy.Problem(
            cvxpy.Minimize(self._weights @ self._shortfalls - aligned),
            [gains + self._shortfalls >= self._needs, cvxpy.trace(self._matrix) == 1],
        )

    def beam(self, needs: Array, users: Array) -> Array:
        """One that brings these users as near as it can to the gains that they need."""
        needs = np.clip(needs / self._powers, 1e-4, 1.0)
        self._needs.value, self._weights.value = needs, users / needs / (users / needs).max()
        scale = float((users / needs).max())
        tangent, count = np.zeros((2 * self._count,) * 2), self._count
        for step in range(_STEPS):
            self._tangent.value = tangent * (_RANK_WEIGHT * 3**step / scale)
            with warnings.catch_warnings(action="ignore"):  # An inexact step is still a step.
                self._programme.solve(solver="SCS", eps=1e-4, max_iters=2000)
            real = self._matrix.value
            lifted = real[:count, :count] + real[count:, count:]
            values, vectors = np.linalg.eigh(
                lifted + 1j * (real[count:, :count] - real[:count, count:])
            )
            beam = vectors[:, -1]
            if values[-1] > 1 - _RANK_ONE:
                break
            u, v = np.r_[beam.real, beam.imag], np.r_[-beam.imag, beam.real]
            tangent = np.outer(u, u) + np.outer(v, v)
        return beam


def difference_of_convex(
    problem: Problem, rng: np.random.Generator, threshold: float | None
) -> Design:
    """Without a threshold it is tuned: several are tried, from the worst cost that the default
    solver accepts upwards, and the lowest r wins."""
    channels = problem.channels[:, 0]
    if channels.shape[1] > MAX_ANTENNAS:
        raise InfeasibleSettings(
            f"the dc solver takes at most {MAX_ANTENNAS} antennas; choose another"
        )
    powers = np.sum(np.abs(channels) ** 2, axis=1)
    heard = powers > 0
    lifted = _Lifted(channels[heard])
    costs = np.maximum(problem.objective.costs(np.ones(len(heard)))[heard], 1e-200)

    def served(beam: Array, limit: float) -> Array:
        return heard & (
            problem.objective.costs(beam_gains(problem.channels, beam)) <= limit * _SLACK
        )

    def most_users(limit: float) -> Design:
        needs = costs / limit
        reachable = needs <= powers[heard]
        if not reachable.any():
            raise InfeasibleSettings(
                f"no user can meet the dc threshold {limit:.3g}; "
                f"raise it above {(costs / powers[heard]).min():.3g}"
            )
        beams = [lifted.beam(needs, reachable)]
        margins = beam_gains(problem.channels[heard], beams[0]) / needs
        ranks = np.argsort(np.argsort(-margins * reachable))
        low, high = int(served(beams[0], limit).sum()), int(reachable.sum())
        while low < high:
            middle = (low + high + 1) // 2
            beams.append(lifted.beam(needs, ranks < middle))
            enough = served(beams[-1], limit).sum() >= middle
            low, high = (middle, high) if enough else (low, middle - 1)
        beam = max(beams, key=lambda one: served(one, limit).sum())
        design, selected = problem.judged(problem.positions_m, beam), served(beam, limit)
        if not selected.any():
            return design
        r = problem.objective.value(beam_gains(problem.channels, design.beam), selected)
        return replace(design, selected=selected, r=float(r))

    if threshold:
        return most_users(threshold)
    guide = search(problem, rng, _GUIDE_EFFORT)
    worst = problem.objective.costs(beam_gains(problem.channels, guide.beam))[guide.selected].max()
    return best_of(most_users(max(worst, (costs / powers[heard]).min()) * k) for k in _AROUND)
