"""The array's solvers on the reference cases, and how their time grows, in CPU time."""

import itertools
import json
import time

import numpy as np

from testbed.antenna.solvers import Solver
from testbed.core.config.array import SOLVERS
from testbed.tools.design.array import design_array
from tests.antenna.rigs import INSTANCES, random_problem, score


def measured(label, solver, fixed=False):
    """The geometric mean of r over the best known, and the worst constraint violation."""
    ratios, seconds, violation = [], [], 0.0
    for path in sorted(INSTANCES.glob("*.json")):
        started = time.process_time()
        design = design_array(path, solver, fixed, 0)
        seconds.append(time.process_time() - started)
        best = json.loads(path.read_text())["best_known_fixed_r" if fixed else "best_known_r"]
        ratios.append(score(path, design) / best)
        violation = max(violation, design.get("constraint_violation", 0.0))
    mean = float(np.exp(np.log(ratios).mean()))
    print(f"{label:22} {mean:6.3f}, worst {max(ratios):7.3f}, longest {max(seconds):5.2f} s")
    return mean, violation


def test_the_default_is_near_the_best_known_and_beats_every_other_solver():
    print()
    results = {name: measured(name, Solver(name)) for name in SOLVERS}
    means = {name: mean for name, (mean, _) in results.items()}
    measured("default, effort 0.1", Solver(effort=0.1))
    assert means["default"] <= 1.05 and means["default"] == min(means.values())
    assert measured("default, fixed", Solver(), fixed=True)[0] <= 1.03
    print(f"pdd's worst constraint violation: {results['pdd'][1]:.1e}")
    assert results["pdd"][1] < 1e-4 and means["pdd"] < min(means["rma"], means["mrt"])


def test_1000_users_cost_at_most_15_times_what_100_do():
    seconds = {100: 0.0, 1000: 0.0}
    for seed, users in itertools.product(range(2), seconds):
        problem = random_problem(seed, users, antennas=8, paths=5, noise=1e-9)
        started = time.process_time()
        Solver().solve(problem, 0)
        seconds[users] += (time.process_time() - started) / 2
    print(f"\n100 users {seconds[100]:.2f} s, 1,000 users {seconds[1000]:.2f} s")
    assert seconds[1000] <= 15 * seconds[100]
