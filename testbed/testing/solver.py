"""What every ArraySolver must do."""

from dataclasses import replace

import numpy as np
import pytest

from testbed.antenna.interface import ArraySolver
from testbed.antenna.own_solver import OwnSolver
from testbed.antenna.problem import Design, DesignCost, Field, Problem, for_all, movable
from testbed.core.seeds import complex_normal, generator
from testbed.core.stage import Rail

_WAVELENGTH_M = 0.125
_ANTENNAS = 3
_PATHS = 3
_EFFORT = 0.05


class ArraySolverContract:
    """Subclass it as ``TestMySolver``, with a fixture ``solver`` that returns the function.

    Each call passes a run's own checks: of shapes and finite values, of the rail's ends and
    spacing, that what is given stays, and that the same generator gives the same design.
    """

    @pytest.fixture
    def solver(self) -> ArraySolver:
        """The fixture that you must override."""
        raise NotImplementedError("override the fixture `solver`")

    @pytest.fixture(params=["movable", "fixed"])
    def can_move(self, request: pytest.FixtureRequest) -> bool:
        return bool(request.param == "movable")

    def test_one_device_gets_more_than_an_antenna_gives_it(
        self, solver: ArraySolver, can_move: bool
    ) -> None:
        """In line of sight the most is a gain of N. A beam that lacks a conjugate fails here."""
        field = Field(np.full((1, 1, 1), 1e-5 + 0j), np.array([[0.55]]), _WAVELENGTH_M)
        problem = replace(_problem(can_move, field), objective=DesignCost(np.ones(1), 1e-10))
        assert 1 / _design(solver, problem).r > _ANTENNAS / 2

    @pytest.mark.parametrize("scale", [1e-9, 1.0])
    def test_it_selects_among_unequal_devices_at_any_scale(
        self, solver: ArraySolver, can_move: bool, scale: float
    ) -> None:
        problem = _problem(can_move, _field(scale=scale))
        problem = replace(problem, objective=DesignCost(np.arange(1.0, 6), scale**2 / 10))
        first = _design(solver, problem)
        assert np.isfinite([first.r, _design(solver, problem, first).r]).all()

    def test_it_serves_everyone_from_the_modes_of_a_fading_channel(
        self, solver: ArraySolver, can_move: bool
    ) -> None:
        assert _design(solver, _problem(can_move, _field(modes=4))).selected.all()

    def test_a_beam_that_is_given_stays(self, solver: ArraySolver, can_move: bool) -> None:
        beam = np.exp(1j * np.arange(_ANTENNAS)) / np.sqrt(_ANTENNAS)
        design = _design(solver, replace(_problem(can_move, _field()), beam=beam))
        assert np.allclose(design.beam, beam)


def _field(modes: int = 1, scale: float = 1e-5) -> Field:
    rng, shape = generator(0, "solver contract"), (5, modes, _PATHS)
    draws = complex_normal(rng, int(np.prod(shape))).reshape(shape).astype(complex)
    amplitudes = scale * draws * np.geomspace(1, 0.1, len(draws))[:, None, None]
    return Field(amplitudes, rng.uniform(-1, 1, (len(draws), _PATHS)), _WAVELENGTH_M)


def _problem(can_move: bool, field: Field) -> Problem:
    rail = Rail(_ANTENNAS, _ANTENNAS * _WAVELENGTH_M, _WAVELENGTH_M / 2)
    problem = movable(for_all(len(field.cosines)), rail, field)
    return problem if can_move else problem.held_at(problem.positions_m)


def _design(solver: ArraySolver, problem: Problem, *warm: Design) -> Design:
    guarded = OwnSolver(solver, "under test")
    return guarded.design(problem, generator(0, "array solver"), _EFFORT, warm)
