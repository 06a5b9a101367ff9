"""Runs of a model, a loader and a scheme that import their neighbours."""

import pytest

import testbed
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
