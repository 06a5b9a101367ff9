"""Batched trials against a plain loop and a plain run, and the statistics drawn from them."""

import csv

import numpy as np
import pytest
from scipy import stats

from sim_backend.noise import gaussian_rows
from testbed.core.config.experiment import Experiment
from testbed.core.config.learning import Learning
from testbed.core.errors import InputError
from testbed.core.scheme import Trials
from testbed.experiment.fast_path import BatchedTraining, open_trial_setup
from testbed.experiment.run import run_experiment
from testbed.experiment.trials import run_trials
from testbed.learning.batched import BatchedData, BatchedModels
from testbed.learning.learner import Learner
from tests.plain_loop import plain_loop
from tests.support import bench, experiment, rounds_of

IDEAL = bench(base="ideal")


@pytest.mark.parametrize(
    "settings",
    [
        (),
        ("learning.gradient_bound=2", "data.size_spread=0.7"),
        ("data.samples_per_device=90", "data.partition=iid"),
    ],
    ids=["paper", "clipped and unequal", "more samples than pixels"],
)
def test_batched_variants_match_a_plain_loop(settings):
    with open_trial_setup(experiment(*settings), IDEAL) as setup:
        variants = [setup.variant("min-variance", 0.1), setup.variant("bb-alternating", 0.03)]
        training, losses = BatchedTraining(setup, variants, Trials(3)), []
        for _ in range(8):
            losses.append(training.models.losses)
            training.step()
        for index, variant in enumerate(variants):
            models, expected = plain_loop(setup, variant, Trials(3), 8)
            np.testing.assert_allclose(training.models.flat()[index], models, atol=2e-6)
            np.testing.assert_allclose(np.array(losses)[:, index], expected, rtol=1e-5)
            accuracies = [setup.learner.test(model)["accuracy"] for model in models]
            np.testing.assert_allclose(training.models.accuracies()[index], accuracies, atol=1e-3)


@pytest.mark.parametrize("bound", [None, 5.0])
def test_batched_norms_are_those_of_the_devices_vectors(bound):
    task = Learner(Experiment(learning=Learning(gradient_bound=bound)))
    models = BatchedModels(BatchedData(task), 1, 1)
    models.step(np.full((1, 1, 10), 0.01), np.zeros((1, 1)), np.zeros((1, 7850), np.float32))
    norms = [np.linalg.norm(task.vector(m, 2, models.flat()[0, 0])[0]) for m in range(10)]
    np.testing.assert_allclose(models.norms()[0, 0], norms, rtol=1e-4)
    assert (max(norms) > 5.01) == (bound is None)


@pytest.mark.parametrize("scheme", ["optimized", "joint"])
def test_trials_start_with_the_plain_run_and_give_students_interval(scheme, tmp_path):
    chosen = experiment("rounds=3", f"scheme={scheme}", "learning.accuracy_every=2")
    plain = run_experiment(chosen, IDEAL, tmp_path / "plain", lambda _: None)
    summary = run_trials(chosen, IDEAL, 70, tmp_path / "many", lambda _: None)
    with (tmp_path / "many" / "trials.csv").open() as file:
        losses = [float(row["final_loss"]) for row in csv.DictReader(file)]
    assert losses[0] == pytest.approx(plain["final_loss"], rel=1e-5)
    assert len(losses) == 70 and not np.allclose(losses[:6], losses[64:], rtol=1e-6)
    interval = stats.t.interval(0.95, 69, np.mean(losses), stats.sem(losses))
    np.testing.assert_allclose(summary["final_loss_ci95"], interval, rtol=1e-6)
    tested = [record["accuracy"] is not None for record in rounds_of(tmp_path / "many")]
    assert tested == [False, True, True]


@pytest.mark.parametrize(
    ("carrier", "settings", "message"),
    [
        ("sim", (), "one trial at a time"),
        ("ideal", ("learning.torch_device=cuda:99",), "finds no 'cuda:99'"),
        ("ideal", ("data.samples_per_device=300",), "lower --trials"),
    ],
)
def test_what_cannot_be_batched_is_refused(carrier, settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run_trials(experiment(*settings), bench(base=carrier), 4096, tmp_path / "out", print)
    assert not (tmp_path / "out").exists()


def test_the_noise_is_white_gaussian_and_the_same_in_any_batch():
    noise = gaussian_rows(np.random.default_rng(1), 40, 7851, 3e-11) / 3e-11
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.01
    assert stats.kurtosis(noise.ravel()) == pytest.approx(0, abs=0.03)
    assert np.abs(np.corrcoef(noise) - np.eye(40)).max() < 0.05
    paired = noise[:, :3925].ravel() ** 2, noise[:, 3926:].ravel() ** 2
    assert abs(np.corrcoef(*paired)[0, 1]) < 0.01
    alone = gaussian_rows(np.random.default_rng(1), 1, 7851, 3e-11) / 3e-11
    np.testing.assert_array_equal(alone[0], noise[0])
