"""The examples of other tasks, and how records, thresholds, reports and sweeps follow them."""

import csv
import json
import math
import re
import runpy
import shutil

import numpy as np
import pytest

import testbed
from testbed.experiment import plain_trials
from testbed.records.report import facts, plots
from testbed.records.report.groups import grouped
from testbed.records.report.runs import find_runs
from tests.support import EXAMPLES, cli, cli_json, pytest_in, rounds_of, sets

PATH_LOSS = EXAMPLES / "path_loss" / "experiment.toml"
READ = runpy.run_path(str(PATH_LOSS.with_name("readings.py")))["read"]
ON_IDEAL = "--bench", "ideal", *sets("rounds=4", "thresholds.min_r2=-1")


def least_squares(weights=1.0):
    """The coefficients, and their error on the test split."""
    (x, y, _), (x_test, y_test, _) = READ("train"), READ("test")
    roots = np.sqrt(weights) * np.ones(len(y))
    found = np.linalg.lstsq(np.c_[x, np.ones(len(y))] * roots[:, None], y * roots)[0]
    return found, np.mean((x_test @ found[:-1] + found[-1] - y_test) ** 2)


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page, re.DOTALL)


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_the_regression_example_comes_within_a_tenth_of_least_squares_on_sim(tmp_path):
    summary = cli_json("run", PATH_LOSS, "--out", tmp_path / "run", cwd=tmp_path)
    assert summary["bench"] == "sim" and summary["airtime_s"] > 0
    late = [line["metrics"]["test_loss"] for line in rounds_of(tmp_path / "run")[-10:]]
    assert summary["final_test_loss"] == late[-1] and max(late) < 1.1 * least_squares()[1]
    assert summary["final_accuracy"] is None and summary["weighting"] == "samples"
    assert summary["data"]["device_names"] == ["attic", "cellar", "hall", "lab", "roof", "yard"]
    assert summary["data"]["sample_counts"] == [40, 90, 400, 250, 20, 160]


@pytest.mark.parametrize("weighting", ["samples", "equal"])
def test_exact_sums_end_at_the_least_squares_of_their_weighting(weighting):
    changes = {"scheme": "error-free", "learning.step_size": 0.3, "learning.weighting": weighting}
    result = testbed.run(testbed.load_experiment(PATH_LOSS, changes), "ideal")
    _, places, counts = np.unique(READ("train")[2], return_inverse=True, return_counts=True)
    wanted, error = least_squares(1 / counts[places] if weighting == "equal" else 1.0)
    found = np.append(result.model["1.weight"], result.model["1.bias"])
    assert found == pytest.approx(wanted, abs=1e-5)
    assert result.rounds["rmse"][-1] == pytest.approx(error**0.5, rel=1e-4)
    assert repr(result).endswith(f"rmse {error**0.5:.4f}>")


def test_the_lstm_example_learns_its_language_on_sim(tmp_path):
    """Nothing can foresee the second token, or a slip."""
    example = EXAMPLES / "next_token" / "experiment.toml"
    summary = cli_json("run", example, "--out", tmp_path / "run", cwd=tmp_path)
    slip = 0.05 / 7
    entropy = -(1 - 6 * slip) * math.log(1 - 6 * slip) - 6 * slip * math.log(slip)
    least = (math.log(7) + 11 * entropy) / 12
    assert summary["bench"] == "sim" and 0.95 * least < summary["final_test_loss"] < 1.25 * least
    assert summary["metrics"] == ["perplexity", "accuracy", "test_loss"]
    assert summary["final_perplexity"] == pytest.approx(math.exp(summary["final_test_loss"]))


def test_any_metric_may_have_a_threshold_which_the_runs_files_keep(tmp_path):
    limits = sets("thresholds.max_rmse=0.1", "thresholds.max_test_loss=9", "thresholds.max_r2=0.99")
    result = cli("run", PATH_LOSS, *ON_IDEAL, *limits, "--out", tmp_path / "run")
    assert result.returncode == 1 and "rmse 0." in result.stdout and "accuracy" not in result.stdout
    [missed] = json.loads((tmp_path / "run" / "summary.json").read_text())["thresholds_failed"]
    assert missed.startswith("final_rmse is 0.") and missed.endswith("thresholds.max_rmse = 0.1")
    stored = tmp_path / "run" / "experiment.toml"
    stored.write_text(stored.read_text().replace("max_rmse = 0.1", "max_rmse = 5.0"))
    assert cli("resume", tmp_path / "run").returncode == 0


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("thresholds.max_rsme=1", "no metric 'rsme'; did you mean 'max_rmse'?"),
        ("thresholds.min_accuracy=0.5", "thresholds.min_accuracy: the task has no metric"),
        ("thresholds.rmse=1", "rmse is not a setting, nor min_ or max_"),
        ("thresholds.max_rmse=low", "thresholds.max_rmse must be a number"),
        ("data.classes=3", "data.classes has no effect unless learning.task"),
        ("data.samples_per_device=3", "has no effect unless data.partition is other than 'given'"),
        ("learning.task_options.a=1", "task_options are for your own task"),
        ("scheme=optimized", "set learning.task = 'classification'"),
    ],
)
def test_a_setting_that_does_not_suit_the_task_is_refused_before_a_round(
    tmp_path, setting, message
):
    result = cli("run", PATH_LOSS, *ON_IDEAL, *sets(setting), "--out", tmp_path / "run")
    assert result.returncode == 2 and message in result.stderr
    assert not (tmp_path / "run" / "checkpoint.safetensors").exists()


def test_a_sweep_and_its_report_show_the_tasks_metrics(tmp_path):
    command = (
        "sweep",
        PATH_LOSS,
        *ON_IDEAL,
        "--seeds",
        2,
        "--vary",
        "learning.weighting=equal,samples",
    )
    for _ in range(2):
        assert cli_json(*command, "--workers", 1, "--out", tmp_path / "sweep")["finished"] == 4
    rows = table(tmp_path / "sweep" / "results.csv")
    assert [float(row["final_rmse"]) ** 2 for row in rows] == pytest.approx(
        [float(row["final_test_loss"]) for row in rows]
    )
    groups = grouped(find_runs([tmp_path / "sweep"])[0])
    header, first, _ = facts.results(groups)
    assert header[2:6] == ["Final loss", "Final rmse", "Final r2", "Final test loss"]
    equal = [float(row["final_r2"]) for row in rows if row["learning.weighting"] == "equal"]
    assert first[4].startswith(f"{np.mean(equal):.4f}")
    panels = plots.learning(groups, "round", "round").axes
    labels = [axes.get_ylabel() for axes in panels]
    assert labels == ["training loss", "test RMSE", "test R²", "test loss"]
    assert panels[2].lines[0].get_ydata()[-1] == pytest.approx(float(first[4].split()[0]), abs=1e-4)


def test_trials_of_any_task_are_the_same_in_one_process_and_in_several(tmp_path, monkeypatch):
    found = []
    for workers in (1, 2):
        monkeypatch.setattr(plain_trials, "_workers_for", lambda _, count=workers: count)
        out = tmp_path / str(workers)
        summary = cli_json("run", PATH_LOSS, *ON_IDEAL, "--trials", 5, "--out", out)
        lines = [line | {"wall_s": 0} for line in rounds_of(out)]
        found.append((summary["model_sha256"], table(out / "trials.csv"), lines))
    assert found[0] == found[1] and not summary["fast_path"]
    errors = [float(row["final_rmse"]) for row in found[1][1]]
    plain = cli_json("run", PATH_LOSS, *ON_IDEAL, "--out", tmp_path / "plain")
    assert plain["model_sha256"] == summary["model_sha256"] and len(set(errors)) == 5
    half = 2.7764 * np.std(errors, ddof=1) / 5**0.5
    assert summary["final_rmse_ci95"] == pytest.approx(np.mean(errors) + np.array([-half, half]))
    assert testbed.load_run(out).rounds["rmse_ci95"][-1].tolist() == summary["final_rmse_ci95"]


def test_a_workers_failure_names_its_trial(tmp_path, monkeypatch):
    monkeypatch.setattr(plain_trials, "_workers_for", lambda _: 2)
    steep = sets("learning.step_size=100")
    result = cli("run", PATH_LOSS, *ON_IDEAL, *steep, "--trials", 2, "--out", tmp_path / "run")
    assert result.returncode == 1 and "trial 0: the model diverged" in result.stderr


def test_own_training_resumes_exactly_on_nodes_and_refuses_an_edited_task(tmp_path):
    code = shutil.copy(EXAMPLES / "proximal.py", tmp_path / "mine.py")
    own = sets(f"learning.task={code}:Proximal", "learning.batch_size=4", "devices=2")
    whole = cli_json("run", "biased-ota", *own, "--rounds", 3, "--out", tmp_path / "whole")
    cli_json("run", "biased-ota", *own, "--rounds", 2, "--out", tmp_path / "part")
    stored = tmp_path / "part" / "experiment.toml"
    stored.write_text(stored.read_text().replace("rounds = 2", "rounds = 3"))
    text = code.read_text()
    code.write_text(text.replace("= 0.1", "= 0.2"))
    assert "changes in the code of learning.task" in cli("resume", tmp_path / "part").stderr
    code.write_text(text)
    assert cli_json("resume", tmp_path / "part")["model_sha256"] == whole["model_sha256"]


def test_a_metric_may_be_named_as_a_field_of_the_record_or_as_markup(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from testbed import Regression\nclass Mine(Regression):\n"
        "    def metrics(self, _): return {'[/b]$\\\\x$<i>': 1, 'round': 9, 'r2': 0, 'n': 1e999}"
    )
    out, own = tmp_path / "run", sets(f"learning.task={tmp_path}/mine.py:Mine")
    assert "n unknown" in cli("run", PATH_LOSS, *ON_IDEAL, *own, "--out", out).stdout
    rounds = testbed.load_run(out).rounds
    assert rounds["round"].tolist() == [1, 2, 3, 4] and rounds["metrics.round"].tolist() == [9] * 4
    assert cli("report", out, "--out", tmp_path / "report.html").returncode == 0
    assert "&lt;i&gt;" in (page := (tmp_path / "report.html").read_text()) and "<i>" not in page


def test_the_manuals_loader_reads_a_table_whose_column_names_the_devices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (EXAMPLES.parent / "learning.md").read_text().partition("### Data that name their")[2]
    (tmp_path / "table.py").write_text(python_blocks(page)[0])
    for split in ("train", "test"):
        rows = [f"{x[0]},{x[1]},{y},{name}" for x, y, name in zip(*READ(split), strict=True)]
        (tmp_path / f"{split}.csv").write_text("\n".join(["distance,walls,loss,sensor", *rows]))
    own = PATH_LOSS, *ON_IDEAL, *sets("data.source=table.py:read")
    summary = cli_json("run", *own, "--out", "whole", cwd=tmp_path)
    assert summary["data"]["sample_counts"] == [40, 90, 400, 250, 20, 160]
    with (tmp_path / "train.csv").open("a") as file:
        file.write("\n0,0,0,")
    assert "sample 960 has no device" in cli("run", *own, "--out", "gap", cwd=tmp_path).stderr


def test_the_manuals_own_task_locates_and_passes_its_contract(tmp_path):
    task, suite = python_blocks((EXAMPLES.parent / "tasks.md").read_text())
    (tmp_path / "locate.py").write_text(task)
    (tmp_path / "test_locate.py").write_text(suite)
    places = np.random.default_rng(0).normal(size=(400, 2))
    seen = places @ np.array([[1, 0, 0.5], [0, 1, -0.5]])
    arrays = {"x_train": seen[:300], "y_train": places[:300]}
    np.savez(tmp_path / "d.npz", **arrays, x_test=seen[300:], y_test=places[300:])
    (tmp_path / "locate.toml").write_text(
        'rounds = 30\nscheme = "cotaf"\ndata = {source = "npz", file = "d.npz"}\n[learning]\n'
        'task = "locate.py:Locate"\ntask_options = {near = 0.1}\nstep_size = 0.5'
    )
    result = testbed.run(tmp_path / "locate.toml", "ideal")
    assert result.rounds["near"][0] < 0.1 < 0.9 < result.summary["final_near"]
    assert "4 passed" in pytest_in(tmp_path)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (
            ["reproduce", PATH_LOSS, "--baselines", "--quick", "--out", "out"],
            "goes by the accuracy",
        ),
        (["design", "prescalers", PATH_LOSS, "--bench", "ideal"], "task = 'classification'"),
    ],
)
def test_what_needs_a_classifier_says_so(tmp_path, command, message):
    text = PATH_LOSS.read_text().partition("[thresholds]")[0] + "gradient_bound = 10"
    (tmp_path / "e.toml").write_text(text.replace("readings", str(PATH_LOSS.with_name("readings"))))
    result = cli(
        *(tmp_path / "e.toml" if one == PATH_LOSS else one for one in command), cwd=tmp_path
    )
    assert result.returncode == 2 and message in result.stderr


def test_a_starting_files_step_is_not_taken_for_a_clients(tmp_path):
    cli("init", tmp_path / "mine")
    file, client = tmp_path / "mine" / "experiment.toml", {"learning.client": "c.py:make"}
    with pytest.raises(testbed.InputError, match=r"step_size is 0\.05, as for gradients"):
        testbed.load_experiment(file, client)
    chosen = testbed.load_experiment(file, client | {"learning.step_size": 0.05})
    assert chosen.learning.step_size == 0.05
