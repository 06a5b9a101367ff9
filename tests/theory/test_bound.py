"""Theorem 1, its constants, and the pre-scalers that minimise it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from testbed.core.scheme import LinkStatistics, Trials
from testbed.experiment.fast_path import BatchedTraining, open_trial_setup
from testbed.experiment.reproduce.biased_ota.theorem import check_bound
from testbed.learning.convex_loss import ConvexLoss
from testbed.learning.learner import Learner
from testbed.learning.plain_softmax import as_flat
from testbed.schemes.bound import Bound
from testbed.schemes.optimized import optimized
from testbed.schemes.truncated import TruncatedInversion, prescaler_scales
from testbed.tools.design.files import read_case
from testbed.tools.design.prescalers import FIXED_SCHEMES, design
from tests.support import bench, experiment

CASES = sorted((Path(__file__).parents[1] / "reference" / "prescalers").glob("*.json"))
each_case = pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)


def link(gains_db, kappa=0.5, rician_k=0.0):
    gains = 10 ** (np.array(gains_db, float) / 10)
    constants = {"step_size": 0.05, "strong_convexity": 0.01, "kappa": lambda: kappa}
    return LinkStatistics(7850, 1e-7, 4e-21, 10.0, gains, rician_k, **constants)


@each_case
@pytest.mark.parametrize("name", ["min-variance", "zero-bias"])
def test_every_term_matches_the_reference(path, name):
    found = design(name, read_case(path))
    for key, value in json.loads(path.read_text())["expected"][name].items():
        slack = 1e-6 * found["bound"] * (key == "model_bias")
        np.testing.assert_allclose(found[key], value, rtol=1e-6, atol=slack, err_msg=key)


@each_case
def test_optimized_reaches_the_best_known_bound(path):
    case = json.loads(path.read_text())
    found = design("optimized", read_case(path))
    gamma, gains = np.array(found["gamma"]), np.array(case["path_gains"])
    squared = case["gradient_bound"] ** 2
    means = gamma * np.exp(
        -(gamma**2) * squared / (case["dimension"] * gains * case["symbol_energy_j"])
    )
    shares = means / means.sum()
    variance = squared * shares**2 @ (gamma / means - 1)
    variance += case["dimension"] * case["noise_psd_w_per_hz"] / means.sum() ** 2
    bias = case["kappa"] / case["mu"] * np.abs(1 - len(gains) * shares).max()
    recomputed = bias + np.sqrt(case["step_size"] / case["mu"] * variance)
    assert found["bound"] == pytest.approx(recomputed, rel=1e-6)
    assert recomputed <= 1.005 * case["expected"]["best_known_bound"]


@pytest.mark.parametrize("name", FIXED_SCHEMES)
@pytest.mark.parametrize("gains_db", [[-120], [-120] * 5, np.linspace(-140, -80, 7)], ids=len)
def test_one_device_equal_gains_and_a_60_db_spread(name, gains_db):
    found = design(name, link(gains_db))
    json.dumps(found, allow_nan=False)
    assert min(found["gamma"]) > 0 and sum(found["participation"]) == pytest.approx(1)
    if name == "zero-bias" or np.ptp(gains_db) == 0:
        np.testing.assert_allclose(found["participation"], 1 / len(gains_db), rtol=1e-5)
    assert design("optimized", link(gains_db))["bound"] <= found["bound"]


@settings(max_examples=8)
@given(
    st.lists(st.floats(-150, -90), min_size=1, max_size=3),
    st.sampled_from([0, 0.003, 0.05, 0.5]),
    st.sampled_from([0.0, 4.0]),
)
def test_a_search_over_the_prescalers_finds_nothing_better(gains_db, kappa, rician_k):
    statistics = link(gains_db, kappa, rician_k)
    bound, scales = Bound(statistics), prescaler_scales(statistics)

    def value(logs):
        return bound.of(TruncatedInversion(statistics, scales * np.exp(logs))).bound

    found = optimized(statistics)
    starts = np.log(found.prescalers / scales), np.full(len(scales), -1.0)
    limits = [(-25, 0.3)] * len(scales)
    best = min(minimize(value, start, method="Nelder-Mead", bounds=limits).fun for start in starts)
    assert bound.of(found).bound <= 1.001 * best


def test_without_noise_or_fading_nothing_is_left_of_the_bound():
    still = replace(link([-120, -100], rician_k=np.inf), noise_psd_w_per_hz=0.0)
    assert design("optimized", still)["bound"] < 1e-9


def test_the_constants_are_those_of_the_task():
    task = Learner(experiment("data.size_spread=0.5", "learning.gradient_bound=1e6"))
    objective = ConvexLoss(task)
    gradients, losses = zip(*(task.vector(m, 1, objective.optimum) for m in range(10)), strict=True)
    assert np.linalg.norm(np.mean(gradients, axis=0)) < 1e-5
    assert objective.kappa**2 == pytest.approx(np.square(gradients).sum(axis=1).mean(), rel=1e-4)
    assert objective.loss(objective.optimum) == pytest.approx(np.mean(losses), rel=1e-5)

    # The curvature is greatest where two classes tie, along the samples' main direction.
    rows = np.c_[task.batch(3)[0].flatten(1), torch.ones(task.sample_counts[3])]
    tie, along = np.zeros((2, 10, 785))
    tie[2:, -1] = -30
    along[:2] = np.outer([1, -1], np.linalg.svd(rows, full_matrices=False).Vh[0]) / 2**0.5
    ahead, behind = (task.vector(3, 1, as_flat(tie + h * along))[0] for h in (0.005, -0.005))
    assert np.linalg.norm(ahead - behind) / 0.01 == pytest.approx(objective.smoothness[3], rel=0.01)


@pytest.mark.parametrize("loss_db", [40, 80])
def test_the_measured_error_stays_under_the_bound(loss_db):
    chosen = experiment("learning.regularization=0.3", f"channel.reference_loss_db={loss_db}")
    with open_trial_setup(chosen, bench(base="ideal")) as setup:
        checks = check_bound(setup, rounds=550, trials=4)
    for check in checks.values():
        assert (check.error <= check.bound).all()
        assert check.true_model_bias <= check.terms.model_bias + 1e-5
        assert check.initialization_error[-1] < 0.1 * check.error[-1]
    assert checks["optimized"].bound[-1] < 20 * checks["optimized"].error[-1]


def test_a_biased_scheme_converges_to_the_reweighted_minimiser():
    with open_trial_setup(experiment("learning.regularization=0.3"), bench(base="ideal")) as setup:
        variants = [setup.variant(name, 0.02) for name in ("min-variance", "zero-bias")]
        training = BatchedTraining(setup, variants, Trials(8))
        late = []
        for index in range(1500):
            training.step()
            if index >= 700 and index % 20 == 0:
                late.append(training.models.flat())
    biased, unbiased = np.mean(late, axis=(0, 2))
    optimum = setup.objective.optimum
    reweighted = setup.objective.minimizer(variants[0].scheme.participation)
    apart = np.linalg.norm(reweighted - optimum)
    assert np.linalg.norm(biased - reweighted) < 0.1 * apart
    assert np.linalg.norm(unbiased - optimum) < 0.15 * apart
