"""No finished round is lost, and a resumed run is the run that would have been."""

import json
import resource
import shutil
import signal
import subprocess
import time
from contextlib import closing

import pytest

from testbed.core.errors import InputError
from testbed.experiment.run import StoredRun, run_experiment
from tests.killing import killed_and_resumed, lines_in
from tests.support import (
    COMMAND,
    bench,
    cli,
    cli_json,
    experiment,
    rounds_of,
    sets,
)

IDEAL = bench(base="ideal")


class PowerCut(Exception):
    pass


def quietly(_record):
    pass


def cut_after(last):
    def on_round(record):
        if record["round"] == last:
            raise PowerCut

    return on_round


def resumed(folder, on_round=quietly):
    with closing(StoredRun(folder)) as run:
        return run.finish(on_round)


def timeless(folder):
    return [line | {"wall_s": 0} for line in rounds_of(folder)]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A whole run on ``ideal``, and the same one stopped after three rounds."""
    folder, chosen = tmp_path_factory.mktemp("runs"), experiment("rounds=6")
    run_experiment(chosen, IDEAL, folder / "whole", quietly)
    with pytest.raises(PowerCut):
        run_experiment(chosen, IDEAL, folder / "stopped", cut_after(3))
    return folder


@pytest.fixture
def stopped(reference, tmp_path):
    return shutil.copytree(reference / "stopped", tmp_path / "é run")


def test_a_killed_run_ends_as_an_uninterrupted_one(tmp_path):
    chosen = experiment("rounds=60", "devices=3")
    whole = run_experiment(chosen, bench(), tmp_path / "a", quietly)
    arguments = ["biased-ota", "--rounds", 60, *sets("devices=3")]
    assert (
        killed_and_resumed(tmp_path / "b", 3, *arguments)["model_sha256"] == whole["model_sha256"]
    )
    assert timeless(tmp_path / "a") == timeless(tmp_path / "b")


FAULTS = (
    "simulation.faults=[{kind='slip', device=0, round=2}, "
    "{kind='silence', device=1, round=3, bursts=11}]"
)
ARRAY = ["array.antennas=2", "array.region_wavelengths=2", "channel.fading=rician"]


@pytest.mark.parametrize(
    ("name", "settings", "carrier"),
    [
        ("biased-ota", ["scheme=non-coherent", "learning.optimizer=adam"], ["sim-pluto", FAULTS]),
        ("biased-ota", [], ["sim-pluto", FAULTS, "simulation.loop_jitter_s=0.04"]),
        ("movable-antenna", [*ARRAY, "array.effort=0.1"], ["sim"]),
        ("movable-antenna", [*ARRAY, "array.effort=0.1"], ["ideal"]),
        ("biased-ota", [], ["sim", "simulation.loop_latency_s=5e-4", "simulation.compute_s=0"]),
    ],
    ids=[
        "free clocks, faults and adam",
        "coherent on free clocks",
        "array on sim",
        "array on ideal",
        "rounds back to back",
    ],
)
def test_trackers_faults_stage_and_optimizer_are_restored(name, settings, carrier, tmp_path):
    chosen = experiment("rounds=8", "devices=3", *settings, base=name)
    carrier = bench(*carrier[1:], base=carrier[0])
    whole = run_experiment(chosen, carrier, tmp_path / "a", quietly)
    with pytest.raises(PowerCut):
        run_experiment(chosen, carrier, tmp_path / "b", cut_after(3))
    summary = resumed(tmp_path / "b")
    assert timeless(tmp_path / "a") == timeless(tmp_path / "b")
    for key in ("model_sha256", "airtime_s", "participation", "aggregation_nmse_db", "warnings"):
        assert summary[key] == whole[key]
    assert [again["after_round"] for again in summary["resumed"]] == [3]


@pytest.mark.parametrize("lost_bytes", [1, 40, None], ids=["newline", "torn", "whole line"])
def test_a_torn_last_line_is_mended(lost_bytes, stopped, reference):
    content = (stopped / "rounds.jsonl").read_bytes()
    lost_bytes = lost_bytes or len(content.splitlines(keepends=True)[-1])
    (stopped / "rounds.jsonl").write_bytes(content[:-lost_bytes])
    resumed(stopped)
    assert timeless(stopped) == timeless(reference / "whole")


def test_a_disk_that_is_full_for_the_checkpoint_loses_nothing(stopped, reference):
    (stopped / ".checkpoint.safetensors.partial").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space left"):
        resumed(stopped)
    assert lines_in(stopped) == 3
    resumed(stopped)
    assert timeless(stopped) == timeless(reference / "whole")


def test_a_disk_that_fills_in_the_middle_of_a_line_loses_nothing(tmp_path):
    run = [*COMMAND, "run", "biased-ota", "--bench", "ideal", "--rounds", "99", "--out", tmp_path]
    with subprocess.Popen(run, stderr=subprocess.PIPE, text=True) as controller:
        resource.prlimit(controller.pid, resource.RLIMIT_FSIZE, (40_000, 40_000))
        said = controller.communicate(timeout=600)[1]
    assert controller.returncode == 1 and "rounds.jsonl" in said
    assert f"testbed resume {tmp_path}" in said
    finished = lines_in(tmp_path) + 1
    assert resumed(tmp_path)["resumed"][0]["after_round"] == finished
    assert [line["round"] for line in rounds_of(tmp_path)] == list(range(1, 100))


def test_a_finished_run_is_left_alone_unless_it_is_given_more_rounds(stopped, reference):
    settings = stopped / "experiment.toml"
    six = settings.read_text()
    settings.write_text(six.replace("rounds = 6", "rounds = 3"))
    assert resumed(stopped)["rounds"] == 3
    before = {path: path.read_bytes() for path in stopped.iterdir()}
    assert cli_json("resume", stopped)["rounds"] == 3
    assert before == {path: path.read_bytes() for path in stopped.iterdir()}
    settings.write_text(six)
    resumed(stopped)
    assert timeless(stopped) == timeless(reference / "whole")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("checkpoint.safetensors", lambda old: old[:999], "damaged"),
        ("checkpoint.safetensors", lambda old: old.replace(b'n":"1"', b'n":"2"'), "upgrade"),
        ("rounds.jsonl", lambda old: b"", "has 0 rounds"),
        ("run.json", lambda old: b"[]", "damaged"),
        ("experiment.toml", lambda old: old.replace(b"devices = 10", b"devices = 9"), "undo"),
    ],
)
def test_a_damaged_folder_is_refused_and_left_as_it_is(name, change, message, stopped):
    (stopped / name).write_bytes(change((stopped / name).read_bytes()))
    before = {path: path.read_bytes() for path in stopped.iterdir()}
    with pytest.raises(InputError, match=message):
        resumed(stopped)
    assert before == {path: path.read_bytes() for path in stopped.iterdir()}


def test_a_run_that_is_going_cannot_be_resumed_and_two_interrupts_end_it(tmp_path):
    run = [*COMMAND, "run", "biased-ota", "--rounds", "99999", "--out", tmp_path]
    with subprocess.Popen(run, stderr=subprocess.PIPE, text=True) as controller:
        while controller.poll() is None and not lines_in(tmp_path):
            time.sleep(0.05)
        with pytest.raises(InputError, match="still going"):
            resumed(tmp_path)
        for _ in range(2):
            controller.send_signal(signal.SIGINT)
            time.sleep(0.02)
        # The pipe closes only when the nodes, who share it, have gone too.
        assert "Traceback" not in controller.communicate(timeout=120)[1]
    assert controller.returncode == 130
    with closing(StoredRun(tmp_path)) as stored:
        assert stored.experiment.rounds == 99999


def test_thresholds_set_the_exit_status(tmp_path):
    limits = ["thresholds.min_accuracy=0.99", "thresholds.max_aggregation_nmse_db=20"]
    result = cli(
        "run",
        "biased-ota",
        "--bench",
        "ideal",
        "--rounds",
        2,
        "--json",
        *sets(*limits),
        cwd=tmp_path,
    )
    (failed,) = json.loads(result.stdout)["thresholds_failed"]
    assert result.returncode == 1 and "min_accuracy = 0.99" in failed and failed in result.stderr
    lenient = experiment("rounds=2", "thresholds.max_loss=3", limits[1])
    assert run_experiment(lenient, IDEAL, tmp_path / "a", quietly)["thresholds_failed"] == []
    with pytest.raises(InputError, match=r"bench\.audit=true"):
        run_experiment(lenient, bench("audit=false"), tmp_path / "b", quietly)
