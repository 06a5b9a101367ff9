"""The solvers, by name or by a reference to the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from testbed.antenna import baselines
from testbed.antenna.dc import difference_of_convex
from testbed.antenna.own_solver import OwnSolver
from testbed.antenna.pdd import pdd
from testbed.antenna.placing import place
from testbed.antenna.problem import Design, Problem, best_of, random_positions
from testbed.antenna.search import search
from testbed.core.config.array import FIXED_SOLVERS
from testbed.core.config.references import is_reference
from testbed.core.seeds import generator


@dataclass(frozen=True)
class Solver:
    name: str = "default"
    effort: float = 1.0
    dc_threshold: float | None = None
    own: OwnSolver | None = None

    @classmethod
    def named(cls, name: str, effort: float, dc_threshold: float | None = None) -> "Solver":
        """This loads a user's own."""
        return cls(name, effort, dc_threshold, OwnSolver.at(name) if is_reference(name) else None)

    @property
    def moves(self) -> bool:
        return self.name not in FIXED_SOLVERS

    @property
    def selects(self) -> bool:
        """Whether it has a rule of its own in place of the selection that minimises r."""
        return self.name in ("select-all", "dc") or self.own is not None

    def solve(
        self, problem: Problem, seed: int, *indices: int, warm: Sequence[Design] = ()
    ) -> Design:
        """For antennas that cannot move, it is this solver's beam and selection alone."""
        return self.design(problem, generator(seed, "array solver", *indices), warm)

    def design(self, problem: Problem, rng: np.random.Generator, warm: Sequence[Design]) -> Design:
        if self.own:
            return self.own.design(problem, rng, self.effort, warm)
        if not self.moves:
            problem = problem.held_at(problem.positions_m)
        if self.name == "select-all":
            problem = replace(problem, objective=replace(problem.objective, everyone=True))
        if problem.beam is not None:
            if self.name == "rma" and problem.field:
                problem = problem.held_at(random_positions(problem.rail, rng, 1)[0])
            return place(problem, rng, self.effort, warm)
        match self.name:
            case "pdd":
                return best_of([pdd(problem, rng, self.effort), *map(problem.adopted, warm)])
            case "dc":
                return difference_of_convex(problem, rng, self.dc_threshold)
            case "mrt":
                return baselines.matched_beam(problem, warm)
            case "rma" if problem.field:
                return baselines.random_antennas(problem, rng, self.effort)
            case "aps" if problem.field:
                return baselines.alternating_positions(problem, rng, self.effort)
        return search(problem, rng, self.effort, warm)
