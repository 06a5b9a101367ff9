"""Selection and the solvers, against exhaustive search, closed forms and the reference cases."""

import itertools
import json
import sys
from dataclasses import replace

import numpy as np
import pytest

from testbed.antenna.problem import DesignCost, Field, beam_gains, made_feasible, movable
from testbed.antenna.solvers import Solver
from testbed.core.config.array import SOLVERS
from testbed.core.errors import InputError
from testbed.core.stage import Rail
from testbed.tools.design.array import design_array
from tests.antenna.rigs import INSTANCES, WAVELENGTH_M, random_problem, score
from tests.support import cli, cli_json


def known(name, key="best_known_r"):
    return json.loads((INSTANCES / f"{name}.json").read_text())[key]


def edited(folder, **changes):
    case = json.loads((INSTANCES / "multipath-10x2.json").read_text()) | changes
    (folder / "case.json").write_text(json.dumps(case), encoding="utf-8-sig")
    return folder / "case.json"


@pytest.mark.parametrize("seed", range(20))
def test_selection_equals_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    counts, gains = rng.integers(1, 600, 8), rng.lognormal(0, 3, 8)
    noise = 10 ** rng.uniform(-3, 2)

    def r(chosen):
        kept, worst = sum(counts[u] for u in chosen), max(counts[u] ** 2 / gains[u] for u in chosen)
        return 4 * (1 - kept / counts.sum()) ** 2 + noise * worst / kept**2

    subsets = [c for size in range(1, 9) for c in itertools.combinations(range(8), size)]
    selected, value = DesignCost(counts, noise).select(gains)
    assert tuple(np.flatnonzero(selected)) == min(subsets, key=r)
    assert value == pytest.approx(min(map(r, subsets)))


def test_any_ascending_positions_are_made_feasible_and_feasible_ones_stay():
    rail, rng = Rail(5, 0.4, 0.0625), np.random.default_rng(0)
    moved = made_feasible(rail, np.sort(rng.uniform(-0.2, 0.6, (200, 5))))
    for positions_m in moved:
        rail.checked(positions_m)
    np.testing.assert_allclose(made_feasible(rail, moved), moved, atol=1e-15)


@pytest.mark.parametrize("name", ["los-30x4-tight", "multipath-10x2", "multipath-4x1"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_designs_are_feasible_and_report_their_true_r(solver, name):
    path = INSTANCES / f"{name}.json"
    design = design_array(path, Solver(solver, effort=0.1), False, 0)
    assert design["r"] == pytest.approx(score(path, design), rel=1e-9)
    if solver == "select-all":
        assert len(design["selected"]) == len(known(name, "users"))


@pytest.mark.parametrize("fixed", [False, True])
def test_a_fifth_of_the_default_effort_comes_within_3_per_cent_of_the_best_known(fixed):
    ratios = []
    for path in sorted(INSTANCES.glob("*.json")):
        design = design_array(path, Solver(effort=0.2), fixed, 0)
        best = known(path.stem, "best_known_fixed_r" if fixed else "best_known_r")
        ratios.append(score(path, design) / best)
        if fixed:
            assert design["positions_m"] == [0.0625 * n for n in range(len(design["beamformer"]))]
    assert len(ratios) == 10 and np.exp(np.log(ratios).mean()) < 1.03


def test_two_users_in_line_of_sight_both_get_the_full_array_gain():
    """Antennas lambda / (cos a - cos b) apart see both users alike, so each gains N."""
    field = Field(np.ones((2, 1, 1), complex), np.array([[0.7], [-0.1]]), WAVELENGTH_M)
    problem = movable(DesignCost(np.ones(2), 1e-3), Rail(3, 0.5, 0.0625), field)
    design = Solver(effort=0.1).solve(problem, 0)
    assert design.r == pytest.approx(1e-3 / 4 / 3, rel=1e-4)
    np.testing.assert_allclose(np.diff(design.positions_m) % 0.15625 % 0.156, 0, atol=1e-3)


def test_the_seed_alone_decides_the_result_and_a_warm_start_is_never_lost():
    problem, hasty = random_problem(1, users=40, antennas=6), Solver(effort=0.01)
    first, again, other = (hasty.solve(problem, seed) for seed in (3, 3, 4))
    assert np.array_equal(first.beam, again.beam) and not np.array_equal(first.beam, other.beam)
    good = Solver(effort=0.5).solve(problem, 0)
    assert hasty.solve(problem, 3, warm=[good]).r <= good.r * (1 + 1e-12) < first.r


def test_dc_serves_nearly_as_many_as_any_beam_can_under_its_threshold():
    problem = random_problem(2, users=10, antennas=2, equal=True)
    tilts, phases = np.meshgrid(np.linspace(0, np.pi / 2, 60), np.linspace(0, 2 * np.pi, 120))
    beams = np.c_[np.cos(tilts).ravel(), (np.sin(tilts) * np.exp(1j * phases)).ravel()]
    costs = problem.objective.costs(np.abs(beams.conj() @ problem.channels[:, 0].T) ** 2)
    threshold = float(np.median(costs))
    design = Solver("dc", dc_threshold=threshold).solve(problem, 0)
    reached = problem.objective.costs(beam_gains(problem.channels, design.beam))
    assert reached[design.selected].max() <= 1.01 * threshold
    assert design.selected.sum() >= (costs <= threshold).sum(axis=1).max() - 1
    with pytest.raises(InputError, match="no user can meet"):
        Solver("dc", dc_threshold=1e-12).solve(problem, 0)


def test_dc_without_cvxpy_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cvxpy", None)
    with pytest.raises(InputError, match=r"pip install '\.\[dc\]'"):
        Solver("dc").solve(random_problem(0), 0)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("oddity", ["silent user", "no noise", "no room", "one user"])
def test_degenerate_problems_get_sound_designs(solver, oddity):
    problem = random_problem(0, users=1 if oddity == "one user" else 5, antennas=2)
    objective, rail, field = problem.objective, problem.rail, problem.field
    if oddity == "silent user":
        field.amplitudes[2] = 0
    elif oddity == "no noise":
        objective = replace(objective, noise_to_power=0.0)
    elif oddity == "no room":
        rail = replace(rail, length_m=rail.min_spacing_m)
    design = Solver(solver, effort=0.02).solve(movable(objective, rail, field), 0)
    rail.checked(design.positions_m)
    gains = beam_gains(field.at(design.positions_m), design.beam)
    assert design.selected.any() and gains[design.selected].all()
    assert design.r == pytest.approx(objective.value(gains, design.selected), abs=1e-12)


def test_a_region_may_start_anywhere_and_users_may_differ_in_their_paths(tmp_path):
    users = known("multipath-10x2", "users")
    del users[0]["paths"][1:]
    path = edited(tmp_path, region_m=[-0.33, 0.11], users=users)
    design = cli_json("design", "array", path, "--effort", 0.1, "--solver", "Default")
    assert design["r"] == pytest.approx(score(path, design), rel=1e-9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"antennas": 12}, "need 0.6875 m"),
        ({"region_m": [1, 0]}, "ends before it starts"),
        ({"region_m": [0, 500]}, "wavelengths"),
        ({"users": []}, "users"),
        ({"users": [{"samples": 1, "paths": [{"gain": [0, 0], "aoa_rad": 1}]}]}, "gain is zero"),
        (
            {"users": [{"samples": 1, "paths": [{"gain": [1, 0]}]}]},
            r"paths\[0\].aoa_rad is missing",
        ),
        ({"max_power_w": float("nan")}, "max_power_w"),
    ],
)
def test_an_impossible_instance_is_refused_with_the_reason(tmp_path, changes, message):
    with pytest.raises(InputError, match=f"case.json: .*{message}"):
        design_array(edited(tmp_path, **changes), Solver(), False, 0)


def test_an_unknown_solver_is_refused():
    result = cli("design", "array", INSTANCES / "los-10x4.json", "--solver", "pd")
    assert result.returncode == 2 and "did you mean 'pdd'" in result.stderr
