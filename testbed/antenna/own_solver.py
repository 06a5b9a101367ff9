"""A user's solver, held to the rail, to what is given, and to its generator."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from testbed.antenna.interface import ArrayDesign, ArrayProblem, ArraySolver
from testbed.antenna.problem import Design, Problem, beam_gains
from testbed.antenna.search import search
from testbed.core.config import live
from testbed.core.errors import InputError
from testbed.core.stage import TOLERANCE_M
from testbed.core.units import Array
from testbed.plugins import imports

_SETTING = "array.solver"
_SAME = 1e-6


class OwnSolver:
    def __init__(self, solve: ArraySolver, name: str) -> None:
        self._solve, self._who = solve, f"array solver {name}"
        self._repeated: set[bool] = set()
        """Whether it has been run twice over, for antennas that can move and that cannot."""
        self._where = ""
        with suppress(AttributeError, TypeError, ValueError):
            function = inspect.unwrap(solve if inspect.isroutine(solve) else type(solve).__call__)
            self._where = f" at {function.__code__.co_filename}:{function.__code__.co_firstlineno}"
        if inspect.isclass(solve) or not callable(solve):
            raise InputError(
                f"{_SETTING}: {name} is not a function; name one that takes (problem, rng) and "
                "returns a testbed.ArrayDesign, or an instance with such a __call__"
            )

    @classmethod
    def at(cls, reference: str) -> "OwnSolver":
        if live.is_live(reference):
            return cls(live.load(reference, _SETTING), reference.rpartition(":")[2])
        return cls(imports.load(reference, _SETTING), reference)

    def design(
        self, problem: Problem, rng: np.random.Generator, effort: float, warm: Sequence[Design] = ()
    ) -> Design:
        first = (problem.field is not None) not in self._repeated
        again = self._asked(problem, deepcopy(rng), effort, warm) if first else None
        positions_m, beam, selected = answer = self._asked(problem, rng, effort, warm)
        if again and not all(map(_alike, answer, again)):
            raise self._refusal(
                "gives two designs for one problem; take all chance from rng, and keep no state"
            )
        self._repeated.add(problem.field is not None)
        if beam is None:
            beam = search(problem.held_at(positions_m), rng, effort, warm).beam
        design = problem.judged(positions_m, beam)
        if not design.selected.any() and problem.channels.any():
            raise self._refusal("gives a beam through which no device is heard")
        if selected is None or problem.objective.everyone:
            return design
        gains = beam_gains(problem.channels_at(positions_m), design.beam)
        return replace(design, selected=selected, r=float(problem.objective.value(gains, selected)))

    def _asked(
        self, problem: Problem, rng: np.random.Generator, effort: float, warm: Sequence[Design]
    ) -> tuple[Array, Array | None, Array | None]:
        start = None
        if warm:
            last = problem.adopted(warm[0])
            start = ArrayDesign(last.positions_m.copy(), last.beam, last.selected)
        with imports.blamed(self._who):
            given = self._solve(ArrayProblem(problem, effort, start), rng)
        if not isinstance(given, ArrayDesign):
            raise self._refusal(f"returns {type(given).__name__}; return a testbed.ArrayDesign")
        return (
            self._positions(problem, given.positions_m),
            self._beam(problem, given.beam),
            self._selected(problem, given.selected),
        )

    def _positions(self, problem: Problem, given: Any) -> Array:
        if given is None:
            return problem.positions_m
        positions_m = self._array("positions_m", given, "iuf", problem.rail.carriages, "antenna")
        if problem.field is None:
            if np.abs(positions_m - problem.positions_m).max() > TOLERANCE_M:
                raise self._refusal(
                    "moves antennas that cannot move; leave positions_m out unless problem.can_move"
                )
            return problem.positions_m
        try:
            return problem.rail.checked(positions_m)
        except InputError as error:
            raise self._refusal(f"gives positions_m that the rail forbids: {error}") from error

    def _beam(self, problem: Problem, given: Any) -> Array | None:
        if given is None:
            return problem.beam
        beam = self._array("beam", given, "iufc", problem.rail.carriages, "antenna").astype(complex)
        if not beam.any():
            raise self._refusal("gives a beam of zeros; give at least one antenna a weight")
        beam /= np.abs(beam).max()
        beam /= np.linalg.norm(beam)
        if problem.beam is not None and abs(np.vdot(beam, problem.beam)) < 1 - _SAME:
            raise self._refusal("changes a beam that is given; leave it out if problem.beam is set")
        return beam if problem.beam is None else problem.beam

    def _selected(self, problem: Problem, given: Any) -> Array | None:
        if given is None:
            return None
        selected = self._array("selected", given, "b", len(problem.channels), "device")
        if not selected.any():
            raise self._refusal("selects nobody; select at least one device")
        return selected

    def _array(self, key: str, given: Any, kinds: str, count: int, each: str) -> Array:
        with imports.blamed(f"{self._who}{self._where}: reading its {key}"):
            values = np.array(given)
        if values.shape != (count,) or values.dtype.kind not in kinds:
            what = {"b": "true or false", "iuf": "real number", "iufc": "number"}[kinds]
            raise self._refusal(
                f"gives {key} as {values.dtype} of shape {values.shape}; "
                f"give one {what} for each of the {count} {each}s"
            )
        if not np.isfinite(values).all():
            raise self._refusal(f"gives {key} with NaN or infinity; keep it finite")
        return values

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"{self._who}{self._where} {problem}")


def _alike(one: Array | None, other: Array | None) -> bool:
    if one is None or other is None:
        return one is other
    return np.allclose(one, other, rtol=0, atol=_SAME)
