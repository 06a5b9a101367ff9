"""Clients as people write them: with a model in a module's globals, and the usual slips."""

import csv
import sys

import numpy as np
import pytest

import testbed
from testbed.experiment import plain_trials
from testbed.records.report.runs import Run
from tests.support import cli, cli_json, sets

NET = "import numpy as np\nweights, rate = np.random.rand(3), [0.5]\n"
CLIENT = """
import argparse
from held_app import net

parser = argparse.ArgumentParser()
parser.add_argument("--target", default=7)
TARGET = parser.parse_args().target

class Client:
    def __init__(self, device):
        self.device = device

    def get_parameters(self, config):
        return [net.weights]

    def fit(self, parameters, config):
        net.rate[0] *= 0.9
        net.weights[:] = parameters[0] + net.rate[0] * (TARGET - parameters[0])
        return [net.weights], 1 + 8 * self.device * (config["server_round"] - 1), {}

    def evaluate(self, parameters, config):
        return ((parameters[0] - TARGET) ** 2).mean(keepdims=True), 1, {}
"""
SMALL = {"devices": 2, "rounds": 2, "scheme": "error-free"}


@pytest.fixture
def app(tmp_path, monkeypatch):
    folder = tmp_path / "held_app"
    folder.mkdir()
    for name, text in {"__init__": "", "net": NET, "client": CLIENT}.items():
        (folder / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    yield folder
    for name in [name for name in sys.modules if name.startswith("held_app")]:
        del sys.modules[name]


def run(reference, seed=0, **options):
    changes = SMALL | {"learning.client": reference, "seed": seed}
    return testbed.run(testbed.load_experiment("biased-ota", changes), "ideal", **options)


@pytest.mark.parametrize("form", ["file", "module", "file that imports from the path"])
def test_each_run_starts_from_the_model_of_its_seed(app, tmp_path, form):
    (other := tmp_path / "other").mkdir()
    (other / "mine.py").write_text(CLIENT)
    place = {"file": app / "client.py", "module": "held_app.client"}.get(form, other / "mine.py")
    losses = [run(f"{place}:Client", seed).summary["final_loss"] for seed in (0, 0, 1, 0)]
    assert losses[0] == losses[1] == losses[3] != losses[2]


@pytest.mark.parametrize("workers", [1, 2])
def test_no_trial_inherits_anothers_globals(app, tmp_path, monkeypatch, workers):
    monkeypatch.setattr(plain_trials, "_workers_for", lambda _: workers)
    settings = SMALL | {"learning.client": f"{app}/client.py:Client"}
    command = "run", "biased-ota", *sets(*(f"{key}={value}" for key, value in settings.items()))
    cli_json(*command, "--bench", "ideal", "--trials", 3, "--out", tmp_path / "out")
    with (tmp_path / "out" / "trials.csv").open() as file:
        losses = [float(row["final_loss"]) for row in csv.DictReader(file)]
    assert losses == pytest.approx([run(settings["learning.client"]).summary["final_loss"]] * 3)


def test_the_shares_that_plots_mark_follow_the_examples_of_each_round(app, tmp_path):
    result = run(f"{app}/client.py:Client", out=tmp_path / "out")
    assert Run(tmp_path / "out").sample_shares.mean() == pytest.approx([0.3, 0.7])
    assert np.allclose(result.summary["participation"], [0.3, 0.7])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("net.rate[0] *= 0.9", "raise SystemExit(0)", "client.py:17: SystemExit: 0"),
        ("[net.weights]", "[net.weights, 0 if net.rate[0] == 0.5 else 0.1]", "0.0 in place of 0"),
        ("(self, device)", "(self, context)", "name the ClientApp"),
        ("(self, device)", "(self, net, loader)", "called with the device's number alone"),
        ('"server_round"', '"local-epochs"', "give it in learning.client_options"),
        ("return ((parameters", "return ((paramters", "device 0's evaluate failed"),
    ],
)
def test_a_slip_is_named_in_the_first_round(app, tmp_path, old, new, message):
    (app / "client.py").write_text(CLIENT.replace(old, new))
    settings = f"learning.client={app}/client.py:Client", "learning.accuracy_every=100"
    out = tmp_path / "out"
    result = cli("run", "biased-ota", *sets(*settings), "--bench", "ideal", "--out", out)
    assert result.returncode == 2 and message in result.stderr
    assert not (out / "checkpoint.safetensors").exists()
