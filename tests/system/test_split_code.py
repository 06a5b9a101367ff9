"""Runs of a model, a loader and a scheme that import their neighbours."""

import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import testbed
from testbed.experiment.sweep.grid import plan_points
from testbed.experiment.sweep.running import run_sweep
from tests.dask_cluster import dask_cluster
from tests.drivers.waiting import eventually
from tests.support import EXAMPLES, cli, cli_json

FILES = {
    "net.py": "from layers import Head\n\ndef model(classes):\n    return Head(4, classes)\n",
    "layers.py": """
import torch

class Head(torch.nn.Linear):
    def forward(self, inputs):
        from utils import SCALE
        return super().forward(inputs) * SCALE
""",
    "utils.py": "SCALE = 1\n",
    "loader.py": "from parts.samples import load\n",
    "parts/samples.py": """
import numpy as np

def load(split):
    rng = np.random.default_rng(len(split))
    return rng.normal(size=(40, 4)).astype("float32"), np.arange(40) % 2
""",
    "scheme.py": "from parts.quarters import InvertedQuarters\n",
    "parts/quarters.py": (EXAMPLES / "error_feedback.py").read_text(),
    **dict.fromkeys(("torch.py", "random.py", "testbed.py", "zmq.py"), "1 / 0\n"),
    "task.toml": """
rounds = 2
devices = 2
channel = {fading = "none", path_loss_db = [105, 105]}
scheme = "scheme.py:InvertedQuarters"
learning.model = "net.py:model"
data = {source = "loader.py:load", classes = 2}
""",
}


def project(folder, scale=1):
    (folder / "parts").mkdir(parents=True)
    for name, text in (FILES | {"utils.py": f"SCALE = {scale}\n"}).items():
        (folder / name).write_text(text)
    return folder / "task.toml"


def extended(run):
    file = run / "experiment.toml"
    file.write_text(file.read_text().replace("\nrounds = 2", "\nrounds = 3"))
    return run


def test_two_projects_each_have_their_own_also_in_a_nodes_process(tmp_path):
    one, other = project(tmp_path / "one"), project(tmp_path / "other", 9)
    first, second = (testbed.run(task, "ideal").summary for task in (one, other))
    assert second["final_loss"] > 2 * first["final_loss"]
    on_nodes = testbed.run(other, "sim").summary
    assert on_nodes["final_loss"] == pytest.approx(second["final_loss"], rel=0.02)
    assert on_nodes["inputs_sha256"] == second["inputs_sha256"] != first["inputs_sha256"]


def test_a_resume_notices_an_edited_neighbour(tmp_path):
    testbed.run(project(tmp_path), "ideal", out=tmp_path / "run")
    (tmp_path / "utils.py").write_text("SCALE = 2\n")
    refusal = cli("resume", extended(tmp_path / "run"))
    assert refusal.returncode == 2 and "the code of learning.model" in refusal.stderr
    (tmp_path / "utils.py").write_text(FILES["utils.py"])
    assert cli_json("resume", tmp_path / "run")["rounds"] == 3


def with_checksums_of_the_files_alone(run):
    """As a release stored it that took the neighbours from PYTHONPATH."""
    text = (run / "run.json").read_text()
    for key, name in (("learning.model", "net"), ("data.source", "loader"), ("scheme", "scheme")):
        alone = hashlib.sha256(FILES[f"{name}.py"].encode()).hexdigest()
        text = text.replace(json.loads(text)["inputs_sha256"][key], alone)
    (run / "run.json").write_text(text)
    return run


def test_a_run_without_checksums_of_its_neighbours_resumes_and_then_has_them(tmp_path):
    began = testbed.run(project(tmp_path), "ideal", out=tmp_path / "run").summary
    ended = cli_json("resume", extended(with_checksums_of_the_files_alone(tmp_path / "run")))
    assert ended["rounds"] == 3 and ended["inputs_sha256"] == began["inputs_sha256"]


def test_a_sweep_is_extended_until_a_neighbour_is_edited(tmp_path):
    sweep = "sweep", project(tmp_path), "--bench", "ideal", "--out", tmp_path / "out", "--seeds"
    assert cli_json(*sweep, 1)["finished"] == 1
    with_checksums_of_the_files_alone(next(tmp_path.glob("out/points/*")))
    assert cli_json(*sweep, 2)["finished"] == cli_json(*sweep, 2)["finished"] == 2
    (tmp_path / "utils.py").write_text("SCALE = 2\n")
    refusal = cli(*sweep, 3)
    assert refusal.returncode == 2 and "the code of learning.model" in refusal.stderr


def test_a_worker_that_sees_none_of_the_files_is_sent_the_neighbours_too(tmp_path):
    file = project(tmp_path / "mine")
    here = testbed.run(file, "ideal").summary
    points = plan_points(str(file), "ideal", (), (), None)
    with ThreadPoolExecutor(1) as pool, dask_cluster(tmp_path / "workers") as (client, start):
        arguments = points, tmp_path / "out", lambda *_: None
        sweeping = pool.submit(run_sweep, *arguments, scheduler=client.scheduler.address)
        eventually(
            lambda: any("remotely" in key for key in list(client.cluster.scheduler.tasks)), 60
        )
        shutil.rmtree(tmp_path / "mine")
        start(1)
        [row] = sweeping.result(400)
    there = testbed.load_run(tmp_path / "out" / row["folder"]).summary
    for key in ("model_sha256", "inputs_sha256", "settings"):
        assert there[key] == here[key]
