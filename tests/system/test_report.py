import base64
import json
import os
import re
import shutil
import subprocess
from contextlib import closing

import numpy as np
import pytest
from matplotlib.image import imread
from scipy import stats

from testbed.core.errors import InputError
from testbed.experiment.run import run_experiment
from testbed.experiment.trials import run_trials
from testbed.records.report import facts, plots
from testbed.records.report.comparisons import compared
from testbed.records.report.groups import grouped
from testbed.records.report.runs import Run, find_runs
from testbed.records.report.writing import write_report
from testbed.records.run_folder import RunFolder, write_json
from testbed.records.sweep_folder import SweepFolder
from tests.support import bench, cli_json, experiment

NAME = "<b>=1+1"
EVENT = "device 2 dropped out: <script>document.title = 'ran'</script> $\\frac$"
OVERLAY = {"channel": "overlay", "overlapping_radios": 3, "stage": "sim"}


def written(path, rounds, *settings, summary=None, on="sim", link=OVERLAY):
    """A run's folder with these records. Without a summary it is unfinished."""
    folder = RunFolder(path)
    folder.start(experiment(*settings), bench(base=on), {"link": link})
    for index, record in enumerate(rounds, 1):
        folder.add_round({"round": index} | record)
    folder.close()
    if summary:
        write_json(path / "summary.json", summary)
    return path


def crashed(path):
    """Everything that can be recorded, and then half a line."""
    rounds = [
        {
            "loss": 2 / index,
            "accuracy": None if index % 5 else 1 - 1 / index,
            "airtime_s": 0.01 * index,
            "wall_s": 0.3 * index,
            "weights": [0.5, 0.3, 0.2],
            "aggregation_error": 1.11,
            "bias_error": 1.0,
            "noise_error": 0.1,
            "misalignment_error": 0.01,
            "positions_m": [0.1, 0.3 if index < 8 else 0.6],
            "absent": [2] if index in (4, 5) else [],
            "events": [EVENT] if index == 4 else [],
            "repeats": ["device 1 slipped"] if index == 9 else [],
        }
        for index in range(1, 21)
    ]
    written(path, rounds, "name='$\\x$ 实验'", "scheme=vanilla", on="emulated-usrp")
    write_json(path / "sample.json", {"round": 20, "sent": [-1, 0, 1], "received": [-0.9, 0.1, 1]})
    with (path / "rounds.jsonl").open("a") as file:
        file.write('{"round": 21, "lo')
    return path


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    real = experiment("rounds=12", f"name={NAME}")
    run_experiment(real, bench(base="ideal"), folder / "real", lambda _: None)
    return cli_json("report", folder / "real", crashed(folder / "crashed"), cwd=folder), folder


def test_the_page_holds_every_figure_and_refers_to_nothing_outside(reported):
    result, folder = reported
    page = (folder / result["page"]).read_text()
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(link.startswith("data:") for link in links) and "url(" not in page
    inside = {base64.b64decode(link.partition(",")[2]) for link in links if "/pdf;" in link}
    assert inside == {(folder / name).read_bytes() for name in result["figures"]}
    assert len(inside) == 8 and all(pdf.startswith(b"%PDF") for pdf in inside)
    for words in ("Unfinished runs: 1 of 2", "20 of 200", "emulated, under the usrp", "equations"):
        assert words in page


def test_chromium_shows_users_text_as_text_and_the_figures_with_no_network(reported, tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    result, folder = reported
    alone = shutil.copy(folder / result["page"], tmp_path)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom window-size=1200,1600"
    command = [chromium, *(f"--{flag}" for flag in flags.split())]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += [f"--screenshot={tmp_path / 'page.png'}", f"file://{alone}"]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    assert "<h1>&lt;b&gt;=1+1, $\\x$ 实验</h1>" in dom and "&lt;script&gt;" in dom
    assert "<b>" not in dom and "<script" not in dom
    pixels = np.rint(255 * imread(tmp_path / "page.png")[..., :3])
    for curve_colour in ((31, 119, 180), (255, 127, 14)):
        assert (np.abs(pixels - curve_colour) < 40).all(axis=-1).sum() > 200


def test_a_crashed_run_s_faults_errors_and_moves_are_shown_as_recorded(tmp_path):
    groups = grouped([Run(crashed(tmp_path / "run"))])
    assert [row[2:] for row in facts.faults(groups)[1:]] == [
        ["4", EVENT],
        ["4", "devices left out: 2"],
        ["6", "devices left out: none"],
        ["9", "shot repeated: device 1 slipped"],
    ]
    parts_db = [line.get_ydata()[0] for line in plots.errors(groups).axes[0].lines]
    assert parts_db == pytest.approx([0.453, 0, -10, -20], abs=1e-3)
    moved = plots.positions(groups).axes[0].lines[1]
    assert moved.get_xydata().tolist() == [[0.5, 0.3], [7.5, 0.6], [20.5, 0.6]]
    accuracy = plots.learning(groups, "wall_s", "").axes[1].lines[0]
    assert accuracy.get_xdata() == pytest.approx([1.5, 3, 4.5, 6])


def test_bands_are_student_intervals_over_the_seeds_that_have_finished(tmp_path):
    losses = {0: [3.0, 1.0], 1: [4.0, 2.0], 2: [8.0]}
    runs = []
    for place, seed in enumerate([0, 1, 2, 1]):
        summary = {"final_loss": losses[seed][-1]} if seed < 2 else None
        rounds = [{"loss": loss} for loss in losses[seed]]
        runs.append(Run(written(tmp_path / str(place), rounds, f"seed={seed}", summary=summary)))
    [group] = grouped(runs)
    for mean, half, values in zip(*group.curve("loss"), ([3, 4], [1, 2]), strict=True):
        expected = stats.ttest_1samp(values, 0).confidence_interval()
        assert (mean - half, mean + half) == pytest.approx(expected)
    assert facts.results([group])[1][1:3] == ["3 of 4", "1.5000\xa0±\xa06.3531"]
    finished, unfinished = plots.learning([group], "round", "").axes[0].lines
    assert finished.get_ydata().tolist() == [3.5, 1.5]
    assert (unfinished.get_ydata().tolist(), unfinished.get_linestyle()) == ([8], ":")


def test_an_unfinished_run_shows_its_latest_numbers_and_how_far_it_got(tmp_path):
    rounds = [
        {"loss": 2.0, "accuracy": 0.25, "aggregation_error": 1.0, "aggregation_nmse_db": 0.0},
        {"loss": 1.5, "airtime_s": 0.5, "aggregation_error": 0.1, "aggregation_nmse_db": -20.0},
    ]
    paths = [written(tmp_path / "a", rounds), written(tmp_path / "b", [], "seed=1")]
    [group] = grouped(find_runs(paths)[0])
    assert [row[3:] for row in facts.so_far([group])[1:]] == [
        ["2 of 200", "1.5000", "0.2500 (round\xa01)", "-10.0", "0.50"],
        ["0 of 200", "", "", "", ""],
    ]
    assert group.title == "1. zero-bias (unfinished: 2 of 200 rounds)"
    with closing(RunFolder(paths[0])) as going:
        going.reopen()
        listed = cli_json("report", *paths, "--out", tmp_path / "page.html")["unfinished"]
    assert [(run["state"], run["rounds"]) for run in listed] == [("running", 2), ("stopped", 0)]
    assert "Results so far" in (tmp_path / "page.html").read_text()


def finished(path, seed, error_db, *settings):
    summary = {"final_loss": 1.0, "aggregation_nmse_db": error_db}
    return written(path, [], f"seed={seed}", *settings, summary=error_db and summary)


def test_differences_pair_by_seed_count_repeats_once_and_leave_out_the_unmatched(tmp_path):
    errors_db = {
        "vanilla": [(0, -10.0), (1, -20.0), (2, -15.0), (3, -40.0), (4, -12.0)],
        "zero-bias": [(2, -19.0), (1, -22.0), (0, -14.0), (1, -24.0), (4, None), (5, -1.0)],
    }
    paths = [
        finished(tmp_path / f"{scheme}{place}", *result, f"scheme={scheme}")
        for scheme, results in errors_db.items()
        for place, result in enumerate(results)
    ]
    [pair] = cli_json("report", *paths, "--out", tmp_path / "page.html")["comparisons"]
    assert (pair["group"], pair["against"]) == ("2. zero-bias", "1. vanilla")
    expected = stats.ttest_rel([-14, -23, -19], [-10, -20, -15]).confidence_interval()
    assert pair["differences"]["aggregation_nmse_db"]["ci95"] == pytest.approx(expected)
    assert pair["seeds"] == [0, 1, 2]
    assert "<td>-3.7\xa0±\xa01.4\xa0*</td>" in (tmp_path / "page.html").read_text()


def test_each_group_meets_the_reference_that_has_its_other_settings(tmp_path):
    kinds = [("vanilla", 4), ("vanilla", 6), ("zero-bias", 6), ("zero-bias", 4), ("zero-bias", 8)]
    groups = grouped(
        [
            Run(finished(tmp_path / f"{scheme}{n}", 0, -1.0, f"scheme={scheme}", f"devices={n}"))
            for scheme, n in kinds
        ]
    )

    def pairs(against, among=groups):
        return [one.group.label[0] + one.reference.label[0] for one in compared(among, against)]

    assert pairs(None) == ["32", "41"] and pairs("zero-bias") == ["14", "23"]
    assert pairs("devices=4") == ["21", "34", "54"] and pairs("5") == ["15", "25", "35", "45"]
    assert pairs(None, groups[2:]) == ["43", "53"] and pairs(None, groups[:1]) == []
    for against, reason in (("cotaf", "no group has that"), ("bench=sim", "every group")):
        with pytest.raises(InputError, match=reason):
            compared(groups, against)


def test_with_one_scheme_the_first_of_another_choice_is_the_reference(tmp_path):
    kinds = [(f"devices={n}", f"channel.fading={f}") for n in (4, 6) for f in ("none", "rayleigh")]
    runs = [Run(finished(tmp_path / str(k), 0, -1.0, *kind)) for k, kind in enumerate(kinds)]
    pairs = [one.group.label[0] + one.reference.label[0] for one in compared(grouped(runs))]
    assert pairs == ["21", "43"]


def test_runs_of_trials_are_paired_trial_by_trial(tmp_path):
    losses = []
    for scheme in ("vanilla", "zero-bias"):
        chosen = experiment("rounds=2", "devices=3", f"scheme={scheme}")
        run_trials(chosen, bench(base="ideal"), 5, tmp_path / scheme, lambda *_: None)
        trials = np.genfromtxt(tmp_path / scheme / "trials.csv", delimiter=",", names=True)
        losses.insert(0, trials["final_loss"])
    [pair] = compared(grouped([Run(tmp_path / "vanilla"), Run(tmp_path / "zero-bias")]))
    expected = stats.ttest_rel(*losses).confidence_interval()
    assert pair.paired_by == "trial"
    assert pair.differences["final_loss"].ends == pytest.approx(expected)


def test_the_snr_is_a_column_and_an_infeasible_point_is_no_failure(tmp_path):
    sweep = SweepFolder(tmp_path / "sweep")
    with sweep.opened({"a": {}, "b": {}, "c": {}}):
        sweep.record("c", "too many antennas", infeasible=True)
    write_json(finished(sweep.point("a"), 0, -1.0) / "run.json", {"snr_db": 12.34})
    finished(sweep.point("b"), 0, -1.0, "scheme=vanilla")
    header, *rows = facts.results(grouped(find_runs([sweep.path])[0]))
    assert [row[header.index("SNR (dB)")] for row in rows] == ["12.3", ""]
    page = write_report([sweep.path], tmp_path / "page.html").page.read_text()
    assert "Infeasible points: 1 of 3" in page and "infeasible: too many antennas" in page
    assert "failed" not in page and "Unfinished" not in page


def test_a_run_of_trials_keeps_its_own_interval(tmp_path):
    summary = {"final_loss": 2.0, "final_loss_ci95": [1.75, 2.25]}
    path = written(tmp_path / "run", [{"loss": 2.0, "loss_ci95": [1.75, 2.25]}], summary=summary)
    [group] = grouped([Run(path)])
    assert np.ravel(group.curve("loss")).tolist() == list(group.result("final_loss")) == [2, 0.25]


def test_seeds_that_favour_different_devices_do_not_average_to_fairness(tmp_path):
    runs = [
        Run(written(tmp_path / str(seed), [{"weights": weights}], f"seed={seed}"))
        for seed, weights in enumerate([[0.9, 0.1], [0.1, 0.9]])
    ]
    assert plots.participation(grouped(runs)).axes[0].lines[0].get_ydata().tolist() == [0.9, 0.1]


def test_labels_name_just_what_differs(tmp_path):
    runs = [
        Run(written(tmp_path / f"{on}{step}", [], f"learning.step_size={step}", on=on))
        for on, step in (("sim", 0.1), ("sim", 0.2), ("sim-pluto", 0.1))
    ]
    assert [group.label for group in grouped(runs)] == [
        "1. zero-bias, sim, learning.step_size=0.1",
        "2. zero-bias, sim, learning.step_size=0.2",
        "3. zero-bias, sim-pluto, learning.step_size=0.1",
    ]


def test_a_sweep_that_has_barely_begun_is_reported_and_only_its_report_is_replaced(tmp_path):
    sweep = SweepFolder(tmp_path / "sweep")
    with sweep.opened({"a": {}, "b": {}, "c": {}}):
        sweep.record("b", "no such model")
        for _ in range(2):
            page = write_report([sweep.path], tmp_path / "out").page
            assert "failed: no such model" in page.read_text() and "not begun" in page.read_text()
            shutil.rmtree(sweep.point("a"), ignore_errors=True)
            run = written(sweep.point("a"), [])
    assert "<td>stopped</td>" in page.read_text()
    assert len(find_runs([sweep.path, run])[0]) == 1
    for out in (tmp_path / "out", page, tmp_path):
        with pytest.raises(InputError, match="--out"):
            write_report([run], out)
    assert write_report([run], tmp_path / "one.html")[:2] == (tmp_path / "one.html", [])


def test_damage_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no run\.json or sweep\.json"):
        write_report([tmp_path], tmp_path / "out")
    run = written(tmp_path / "run", [{"loss": 1.0}, {"loss": "high"}, {"loss": 0.5}])
    assert Run(run).faults == [(2, "line 2 of rounds.jsonl is unreadable")]
    for content, reason in [
        ("{", r"summary\.json: not valid JSON"),
        (json.dumps({"format_version": 2}), "upgrade"),
        (json.dumps({"final_loss": "low"}), "not as testbed wrote it"),
    ]:
        (run / "summary.json").write_text(content)
        with pytest.raises(InputError, match=reason):
            write_report([run], tmp_path / "out")
    assert not (tmp_path / "out").exists()
