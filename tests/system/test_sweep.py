import csv
import json
import signal
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import psutil
import pytest

from testbed.core.errors import BenchError, InputError
from testbed.experiment.run import run_experiment
from testbed.experiment.sweep import cluster
from testbed.experiment.sweep.grid import plan_points, turns
from testbed.experiment.sweep.running import run_sweep
from testbed.records.sweep_folder import SweepFolder
from tests.dask_cluster import dask_cluster
from tests.drivers.waiting import ended, eventually
from tests.support import COMMAND, cli, rounds_of, sets

NAME = "<b>=1+1"
SETTINGS = ["rounds=3", f"name={NAME}"]
VARY = "scheme=zero-bias,vanilla"
# It notes its process, and waits there for as long as a file holds it back.
MODEL = """
import os, pathlib, time, torch

def model(classes, gate):
    print("a user's code may print")
    pathlib.Path(gate).with_name(f"pid-{os.getpid()}").touch()
    while os.path.exists(gate):
        time.sleep(0.02)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, classes))
"""


def planned(*vary, settings=SETTINGS, seeds=None, on="ideal"):
    return plan_points("biased-ota", on, settings, vary, seeds)


def table(folder):
    with (folder / "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def ignore(*_):
    pass


def interrupt(*_):
    raise KeyboardInterrupt


def gated(folder):
    (folder / "model.py").write_text(MODEL)
    options = f"learning.model_options.gate='{folder / 'gate'}'"
    return [*SETTINGS, f"learning.model={folder / 'model.py'}:model", options]


def running_points(folder):
    return [psutil.Process(int(path.name[4:])) for path in folder.glob("pid-*")]


def test_the_table_is_the_same_locally_and_on_dask_with_a_worker_killed(tmp_path):
    points = planned(VARY, settings=gated(tmp_path))
    run_sweep(points, tmp_path / "local", ignore, workers=1)
    for note in tmp_path.glob("pid-*"):
        note.unlink()
    (tmp_path / "gate").touch()
    with ThreadPoolExecutor(1) as pool, dask_cluster(tmp_path / "workers") as (client, start):
        address = client.scheduler.address
        sweeping = pool.submit(run_sweep, points, tmp_path / "dask", ignore, scheduler=address)
        eventually(lambda: len(client.cluster.scheduler.tasks) > len(points), 60)
        # The workers do not see the client's file, as on another computer.
        (tmp_path / "model.py").unlink()
        doomed, _ = start(2)
        eventually(lambda: len(running_points(tmp_path)) == 2 or sweeping.done(), 400)
        [orphan] = [point for point in running_points(tmp_path) if point.ppid() == doomed.pid]
        doomed.kill()
        eventually(lambda: ended(orphan), 60)
        (tmp_path / "gate").unlink()
        sweeping.result(400)
    assert [row["status"] for row in table(tmp_path / "dask")] == ["finished"] * 2
    for name in ("results.csv", *(f"points/{point.name}/experiment.toml" for point in points)):
        assert (tmp_path / "dask" / name).read_text() == (tmp_path / "local" / name).read_text()


@pytest.mark.parametrize("excess", [0, 1])
def test_an_error_about_a_file_too_large_for_dask_says_that_it_was_not_sent(excess, tmp_path):
    file = tmp_path / "data.npz"
    with file.open("wb") as opened:
        opened.truncate(cluster.MAX_SENT_BYTES + excess)
    [point] = planned(settings=["data.source=npz", f"data.file={file}"], seeds=1)
    assert ("its own copy" in cluster.with_unsent(f"{file}: No such file", point)) == bool(excess)
    assert cluster.with_unsent("the loss diverged", point) == "the loss diverged"


def test_an_interrupted_sweep_keeps_its_points_and_rounds_and_goes_on(tmp_path):
    folder, settings = SweepFolder(tmp_path / "my sweep é"), gated(tmp_path)
    out, points = folder.path, planned(VARY, settings=settings)
    done, begun = points
    whole = run_experiment(begun.experiment, begun.bench, tmp_path / "whole", ignore)
    with pytest.raises(KeyboardInterrupt), folder.opened({p.name: p.columns for p in points}):
        run_experiment(done.experiment, done.bench, folder.point(done.name), ignore)
        run_experiment(begun.experiment, begun.bench, folder.point(begun.name), interrupt)
    kept = [rounds_of(folder.point(point.name)) for point in points]

    next(tmp_path.glob("pid-*")).unlink()
    (tmp_path / "gate").touch()
    flags = ["sweep", "biased-ota", "--bench", "ideal", "--vary", VARY, *sets(*settings)]
    flags += ["--workers", "1", "--out", str(out)]
    with subprocess.Popen([*COMMAND, *flags], stderr=subprocess.PIPE, text=True) as sweeping:
        try:
            eventually(lambda: running_points(tmp_path) or sweeping.poll(), 400)
            with pytest.raises(InputError, match="a sweep is running"):
                run_sweep(points, out, ignore)
            [worker] = running_points(tmp_path)
        finally:
            sweeping.send_signal(signal.SIGINT)
        said = sweeping.communicate(timeout=120)[1]
    assert "the same command goes on" in said and "Traceback" not in said
    assert sweeping.returncode == 130 and ended(worker)
    assert [row["status"] for row in table(out)] == ["finished", "pending"]
    (tmp_path / "gate").unlink()

    result = cli(*flags, "--seeds", 2, "--json")
    assert result.returncode == 0 and json.loads(result.stdout)["finished"] == 4
    for point, rounds in zip(points, kept, strict=True):
        assert rounds_of(folder.point(point.name))[: len(rounds)] == rounds
    rows = table(out)
    assert [row["scheme"] for row in rows] == ["zero-bias", "vanilla", "vanilla", "zero-bias"]
    assert [(row["seed"], row["name"]) for row in rows] == [(seed, NAME) for seed in "0011"]
    assert rows[1]["model_sha256"] == whole["model_sha256"]
    with pytest.raises(InputError, match="other settings"):
        run_sweep(planned(VARY), out, ignore)
    assert table(out) == rows


def test_a_point_that_fails_dies_or_misses_a_threshold_costs_only_itself(tmp_path):
    (tmp_path / "dies.py").write_text("import os\nos._exit(9)\n")
    models = [f"{tmp_path}/absent.py:model", f"{tmp_path}/dies.py:model", "softmax"]
    flags = ["--vary", f"learning.model={','.join(models)}", *sets("rounds=2", "name==1+1")]
    flags += sets("thresholds.min_accuracy=0.99")
    out = tmp_path / "out"
    result = cli("sweep", "biased-ota", "--bench", "ideal", *flags, "--workers", 1, "--out", out)
    assert result.returncode == 1 and "2 points failed and 1 missed" in result.stderr
    absent, dead, good = table(out)
    assert "absent.py" in absent["error"] and "status 9" in dead["error"]
    assert (good["status"], good["name"]) == ("finished", "'=1+1")


def test_what_an_attempt_left_is_set_aside(tmp_path):
    folder = SweepFolder(tmp_path)
    for attempt in ("first", "second", "third"):
        folder.make_room("a").mkdir(parents=True)
        (folder.point("a") / "rounds.jsonl").write_text(attempt)
    assert [p.read_text() for p in sorted(tmp_path.glob("attempts/*/*"))] == ["first", "second"]


@pytest.mark.parametrize("variants", [2, 3, 5])
def test_turns_favour_no_variant_under_a_steady_drift(variants):
    order = [turn for block in range(2 * variants) for turn in turns(variants, block)]
    for pairs in range(1, variants + 1):
        clock = list(enumerate(order[: 2 * pairs * variants]))
        assert len({sum(t for t, turn in clock if turn == v) for v in range(variants)}) == 1
    assert set(Counter(order[::variants]).values()) == {2}


def test_any_setting_can_be_varied():
    points = planned(
        "channel.distances_m=[10, 20], [30, 40]",
        "bench.simulation.oscillator_ppm=0,1e0",
        "bench=ideal, sim",
        "seed=7,3",
        settings=["devices=2"],
    )
    chosen = {
        (e.channel.distances_m, e.seed, b.simulation.oscillator_ppm, b.backend)
        for e, b in ((point.experiment, point.bench) for point in points)
    }
    assert chosen == set(product([(10, 20), (30, 40)], [7, 3], [0, 1], ["ideal", "sim"]))
    assert len({point.name for point in points}) == 16


@pytest.mark.parametrize(
    ("vary", "seeds", "reason"),
    [
        (["scheme"], None, "KEY=A,B"),
        (["scheme=vanilla,,zero-bias"], None, "KEY=A,B"),
        (["scheme=vanilla,zero-bais"], None, "--vary scheme=zero-bais.*did you mean"),
        (["learning.stepsize=1,2"], None, "did you mean 'step_size'"),
        (["rounds=5,0"], None, "--vary rounds=0"),
        (["seed=1,-1"], None, "--vary: seed"),
        (["simulation.compute_s=1,2"], None, "--vary bench.simulation.compute_s"),
        (["scheme=vanilla,Vanilla"], None, "mean the same"),
        (["rounds=1", "rounds=2"], None, "twice"),
        (["seed=1,2"], 3, "twice"),
        (["rounds=1,2"], 10**12, "split it"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_runs(vary, seeds, reason):
    with pytest.raises(InputError, match=reason):
        planned(*vary, seeds=seeds)


def test_points_on_radios_take_turns(tmp_path, monkeypatch):
    points = planned(VARY, on="emulated-usrp")
    for options in ({"workers": 2}, {"scheduler": "tcp://127.0.0.1:1"}):
        with pytest.raises(InputError, match="one run at a time"):
            run_sweep(points, tmp_path / "out", ignore, **options)
    assert not (tmp_path / "out").exists()
    asked = []

    def run_locally(orders, workers):
        asked.append(workers)
        yield from ()

    monkeypatch.setattr("testbed.experiment.sweep.running.run_locally", run_locally)
    run_sweep(points, tmp_path / "out", ignore)
    assert asked == [1]


def test_a_scheduler_that_is_not_there_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_S", 0.3)
    with pytest.raises(InputError, match="tcp://HOST:PORT"):
        run_sweep(planned(), tmp_path / "out", ignore, scheduler="")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(BenchError, match="no Dask scheduler answers"):
            run_sweep(planned(), tmp_path / "out", ignore, scheduler=address)
    assert not (tmp_path / "out").exists()
