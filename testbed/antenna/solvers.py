"""The solvers, by name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from testbed.antenna import baselines
from testbed.antenna.dc import difference_of_convex
from testbed.antenna.pdd import pdd
from testbed.antenna.problem import Design, Problem, best_of
from testbed.antenna.search import search
from testbed.core.config.array import FIXED_SOLVERS, SolverName
from testbed.core.seeds import generator


@dataclass(frozen=True)
class Solver:
    name: SolverName = "default"
    effort: float = 1.0
    dc_threshold: float | None = None

    @property
    def moves(self) -> bool:
        return self.name not in FIXED_SOLVERS

    @property
    def selects(self) -> bool:
        """Whether it has a rule of its own in place of the selection that minimises r."""
        return self.name in ("select-all", "dc")

    def solve(
        self, problem: Problem, seed: int, *indices: int, warm: Sequence[Design] = ()
    ) -> Design:
        """For antennas that cannot move, it is this solver's beam and selection alone."""
        rng = generator(seed, "array solver", *indices)
        if not self.moves:
            problem = problem.held_at(problem.positions_m)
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
            case "select-all":
                problem = replace(problem, objective=replace(problem.objective, everyone=True))
        return search(problem, rng, self.effort, warm)
