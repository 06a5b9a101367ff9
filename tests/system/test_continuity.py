"""A run or a sweep goes on only as what it was, and what a release stored still opens."""

import csv
import json
import shutil
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest

import testbed
from testbed.experiment.run import StoredRun
from testbed.experiment.sweep.grid import plan_points
from testbed.experiment.sweep.running import run_sweep
from testbed.records.report.groups import grouped
from testbed.records.report.runs import find_runs
from tests.support import cli, cli_json, rounds_of

RELEASED = Path(__file__).parents[1] / "reference" / "released"
"""As the first release wrote them, with two rounds each."""
MODEL = """
import torch

def model(classes):
    layer = torch.nn.Linear(4, classes)
    layer.weight.data *= float(open(__file__ + ".scale").read())
    layer.weight.requires_grad = False
    return layer
"""


def save_data(folder, seed=0):
    x = np.random.default_rng(seed).normal(size=(60, 4)).astype(np.float32)
    y = np.arange(60) % 2
    np.savez(folder / "data.npz", x_train=x[:40], y_train=y[:40], x_test=x[40:], y_test=y[40:])


def own_task(folder):
    save_data(folder)
    (folder / "net.py").write_text(MODEL)
    (folder / "net.py.scale").write_text("1")
    (folder / "task.toml").write_text(
        'rounds = 2\ndevices = 2\nlearning.model = "net.py:model"\n'
        'data = {source = "npz", file = "data.npz", classes = 2, partition = "iid"}\n'
    )
    return str(folder / "task.toml")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def resumed(folder):
    with closing(StoredRun(folder)) as run:
        return run.finish(lambda _: None)


def extended(folder):
    edit(folder / "experiment.toml", "rounds = 2", "rounds = 4")
    return folder


def refused(folder, message):
    before = {path: path.read_bytes() for path in folder.glob("[!.]*")}
    with pytest.raises(testbed.InputError, match=message):
        resumed(folder)
    assert before == {path: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.fixture
def own(tmp_path):
    testbed.run(own_task(tmp_path), "ideal", out=tmp_path / "run")
    return extended(tmp_path / "run")


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "released")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("experiment", 'scheme = "zero-bias"', 'scheme = "vanilla"'),
        ("experiment", "seed = 0", "seed = 1"),
        ("experiment", "step_size = 0.05", "step_size = 0.5"),
        ("experiment", 'partition = "iid"', 'partition = "shards"'),
        ("experiment", "tx_power_dbm = 20.0", "tx_power_dbm = 10.0"),
        ("bench", 'backend = "ideal"', 'backend = "sim"'),
    ],
)
def test_a_changed_setting_is_named_and_nothing_is_touched(name, old, new, own):
    edit(own / f"{name}.toml", old, new)
    refused(own, rf"{name}.toml: [a-z.]*{old.split()[0]} is .* began with .*undo")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: save_data(folder, 1), "the data x_train"),
        (lambda folder: edit(folder / "net.py", "*=", "/="), "the code of learning.model"),
        (lambda folder: edit(folder / "net.py.scale", "1", "3"), "had a loss of"),
    ],
    ids=["data", "code", "what the code loads"],
)
def test_changed_code_or_data_is_named(change, message, own):
    change(own.parent)
    refused(own, message)


def test_files_may_move_and_what_was_changed_is_recorded(own, tmp_path):
    whole = testbed.run(testbed.load_experiment(tmp_path / "task.toml", {"rounds": 4}), "ideal")
    (tmp_path / "data.npz").rename(tmp_path / "moved.npz")
    edit(own / "experiment.toml", "data.npz", "moved.npz")
    summary = resumed(own)
    assert summary["model_sha256"] == whole.summary["model_sha256"]
    assert summary["resumed"][0]["changed"]["rounds"] == [2, 4]
    assert summary["data"]["file"].endswith("moved.npz")
    edit(own / "experiment.toml", "# max_loss =", "max_loss = 0.01")
    assert "max_loss" in resumed(own)["thresholds_failed"][0]


def test_one_changed_byte_of_a_checkpoint_or_a_model_is_found(own):
    for name, use in (("checkpoint", resumed), ("model", testbed.load_run)):
        content = bytearray((own / f"{name}.safetensors").read_bytes())
        content[-4] ^= 1
        (own / f"{name}.safetensors").write_bytes(content)
        with pytest.raises(testbed.InputError, match=f"{name}.safetensors: damaged"):
            use(own)


@pytest.mark.parametrize("line", [b"\0" * 50, b'{"round": 2}', b'{"round": 1, "loss": "x"}', b"[]"])
def test_a_damaged_line_is_named_and_its_remedy_works(line, own):
    _, second = (own / "rounds.jsonl").read_bytes().splitlines(keepends=True)
    (own / "rounds.jsonl").write_bytes(line + b"\n" + second)
    refused(own, "rounds.jsonl: line 1 is damaged")
    with pytest.raises(testbed.InputError, match="line 1"):
        testbed.load_run(own)
    (own / "rounds.jsonl").write_bytes(b'\xef\xbb\xbf{"round": 1}\r\n\r\n' + second)
    resumed(own)
    assert np.isnan(testbed.load_run(own).rounds["loss"]).tolist() == [True, False, False, False]


def swept(task, out, seeds, on_point=lambda *_: None):
    return run_sweep(plan_points(task, "ideal", (), (), seeds), out, on_point, workers=1)


def test_a_sweep_never_mixes_two_models_or_two_data_sets(tmp_path):
    task, out = own_task(tmp_path), tmp_path / "out"
    with pytest.raises(testbed.InputError, match=r"during the sweep .* the code of learning.model"):
        swept(task, out, 3, lambda *_: edit(tmp_path / "net.py", "*=", "/="))
    assert len(list(out.glob("points/*"))) == 1
    with pytest.raises(testbed.InputError, match=r"since its point .* the code of learning.model"):
        swept(task, out, 1)
    runs = find_runs([*out.glob("points/*"), *out.glob("attempts/*")])[0]
    assert ["checksum of learning.model" in group.label for group in grouped(runs)] == [True] * 2
    (tmp_path / "net.py").write_text(MODEL)
    save_data(tmp_path, 1)
    with pytest.raises(testbed.InputError, match="the data x_train"):
        swept(task, out, 3)
    save_data(tmp_path)
    assert [row["status"] for row in swept(task, out, 3)] == ["finished"] * 3


def test_a_released_run_with_unread_settings_opens_resumes_and_runs_again(released, tmp_path):
    folder = released / "on-ideal"
    assert testbed.load_run(folder).rounds["loss"][-1] == pytest.approx(2.1835, abs=1e-4)
    summary = resumed(extended(folder))
    again = testbed.run(folder / "experiment.toml", folder / "bench.toml").summary
    for one in (summary, again):
        assert one["final_loss"] == pytest.approx(2.0817957, rel=1e-5)
    assert len(grouped(find_runs([folder])[0])) == 1


def test_a_released_run_on_sim_resumes(released):
    folder = extended(released / "on-sim")
    assert resumed(folder)["repeated_shots"] == 0
    lines = rounds_of(folder)
    assert lines[3]["loss"] < lines[1]["loss"]
    assert lines[3]["misalignment_error"] < 0.1 * lines[3]["noise_error"]


def test_a_released_run_of_three_devices_goes_on_with_its_three_labels(released):
    (folder,) = released.glob("sweep/points/*")
    (folder / "summary.json").unlink()
    began = [line["loss"] for line in rounds_of(folder)]
    (folder / "rounds.jsonl").write_text("")
    resumed(folder)
    assert [line["loss"] for line in rounds_of(folder)] == pytest.approx(began, rel=1e-5)
    summary = resumed(extended(folder))
    changes = {"devices": 3, "rounds": 4, "data.every_label": False}
    whole = testbed.run(testbed.load_experiment("biased-ota", changes), "ideal").summary
    assert summary["model_sha256"] == whole["model_sha256"]
    assert summary["data"]["labels_left_out"] == [3, 4, 5, 6, 7, 8, 9]
    again = testbed.run(folder / "experiment.toml", "ideal").summary
    assert again["data"]["labels_left_out"] == []


def test_a_released_run_goes_on_reading_its_bytes_as_pictures(tmp_path):
    x, y = np.random.default_rng(0).integers(9, size=(40, 4), dtype=np.uint8), np.arange(40) % 10
    np.savez(tmp_path / "d.npz", x_train=x[:30], y_train=y[:30], x_test=x[30:], y_test=y[30:])
    data = {"source": "npz", "file": str(tmp_path / "d.npz"), "inputs": "pictures"}
    chosen, folder = testbed.load_experiment("biased-ota", {"data": data}), tmp_path / "run"
    whole = testbed.run(testbed.load_experiment(chosen, {"rounds": 5}), "ideal").summary
    testbed.run(testbed.load_experiment(chosen, {"rounds": 2}), "ideal", out=folder)
    stored = json.loads((folder / "run.json").read_text())
    first = json.loads((RELEASED / "on-ideal" / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps({key: stored[key] for key in first}))
    edit(folder / "experiment.toml", 'inputs = "pictures"\n', "")
    resumed(extended(folder))
    edit(folder / "experiment.toml", "rounds = 4", "rounds = 5")
    assert resumed(folder)["model_sha256"] == whole["model_sha256"]


def test_a_released_run_is_checked_as_far_as_its_record_allows(released):
    folder = extended(released / "on-ideal")
    for name, old, new in (
        ("experiment", "seed = 0", "seed = 1"),
        ("bench", 'd = "ideal"', 'd = "sim"'),
    ):
        edit(folder / f"{name}.toml", old, new)
        refused(folder, "undo the change")
        edit(folder / f"{name}.toml", new, old)
    content = bytearray((folder / "checkpoint.safetensors").read_bytes())
    content[-20_000:-4000] = bytes(16_000)
    (folder / "checkpoint.safetensors").write_bytes(content)
    refused(folder, "damaged")


def test_a_released_sweep_is_extended_and_reported_as_one_group(released):
    out = released / "sweep"
    (first,) = out.glob("points/*")
    flags = ["--bench", "ideal", "--set", "rounds=2", "--set", "devices=3", "--workers", 1]
    flags += ["--seeds", 2, "--out", out]
    mixed = cli("sweep", "biased-ota", *flags)
    assert mixed.returncode == 2 and "--set data.every_label=false" in mixed.stderr
    flags += ["--set", "data.every_label=false"]
    assert cli_json("sweep", "biased-ota", *flags)["finished"] == 2
    with (out / "results.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["folder"] == f"points/{first.name}"
    assert [len(group.runs) for group in grouped(find_runs([out])[0])] == [2]

    today = released / "today"
    testbed.run(first / "experiment.toml", "ideal", out=today)
    groups = grouped(find_runs([first, today])[0])
    assert [group.label.split("data.")[1] for group in groups] == [
        "every_label=False",
        "every_label=True",
    ]


@pytest.fixture
def mirror():
    """It notes each login, and has no files."""
    logins = set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            logins.add(self.headers["Authorization"])
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", logins
        server.shutdown()


def test_a_login_in_the_mirror_is_used_and_written_nowhere(tmp_path, mirror):
    url, logins = mirror
    settings = ["data.source=download", f"data.folder={tmp_path / 'cache'}", "rounds=1"]
    flags = [word for setting in settings for word in ("--set", setting)]
    secret = f"data.mirror={url.replace('://', '://me:s3cr%40t@')}"
    result = cli(
        "sweep", "biased-ota", "--bench", "ideal", *flags, "--vary", secret, "--out", tmp_path / "o"
    )
    assert logins == {"Basic bWU6czNjckB0"}
    written = [
        f"{path} {path.read_bytes()}" for path in tmp_path.glob("o/**/*.*") if path.is_file()
    ]
    assert not any("s3cr" in text for text in [*written, result.stdout, result.stderr])
    chosen = testbed.load_experiment("biased-ota", {"data.mirror": secret.partition("=")[2]})
    assert "s3cr" in testbed.load_experiment(chosen).data.mirror
    assert "s3cr" not in json.dumps(chosen.model_dump(mode="json"))
