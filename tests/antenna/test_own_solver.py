"""A user's array solver: its contract, its guards, and its place in a run."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import testbed
from testbed import ArrayDesign
from testbed.antenna.own_solver import OwnSolver
from testbed.antenna.solvers import Solver
from testbed.core.config.array import SOLVERS
from testbed.core.seeds import generator
from testbed.plugins import imports
from testbed.testing import ArraySolverContract
from tests.antenna.rigs import INSTANCES, random_problem, score
from tests.support import EXAMPLES, cli, cli_json, experiment, rounds_of, sets

EXAMPLE = f"{EXAMPLES / 'eigenbeam.py'}:eigenbeam"
SMALL = "devices=3", "array.antennas=3", "array.region_wavelengths=2", "array.effort=0.1"


class TestTheExample(ArraySolverContract):
    @pytest.fixture
    def solver(self):
        return imports.load(EXAMPLE)


class TestTheManualsSolver(ArraySolverContract):
    @pytest.fixture
    def solver(self, tmp_path):
        section = (EXAMPLES.parent / "antennas.md").read_text().partition("## Your own solver")[2]
        (file := tmp_path / "mine.py").write_text(section.split("```")[1].removeprefix("python"))
        return imports.load(f"{file}:matched_to_weakest")


class TestTheBuiltInSolvers(ArraySolverContract):
    @pytest.fixture(params=SOLVERS)
    def solver(self, request):
        if request.param == "dc":
            pytest.importorskip("cvxpy")

        def solve(problem, rng):
            design = Solver(request.param, problem.effort).design(problem._problem, rng, ())
            return ArrayDesign(design.positions_m, design.beam, design.selected)

        return solve


def test_the_contract_finds_a_missing_conjugate():
    def conjugated(problem, rng):
        return ArrayDesign(beam=problem.channels[0, 0].conj())

    with pytest.raises(AssertionError):
        ArraySolverContract().test_one_device_gets_more_than_an_antenna_gives_it(conjugated, False)


def designed(solve, **changes):
    problem = random_problem(0, users=4)
    if changes.pop("held", False):
        problem = problem.held_at(problem.positions_m)
    problem = replace(problem, **changes)
    return problem, OwnSolver(solve, "mine").design(problem, generator(0, "test"), 0.1)


@pytest.mark.parametrize(
    ("answer", "changes", "said"),
    [
        (([0, 0.1, 0.2], [1, 1, 1]), {}, "returns tuple"),
        (ArrayDesign([0, 0.1]), {}, r"positions_m as float64 of shape \(2,\)"),
        (ArrayDesign([0, 0.1j, 0.2]), {}, "give one real number"),
        (ArrayDesign([0, np.nan, 0.2]), {}, "NaN"),
        (ArrayDesign([0, 0.1, 9]), {}, "would leave the rail"),
        (ArrayDesign([0, 0.1, 0.11]), {}, "would collide"),
        (ArrayDesign([0, 0.1, 0.2]), {"held": True}, "moves antennas that cannot move"),
        (ArrayDesign(beam=[[1], [1], [1]]), {}, r"beam as int64 of shape \(3, 1\)"),
        (ArrayDesign(beam=[[1], 1, 1]), {}, "reading its beam failed"),
        (ArrayDesign(beam=[1, np.inf, 1]), {}, "infinity"),
        (ArrayDesign(beam=[0, 0, 0]), {}, "a beam of zeros"),
        (ArrayDesign(beam=[1, 1, 1]), {"beam": np.eye(3)[0]}, "changes a beam that is given"),
        (ArrayDesign(selected=[0, 1, 2, 3]), {}, "true or false for each of the 4 devices"),
        (ArrayDesign(selected=[False] * 4), {}, "selects nobody"),
    ],
)
def test_a_bad_design_is_refused_with_the_solvers_line(answer, changes, said):
    with pytest.raises(testbed.InputError, match=rf"mine at .*test_own_solver.py:\d+.*{said}"):
        designed(lambda problem, rng: answer, **changes)


def test_an_error_names_its_line_and_chance_of_its_own_is_refused():
    with pytest.raises(testbed.InputError, match=r"failed at .*solver.py:\d+: .*test can_move"):
        designed(lambda problem, rng: problem.channels_at([0.3]), held=True)
    with pytest.raises(testbed.InputError, match="two designs for one problem"):
        designed(lambda problem, rng: ArrayDesign(beam=np.random.default_rng().normal(size=3)))
    with pytest.raises(testbed.InputError, match="is not a function"):
        designed(ArrayDesign)


def test_what_it_leaves_out_is_designed_for_it_and_its_selection_holds():
    positions_m, mask = [0.0, 0.1, 0.3], [True, False, False, True]
    problem, design = designed(lambda problem, rng: ArrayDesign(positions_m))
    best = Solver().solve(problem.held_at(np.array(positions_m)), 0)
    assert design.positions_m.tolist() == positions_m and design.r == pytest.approx(
        best.r, rel=0.01
    )
    _, design = designed(lambda problem, rng: ArrayDesign(selected=mask))
    assert design.selected.tolist() == mask and design.r > 4 * problem.objective.shares[1] ** 2


def test_design_array_takes_it():
    case = INSTANCES / "los-10x4.json"
    moved, fixed = (
        cli_json("design", "array", case, "--solver", EXAMPLE, *more) for more in ([], ["--fixed"])
    )
    assert score(case, moved) == pytest.approx(moved["r"]) and moved["r"] < fixed["r"]


def last_antenna_alone(problem, rng):
    positions_m = np.array([0.01, 0.1, 0.2]) if problem.can_move else None
    return ArrayDesign(positions_m, [0, 0, 2j], np.arange(len(problem.channels)) > 0)


@pytest.mark.parametrize(
    ("on", "scheme", "more"),
    [
        ("ideal", "joint", []),
        ("ideal", "vanilla", []),
        ("ideal", "vanilla", ["array.aim=each-round", "channel.fading=rayleigh"]),
        ("sim", "joint", []),
        pytest.param("emulated-usrp", "vanilla", [], marks=pytest.mark.radio_stack),
    ],
)
def test_a_function_from_python_aims_the_array_for_any_scheme(on, scheme, more, tmp_path):
    """Nodes in other processes could not load it, so it runs on the controller alone."""
    chosen = experiment(*SMALL, f"scheme={scheme}", "rounds=2", *more, base="movable-antenna")
    chosen = testbed.load_experiment(chosen, {"array.solver": last_antenna_alone})
    testbed.run(chosen, on, out=tmp_path / "run")
    for line in rounds_of(tmp_path / "run"):
        assert line["positions_m"] == pytest.approx([0.01, 0.1, 0.2], abs=1e-3)
        assert line["beam"] == [[0, 0], [0, 0], [0, 1]]
        assert (line["weights"][0] == 0) == (scheme == "joint")


def lengthen(run, rounds):
    """As if it had been stopped before one more round."""
    file = run / "experiment.toml"
    file.write_text(file.read_text().replace(f"\nrounds = {rounds}", f"\nrounds = {rounds + 1}"))
    (run / "summary.json").unlink()


def test_its_file_is_found_beside_the_experiment_and_may_not_change(tmp_path):
    (folder := tmp_path / "study").mkdir()
    code = shutil.copy(EXAMPLES / "eigenbeam.py", folder / "mine.py")
    (folder / "e.toml").write_text(
        'base = "biased-ota"\ndevices = 3\nrounds = 2\nlink.server_antennas = 3\n'
        'array.solver = "mine.py:eigenbeam"\n'
    )
    cli_json("run", "study/e.toml", "--bench", "ideal", "--out", "run", cwd=tmp_path)
    sweep = "sweep", "study/e.toml", "--bench", "ideal", "--out", "sweep"
    cli_json(*sweep, "--seeds", 1, cwd=tmp_path)
    lengthen(tmp_path / "run", 2)
    assert cli_json("resume", tmp_path / "run")["rounds"] == 3
    lengthen(tmp_path / "run", 3)
    code.write_text(code.read_text().replace("0.25", "0.5"))
    for command in (("resume", "run"), (*sweep, "--seeds", 2)):
        result = cli(*command, cwd=tmp_path)
        assert result.returncode == 2 and "the code of array.solver" in result.stderr


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("pdf", "did you mean 'pdd'"),
        ("absent.py:solve", "array.solver: there is no file"),
        (EXAMPLE + "s", "did you mean 'eigenbeam'"),
    ],
)
def test_a_wrong_name_is_bad_input(name, said, tmp_path):
    settings = sets(f"array.solver={name}")
    result = cli("run", "movable-antenna", "--bench", "ideal", *settings, "--out", tmp_path / "o")
    assert result.returncode == 2 and said in result.stderr
