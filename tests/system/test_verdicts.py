"""What a run says of itself is true: of its energy, its loss, its thresholds and its faults."""

import csv
import json
import re

import numpy as np
import pytest
from scipy.special import log_softmax

import testbed
from testbed.learning.learner import Learner
from testbed.learning.plain_softmax import design_matrices
from testbed.records.report import facts
from testbed.records.report.groups import grouped
from testbed.records.report.runs import find_runs
from testbed.records.report.writing import write_report
from tests.support import cli, in_process, pytest_in, sets

SCHEME = """
import numpy as np
from testbed import Plan

class Mine:
    transport = "{transport}"

    def __init__(self, link):
        self.link, self.seen = link, []
        self.most = np.sqrt(link.dimension * link.symbol_energy_j)

    def plan(self, known):
        norms = self.link.gradient_bound if known.norms is None else np.maximum(known.norms, 1e-9)
        full = self.most * known.gains / norms
        self.seen.append(known.round)
        prescalers = {prescalers}
        total = prescalers.sum(axis=-1)
        return Plan(prescalers, np.where(total > 0, total, 1.0) * {shrink})
"""


def scheme(folder, prescalers, transport="coherent", shrink=1):
    (folder / "mine.py").write_text(
        SCHEME.format(prescalers=prescalers, transport=transport, shrink=shrink)
    )
    return f"{folder}/mine.py:Mine"


def run(changes, on="ideal", bench=None, **options):
    experiment = testbed.load_experiment("biased-ota", {"rounds": 2} | changes)
    return testbed.run(experiment, in_process(on, bench), **options)


@pytest.mark.parametrize("on", ["ideal", "sim"])
@pytest.mark.parametrize(
    ("prescalers", "transport", "times"),
    [
        ("30 * full", "coherent", "900"),
        ("1.1 * full", "coherent", "1.21"),
        ("1.5 * known.gains**2", "non-coherent", "1.5"),
    ],
)
def test_no_bench_lets_a_scheme_exceed_the_limit(prescalers, transport, times, on, tmp_path):
    with pytest.raises(testbed.InputError, match=f"would need {times} times its energy limit"):
        run({"scheme": scheme(tmp_path, prescalers, transport), "devices": 3}, on)


def test_full_power_is_allowed_and_trials_are_held_to_the_limit_too(tmp_path):
    assert run({"scheme": scheme(tmp_path, "full")}).summary["rounds"] == 2
    greedy = scheme(tmp_path, "full * (1 + (np.arange(10) == 7))")
    flags = ["--bench", "ideal", "--trials", 3, "--scheme", greedy]
    result = cli("run", "biased-ota", *flags, cwd=tmp_path)
    assert result.returncode == 2 and "device 7 would need 4 times" in result.stderr


def test_an_installed_scheme_is_held_to_the_limit(tmp_path, monkeypatch):
    scheme(tmp_path, "30 * full")
    (tmp_path / "mine.py").rename(tmp_path / "greedy_package.py")
    (info := tmp_path / "greedy-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: greedy\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[testbed.schemes]\ngreedy = greedy_package:Mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(testbed.InputError, match=r"scheme greedy, round 1: .* energy limit"):
        run({"scheme": "greedy"})


def test_the_contract_gives_norms_and_later_rounds(tmp_path):
    cases = {
        "Sound": "full",
        "GreedyWithNorms": "full * (1 if known.norms is None else 2)",
        "GreedyLater": "full * (1 + (known.round > 50))",
        "Counting": "full / len(set(self.seen))",
        "Remembering": "full * (0.5 if known.round > min(self.seen) else 1)",
    }
    suite = "import pytest\nfrom testbed.testing import SchemeContract\n"
    for name, prescalers in cases.items():
        suite += SCHEME.format(prescalers=prescalers, transport="coherent", shrink=1)
        suite += f"class Test{name}(SchemeContract):\n    @pytest.fixture\n"
        suite += "    def make_scheme(self, made=Mine):\n        return made\n"
    (tmp_path / "test_mine.py").write_text(suite)
    said = pytest_in(tmp_path)
    assert set(re.findall(r"FAILED \S+::Test(\w+)::test_\w+_(limit|state|members)", said)) == {
        ("GreedyWithNorms", "limit"),
        ("GreedyLater", "limit"),
        ("Counting", "state"),
        ("Remembering", "state"),
    }


def test_the_loss_covers_devices_whose_radios_are_silent():
    silence = [{"kind": "silence", "device": k, "round": 1, "bursts": 9999} for k in (1, 2)]
    changes = {"devices": 3, "rounds": 8, "scheme": "vanilla", "thresholds.max_loss": 0.5}
    with pytest.warns(RuntimeWarning) as said:
        result = run(changes | {"channel.fading": "none"}, "sim", {"simulation.faults": silence})
    assert result.rounds["absent"][-1] == [1, 2]
    assert result.summary["final_loss"] == pytest.approx(mean_loss(result, 3), rel=1e-4)
    assert result.summary["final_loss"] > 2 and len(result.summary["thresholds_failed"]) == 1
    assert [str(one.message) for one in said] == [
        *result.summary["warnings"],
        *result.summary["thresholds_failed"],
    ]


def mean_loss(result, devices):
    """Of softmax regression over every device's samples, by its formula."""
    features, labels = design_matrices(
        Learner(testbed.load_experiment("biased-ota", {"devices": devices}))
    )
    weights = np.c_[result.model["1.weight"], result.model["1.bias"]]
    logs = np.take_along_axis(log_softmax(features @ weights.T, axis=-1), labels[..., None], -1)
    return -logs.mean() + 0.005 * np.sum(weights**2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_controller_gives_the_loss_of_a_lost_nodes_devices():
    kill = [{"kind": "kill", "node": "devices-1", "round": 2}]
    control = {"processes": 2, "restarts": 0, "faults": kill, "lease_s": 2}
    result = run({"devices": 2, "rounds": 3, "scheme": "vanilla"}, "sim", {"control": control})
    assert result.rounds["absent"][-1] == [1]
    assert result.summary["final_loss"] == pytest.approx(mean_loss(result, 2), rel=1e-4)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("prescalers", "shrink"), [("0 * full", 1), ("full", 1e6)])
def test_sums_that_hold_nothing_miss_the_threshold_on_their_error(prescalers, shrink, tmp_path):
    limit = {"thresholds.max_aggregation_nmse_db": 5}
    summary = run(limit | {"scheme": scheme(tmp_path, prescalers, shrink=shrink)}).summary
    assert summary["aggregation_nmse_db"] == pytest.approx(0, abs=0.01)
    assert "held only 0% of the mean gradient" in summary["thresholds_failed"][0]
    assert run(limit | {"scheme": "error-free"}).summary["thresholds_failed"] == []


def test_trials_that_diverge_stop_as_a_plain_run_does(tmp_path):
    flags = ["--bench", "ideal", "--trials", 4, *sets("learning.step_size=1e4", "rounds=5")]
    result = cli("run", "biased-ota", *flags, cwd=tmp_path)
    assert result.returncode == 1
    assert re.search(r"diverged in round 1: trial \d's loss", result.stderr)


def test_a_schemes_exception_is_in_the_report_and_its_rounds_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    failing = scheme(tmp_path, "full * min(1 / (3 - known.round), 1)")
    assert run({"scheme": failing}).summary["rounds"] == 2
    assert not list(tmp_path.glob("testbed-run-*"))
    with pytest.raises(testbed.InputError, match="ZeroDivisionError") as raised:
        run({"scheme": failing, "rounds": 5})
    (kept,) = tmp_path.glob("testbed-run-*")
    assert f"testbed resume {kept}" in raised.value.__notes__[0]
    assert len((kept / "rounds.jsonl").read_text().splitlines()) == 2
    page = write_report([kept], tmp_path / "page.html")[0].read_text()
    assert (
        re.search(r"failed: scheme .*ZeroDivisionError", page) and "None was recorded." not in page
    )


def test_an_interrupt_keeps_the_rounds_of_a_run_without_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    stopping = "full if known.round < 2 else __import__('signal').default_int_handler(2, None)"
    with pytest.raises(KeyboardInterrupt):
        run({"scheme": scheme(tmp_path, stopping)})
    (kept,) = tmp_path.glob("testbed-run-*")
    assert (kept / "checkpoint.safetensors").exists() and not (kept / "error.txt").exists()


def test_a_sweep_shows_its_runs_warnings(tmp_path):
    vary = f"scheme=vanilla,{scheme(tmp_path, '0 * full')}"
    flags = ["--bench", "ideal", "--vary", vary, *sets("rounds=1"), "--workers", 1, "--json"]
    result = cli("sweep", "biased-ota", *flags, "--out", tmp_path / "out")
    assert "at 1 of 2 points: No device sent" in result.stderr
    assert json.loads(result.stdout)["warned"] == 1
    with (tmp_path / "out" / "results.csv").open(newline="") as file:
        assert [row["warnings"][:14] for row in csv.DictReader(file)] == ["", "No device sent"]


def test_travel_is_in_the_summary_the_table_and_the_report(tmp_path):
    flags = ["--bench", "ideal", "--vary", "bench.stage.speed_m_s=0.2,0.002", "--workers", 1]
    flags += sets("rounds=2", "devices=4", "array.effort=0.05")
    assert cli("sweep", "movable-antenna", *flags, "--out", tmp_path).returncode == 0
    with (tmp_path / "results.csv").open(newline="") as file:
        quick, slow = (
            {key: float(row[key]) for key in ("elapsed_s", "travel_s", "airtime_s")}
            for row in csv.DictReader(file)
        )
    assert slow["travel_s"] > 30 * quick["travel_s"] > 0
    assert slow["elapsed_s"] == pytest.approx(slow["travel_s"] + slow["airtime_s"])
    _, *rows = facts.results(grouped(find_runs([tmp_path])[0]))
    assert f"{slow['elapsed_s']:.1f}" in rows[1] and f"{quick['travel_s']:.1f}" in rows[0]
