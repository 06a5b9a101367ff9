"""Each of PDD's updates against a numerical minimiser of the same augmented Lagrangian."""

import copy
import itertools

import numpy as np
import pytest
from scipy.optimize import minimize

from testbed.antenna.pdd import Lagrangian
from testbed.antenna.problem import random_positions
from testbed.antenna.solvers import Solver
from tests.antenna.rigs import random_problem


@pytest.fixture(params=range(3))
def state(request):
    """Part of the way, with multipliers that are not zero."""
    problem = random_problem(request.param, users=6, noise=1e-11, equal=True)
    rng = np.random.default_rng(request.param)
    made = Lagrangian(problem, random_positions(problem.rail, rng, 1)[0], np.ones(3, complex))
    made.penalty = 0.5
    for _ in range(3):
        made.sweep()
    made.duals = [0.3 * rng.normal(size=dual.shape) + dual for dual in made.duals]
    made.duals[:2] = [dual + 0.3j * rng.normal(size=dual.shape) for dual in made.duals[:2]]
    return made


def least(state, start, assign, **options):
    """The lowest Lagrangian that SLSQP finds over the values that ``assign`` sets."""
    trial = copy.copy(state)

    def value(values):
        assign(trial, values)
        return trial.value()

    return minimize(
        value, start, method="SLSQP", options={"ftol": 1e-13, "maxiter": 300}, **options
    ).fun


def as_complex(values):
    return np.ascontiguousarray(values).view(complex)


def test_the_beam(state):
    best = least(state, np.ones(6), lambda s, v: setattr(s, "beam", as_complex(v)))
    state.update_beam()
    assert state.value() == pytest.approx(best, abs=1e-6)


def test_the_unit_beam(state):
    def assign(trial, values):
        trial.unit_beam = as_complex(values) / np.linalg.norm(values)

    best = least(state, np.ones(6), assign)
    state.update_unit_beam()
    assert state.value() == pytest.approx(best, abs=1e-6)


def test_the_gaps_reach_the_optimum_of_the_constraint_that_they_approximate(state):
    state.duals[2] = np.array([50.0, -1.0])
    spaced = {"type": "ineq", "fun": lambda gaps: gaps**2 - state.spacing**2}
    bounds = [(0, None)] * 2
    best = least(
        state, state.gaps, lambda s, v: setattr(s, "gaps", v), constraints=spaced, bounds=bounds
    )
    for _ in range(8):
        state.update_gaps()
        assert (state.gaps >= state.spacing * (1 - 1e-12)).all()
    assert state.gaps[0] == pytest.approx(state.spacing)
    assert state.value() == pytest.approx(best, abs=1e-5)


def test_the_positions(state):
    before = state.value()
    for _ in range(200):
        state.update_positions()
    best = least(state, state.positions, Lagrangian.place, bounds=[(0, state.length)] * 3)
    assert state.value() < before - 1e-3 and state.value() == pytest.approx(best, abs=1e-6)


def least_over_outputs(state, selected, level=None):
    """gamma = (level x need x selected + excess) exp(j phase), with the level free if not given."""

    def assign(trial, values):
        trial.selected, trial.level = selected, level or np.exp(values[12])
        sizes = trial.level * trial.needs * selected + values[:6]
        trial.outputs = sizes * np.exp(1j * values[6:12])

    phases = np.angle(state.channels @ state.beam.conj() - state.penalty * state.duals[0])
    start = np.r_[np.full(6, 0.1), phases + 0.2, np.log(state.level)]
    return least(state, start, assign, bounds=[(0, None)] * 6 + [(None, None)] * 7)


def test_the_level_and_the_outputs(state):
    best = least_over_outputs(state, state.selected)
    state.update_level()
    assert (np.abs(state.outputs) >= state.selected * state.level * state.needs - 1e-12).all()
    assert state.value() == pytest.approx(best, abs=1e-6)


def test_the_selection_and_the_outputs(state):
    state.selected = np.arange(6) == 0
    state.update_selection()
    masks = [np.array(bits) for bits in itertools.product([False, True], repeat=6) if any(bits)]
    best = min(least_over_outputs(state, mask, state.level) for mask in masks)
    assert state.value() == pytest.approx(best, abs=1e-6)


def test_no_sweep_raises_the_lagrangian(state):
    values = []
    for _ in range(30):
        values.append(state.value())
        state.sweep()
    assert (np.diff(values) < 1e-9).all() and values[-1] < values[0]


def test_it_meets_its_constraints_and_beats_random_positions_and_the_matched_beam():
    problems = [random_problem(seed, users=20, antennas=4, noise=1e-12) for seed in range(4)]
    designs = {
        name: [Solver(name, effort).solve(problem, 0) for problem in problems]
        for name, effort in (("pdd", 0.5), ("rma", 0.1), ("mrt", 1))
    }
    assert max(design.violation for design in designs["pdd"]) < 1e-4
    means = {name: np.mean([np.log(d.r) for d in found]) for name, found in designs.items()}
    assert means["pdd"] < min(means["rma"], means["mrt"])
