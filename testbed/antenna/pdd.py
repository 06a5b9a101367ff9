"""Penalty dual decomposition, with successive convex approximation for the spacing.

Each user's channel is scaled to unit power, and positions are in radians of the carrier. With the
level tau = 1 / sqrt(worst cost), and d_u the amplitude that a user needs at level 1:

    minimise    log(4 (1 - s)^2 + 1 / (tau s)^2),   s = sum of e_u S_u / S,   e_u in {0, 1}
    subject to  |gamma_u| >= e_u tau d_u,   |q~| = 1,   x~_n^2 >= v^2,   x on the rail
    and         gamma = q^H h(x),   q~ = q,   x~_n = x_(n+1) - x_n.

The last line goes into the augmented Lagrangian, as |residual + kappa lambda|^2 / (2 kappa). Three
blocks descend on that in turn. Then either the multipliers lambda or the penalty kappa is updated.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from testbed.antenna.problem import Design, Problem, best_of, made_feasible, random_positions
from testbed.core.seeds import complex_normal
from testbed.core.units import Array

TOLERANCE = 1e-5
_STARTS = 4
_PENALTY_PER_USER = 0.4
_SHRINK = 0.8
_TIE = 3.0
"""q~ = q weighs as much as this many times the users' constraints together, or |q| drifts."""
_OUTER_ITERATIONS = 400
_INNER_ITERATIONS = 12
_HALVINGS = 6
_LADDER = 2.0 ** np.array([0, -2, -1, 1, 2, 3, 4, 6])


class Lagrangian:
    """The variables and multipliers, and an update for each variable with the others held."""

    def __init__(self, problem: Problem, positions_m: Array, beam: Array) -> None:
        self._field = field = problem.field
        powers = problem.mean_gains
        self._heard = powers > 0
        self._scales = np.where(self._heard, powers, 1.0)[:, None] ** -0.5
        self._tie = math.sqrt(_TIE * len(powers))
        self.shares = problem.objective.shares
        self.needs = np.sqrt(np.maximum(problem.objective.costs(self._scales[:, 0] ** -2), 1e-60))
        self.radian_m = field.wavelength_m / math.tau if field else 1.0
        self.length = problem.rail.length_m / self.radian_m
        self.spacing = problem.rail.min_spacing_m / self.radian_m

        self.positions = positions_m / self.radian_m
        self.channels = problem.channels_at(positions_m)[:, 0] * self._scales
        self.beam = self.unit_beam = beam / np.linalg.norm(beam)
        self.gaps = np.diff(self.positions)
        self.outputs = self.channels @ self.beam.conj()
        self.selected = self._heard
        self.level = 1 / float(np.median(self.needs[self._heard]))
        self.penalty = _PENALTY_PER_USER * max(len(powers), 10)
        self.duals = [np.zeros_like(residual) for residual in self.residuals()]

    def residuals(self) -> list[Array]:
        return [
            self.outputs - self.channels @ self.beam.conj(),
            self._tie * (self.unit_beam - self.beam),
            self.gaps - np.diff(self.positions),
        ]

    def violation(self) -> float:
        return float(np.abs(np.concatenate(self.residuals())).max())

    def value(self) -> float:
        shifted = np.concatenate(self.residuals()) + self.penalty * np.concatenate(self.duals)
        paid = np.vdot(shifted, shifted).real / (2 * self.penalty)
        return float(_log_r(self.shares @ self.selected, self.level) + paid)

    def sweep(self) -> None:
        self.update_selection()  # Block 1.
        self.update_unit_beam()
        self.update_gaps()
        self.update_beam()  # Block 2.
        self.update_positions()
        self.update_level()  # Block 3.

    def update_selection(self) -> None:
        """e and gamma, at the best of a few levels around the present one.

        Users join in order of the penalty that they cost for their data, which is exact for equal
        data sizes and greedy otherwise.
        """
        free, levels = self._free_outputs(), self.level * _LADDER[:, None]
        prices = np.maximum(levels * self.needs - np.abs(free), 0) ** 2 / (2 * self.penalty)
        prices[:, ~self._heard] = np.inf
        order = np.argsort(prices / self.shares, axis=1)
        paid = np.cumsum(np.take_along_axis(prices, order, axis=1), axis=1)
        values = _log_r(np.cumsum(self.shares[order], axis=1), levels) + paid
        rung, last = divmod(int(values.argmin()), len(free))
        present = _log_r(self.shares @ self.selected, self.level) + prices[0, self.selected].sum()
        if values[rung, last] < present:
            self.level, self.selected = float(levels[rung, 0]), np.zeros_like(self._heard)
            self.selected[order[rung, : last + 1]] = True
        self._lift(free)

    def update_unit_beam(self) -> None:
        wanted = self.beam - self.penalty * self.duals[1] / self._tie
        self.unit_beam = wanted / np.linalg.norm(wanted)

    def update_gaps(self) -> None:
        """x~^2 >= v^2 is not convex; its tangent at the last x~ is, and implies it."""
        least = (self.spacing**2 + self.gaps**2) / (2 * self.gaps)
        self.gaps = np.maximum(np.diff(self.positions) - self.penalty * self.duals[2], least)

    def update_beam(self) -> None:
        """Least squares."""
        targets = self.outputs + self.penalty * self.duals[0]
        gram = self.channels.T @ self.channels.conj() + self._tie**2 * np.eye(len(self.beam))
        anchor = self._tie * (self._tie * self.unit_beam + self.penalty * self.duals[1])
        self.beam = np.linalg.solve(gram, self.channels.T @ targets.conj() + anchor)

    def update_positions(self) -> None:
        """The channel is replaced by its tangent, and the step is halved until it descends."""
        if self._field is None:
            return
        start, channels, before = self.positions, self.channels, self.value()
        slopes = self._field.with_slopes(start * self.radian_m)[1][:, 0]
        by_output = slopes * (self._scales * self.radian_m) * self.beam.conj()
        by_gap = np.diff(np.eye(len(start)), axis=0)
        outputs, _, gaps = self.residuals()
        downhill = (by_output.conj().T @ (outputs + self.penalty * self.duals[0])).real
        downhill += by_gap.T @ (gaps + self.penalty * self.duals[2])
        curvature = (by_output.conj().T @ by_output).real + by_gap.T @ by_gap
        free = ~(((start <= 0) & (downhill < 0)) | ((start >= self.length) & (downhill > 0)))
        system = curvature * np.outer(free, free) + 1e-9 * np.eye(len(start))
        step = np.linalg.solve(system, downhill * free)
        for halvings in range(_HALVINGS):
            self.place(np.clip(start + step / 2**halvings, 0, self.length))
            if self.value() <= before:
                return
        self.positions, self.channels = start, channels

    def place(self, positions: Array) -> None:
        assert self._field is not None
        self.positions = positions
        self.channels = self._field.at(positions * self.radian_m)[:, 0] * self._scales

    def update_level(self) -> None:
        """tau and gamma. With gamma eliminated the Lagrangian is convex in tau."""
        free = self._free_outputs()
        needs, sizes = self.needs[self.selected], np.abs(free[self.selected])
        kept = float(self.shares @ self.selected)
        bias = 4 * ((1 - kept) * kept) ** 2

        def slope(log_level: float) -> float:
            level = math.exp(log_level)
            pressure = level * needs @ np.maximum(level * needs - sizes, 0) / self.penalty
            return float(pressure) - 2 / (bias * level**2 + 1)

        low = math.log(max(float((sizes / needs).min()), 1e-9 / needs.max())) - 1e-6
        high = math.log((sizes.max() + 2 * math.sqrt(self.penalty)) / needs.max())
        self.level = math.exp(brentq(slope, low, high, xtol=1e-10))
        self._lift(free)

    def _free_outputs(self) -> Array:
        return self.channels @ self.beam.conj() - self.penalty * self.duals[0]

    def _lift(self, free: Array) -> None:
        """gamma: the nearest point to the free output that is strong enough."""
        sizes = np.maximum(np.abs(free), self.selected * self.level * self.needs)
        self.outputs = sizes * np.exp(1j * np.angle(free))


def _log_r(kept: Array, level: Array | float) -> Array:
    return np.log(4 * (1 - kept) ** 2 + (level * kept) ** -2.0)


def pdd(problem: Problem, rng: np.random.Generator, effort: float) -> Design:
    """The best of a few random starts."""
    count = math.ceil(_STARTS * effort)
    starts_m = np.tile(problem.positions_m, (count, 1))
    if problem.field:
        starts_m = random_positions(problem.rail, rng, count)
    beams = complex_normal(rng, starts_m.size).reshape(starts_m.shape).astype(complex)
    return best_of(_converge(problem, *start) for start in zip(starts_m, beams, strict=True))


def _converge(problem: Problem, positions_m: Array, beam: Array) -> Design:
    state = Lagrangian(problem, positions_m, beam)
    allowed = math.inf
    for _ in range(_OUTER_ITERATIONS):
        value = state.value()
        for _ in range(_INNER_ITERATIONS):
            state.sweep()
            value, before = state.value(), value
            if abs(before - value) < TOLERANCE:
                break
        violation = state.violation()
        if violation < TOLERANCE:
            break
        if violation < allowed:
            pairs = zip(state.duals, state.residuals(), strict=True)
            state.duals = [dual + residual / state.penalty for dual, residual in pairs]
        else:
            state.penalty *= _SHRINK
        allowed = 0.7 * violation
    if problem.field:
        positions_m = made_feasible(problem.rail, state.positions * state.radian_m)
    return replace(problem.judged(positions_m, state.unit_beam), violation=violation)
