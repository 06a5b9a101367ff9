"""The last per cent: for a given selection, minimise the worst cost exactly."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from testbed.antenna.problem import Design, Problem, beam_gains, best_of, made_feasible
from testbed.core.units import Array

_ITERATIONS = 40
_SPARE_USERS = 24


def polish(problem: Problem, design: Design) -> Design:
    """Never worse than the design given."""
    costs = problem.objective.costs(
        beam_gains(problem.channels_at(design.positions_m), design.beam)
    )
    worst_first = np.argsort(np.where(design.selected, -costs, np.inf))
    # At the optimum no more users tie for the worst than there are variables.
    users = worst_first[: min(design.selected.sum(), 4 * len(design.beam) + _SPARE_USERS)]
    if not len(users) or not costs[users[0]]:
        return design
    found = _least_worst_cost(problem, design, users, costs[users] / costs[users[0]])
    return design if found is None else best_of([design, problem.judged(*found)])


def _least_worst_cost(
    problem: Problem, design: Design, users: Array, costs: Array
) -> tuple[Array, Array] | None:
    """SLSQP on: maximise t, where each user's gain over its cost is at least t |q|^2.

    The variables are t, Re q, Im q, and if the antennas can move, their positions in radians.
    """
    count, rail = len(design.beam), problem.rail
    field = problem.field and problem.field.of(users)
    radian_m = field.wavelength_m / (2 * np.pi) if field else 1.0
    held = problem.channels_at(design.positions_m)[users]
    scales = 1 / (beam_gains(held, design.beam) * costs)

    def unpack(values: Array) -> tuple[Array, Array]:
        beam = values[1 : count + 1] + 1j * values[count + 1 : 2 * count + 1]
        return values[2 * count + 1 :] * radian_m if field else design.positions_m, beam

    def margins(values: Array) -> Array:
        positions_m, beam = unpack(values)
        gains = scales * beam_gains(field.at(positions_m) if field else held, beam)
        return np.log(gains / np.vdot(beam, beam).real + 1e-300) - values[0]

    def jacobian(values: Array) -> Array:
        positions_m, beam = unpack(values)
        channels, slopes = field.with_slopes(positions_m) if field else (held, held)
        outputs = channels @ beam.conj()
        pulls = 2 * outputs.conj() / (np.sum(np.abs(outputs) ** 2, axis=1, keepdims=True) + 1e-300)
        by_beam = np.einsum("um,umn->un", pulls, channels) - 2 * beam / np.vdot(beam, beam).real
        columns = [-np.ones((len(users), 1)), by_beam.real, by_beam.imag]
        if field:
            columns.append((np.einsum("um,umn->un", pulls, slopes) * beam.conj()).real * radian_m)
        return np.hstack(columns)

    start = np.r_[0.0, design.beam.real, design.beam.imag]
    constraints: list[dict[str, Any]] = [{"type": "ineq", "fun": margins, "jac": jacobian}]
    if field:
        start = np.r_[start, design.positions_m / radian_m]
        gaps = np.zeros((count + 1, len(start)))
        gaps[:, -count:] = np.eye(count + 1, count) - np.eye(count + 1, count, -1)
        least = np.r_[0, np.full(count - 1, rail.min_spacing_m), -rail.length_m] / radian_m
        constraints.append(
            {"type": "ineq", "fun": lambda v: gaps @ v - least, "jac": lambda _: gaps}
        )
    downhill = -np.eye(len(start))[0]
    result = minimize(
        lambda values: (-values[0], downhill),
        start,
        jac=True,
        method="SLSQP",
        constraints=constraints,
        options={"maxiter": _ITERATIONS, "ftol": 1e-6},
    )
    if not np.isfinite(result.x).all():
        return None
    positions_m, beam = unpack(result.x)
    return made_feasible(rail, positions_m) if field else positions_m, beam
