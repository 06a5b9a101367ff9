"""A task of the user's own is not cut down to the size or the gradient bound of a paper's."""

import numpy as np
import pytest

import testbed
from tests.support import cli, cli_json, in_process, rounds_of

X = 40 * np.random.default_rng(0).normal(size=(300, 6)).astype(np.float32)
Y = (X[:, 0] > 0).astype(int)


@pytest.fixture
def changes(tmp_path):
    np.savez(tmp_path / "d.npz", x_train=X[:200], y_train=Y[:200], x_test=X[200:], y_test=Y[200:])
    data = {"source": "npz", "file": str(tmp_path / "d.npz"), "classes": 2, "partition": "iid"}
    return {"data": data, "devices": 4, "rounds": 5, "learning.step_size": 1e-3}


def run(changes, on="ideal"):
    return testbed.run(testbed.load_experiment("biased-ota", changes), on)


def test_error_free_is_gradient_descent_on_all_the_data(changes):
    result = run(changes | {"scheme": "error-free"})
    rows, weights = np.c_[X[:200], np.ones(200)], np.zeros((2, 7))
    for _ in range(5):
        chances = np.exp(rows @ weights.T)
        residuals = chances / chances.sum(axis=1, keepdims=True) - np.eye(2)[Y[:200]]
        weights -= 1e-3 * (residuals.T @ rows / 200 + 0.01 * weights)
    np.testing.assert_allclose(result.model["1.weight"], weights[:, :6], atol=1e-6)
    assert result.rounds["norms"].max() > 20 and result.summary["clipped_share"] == 0
    assert result.summary["data"]["sample_counts"] == [50] * 4


def test_what_is_set_holds_and_is_recorded(changes):
    result = run(changes | {"learning.gradient_bound": 2, "data.samples_per_device": 5})
    data = result.summary["data"]
    assert (data["train_images"], data["train_images_available"]) == (20, 200)
    np.testing.assert_allclose(result.rounds["norms"], 2, rtol=1e-5)
    assert result.summary["clipped_share"] == 1


@pytest.mark.parametrize("on", ["ideal", "sim"])
def test_the_bound_follows_the_largest_norm_so_far(on, changes):
    rounds = run(changes | {"learning.step_size": 0.02}, in_process(on)).rounds
    largest = np.maximum.accumulate(rounds["norms"].max(axis=1))
    assert (largest <= rounds["gradient_bound"]).all()
    assert (rounds["gradient_bound"] < 2**0.25 * largest).all()


def test_the_first_of_many_trials_has_the_plain_runs_bounds(tmp_path):
    (tmp_path / "e.toml").write_text(
        "rounds = 4\nlearning.step_size = 1\ndata = {partition = 'iid', samples_per_device = 5}"
    )
    plain = testbed.run(tmp_path / "e.toml", "ideal")
    assert len(set(plain.rounds["gradient_bound"])) > 1
    cli_json("run", "e.toml", "--bench", "ideal", "--trials", 8, "--out", "many", cwd=tmp_path)
    first = testbed.load_run(tmp_path / "many").model["1.weight"]
    np.testing.assert_allclose(first, plain.model["1.weight"], atol=1e-3)
    assert rounds_of(tmp_path / "many")[-1]["gradient_bound"] >= plain.summary["gradient_bound"]


def test_the_files_of_init_leave_both_to_the_task(tmp_path):
    assert cli("init", tmp_path).returncode == 0
    file = tmp_path / "experiment.toml"
    assert testbed.load_experiment(file) == testbed.load_experiment("biased-ota")
    file.write_text(
        file.read_text()
        .replace('source = "sample"', 'source = "npz"')
        .replace("# file =", "file='d'")
    )
    own = testbed.load_experiment(file)
    assert own.data.samples_per_device is None and own.learning.gradient_bound is None
    network = testbed.load_experiment("cnn", {"learning.model": "mlp"})
    assert network.data.samples_per_device == 6000 and network.learning.gradient_bound is None
    assert testbed.load_experiment("cnn", {"data.source": "sample"}).learning.gradient_bound == 1


def test_test_samples_that_repeat_the_training_samples_are_refused(tmp_path):
    (tmp_path / "made.py").write_text(
        "import torch\n"
        "def drawn(split, generator=None):\n"
        "    x = torch.randn(64, 16, generator=generator)\n"
        "    return x, (x[:, 0] > 0).long()\n"
        "def apart(split):\n"
        "    return drawn(split, torch.Generator().manual_seed(len(split)))\n"
    )
    changes = {"data.classes": 2, "rounds": 1, "devices": 2}
    with pytest.raises(testbed.InputError, match="Generator of its own"):
        run(changes | {"data.source": f"{tmp_path}/made.py:drawn"})
    assert run(changes | {"data.source": f"{tmp_path}/made.py:apart"}).summary["rounds"] == 1
