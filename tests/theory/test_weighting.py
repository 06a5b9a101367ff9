"""``learning.weighting``, for every scheme."""

from dataclasses import replace

import numpy as np
import pytest

import testbed
from testbed import plugins
from testbed.codings.guarded import declared_access
from testbed.core.run_config import RunConfig
from testbed.core.scheme import ChannelKnowledge, Plan
from testbed.learning.convex_loss import ConvexLoss
from testbed.learning.learner import Learner
from testbed.schemes.planner import Planner
from testbed.schemes.weighted import Weighing
from tests.support import cli, cli_json, in_process, rounds_of, sets

COUNTS = np.array([10, 20, 30, 140])
SHARES = COUNTS / COUNTS.sum()
SCHEMES = plugins.names("schemes")
UNEQUAL = {
    "devices": 4,
    "rounds": 2,
    "data.partition": "iid",
    "data.sample_counts": COUNTS.tolist(),
    "channel.distances_m": [20.0] * 4,
    "channel.fading": "none",
}


def experiment(scheme, weighting, **changes):
    chosen = {"scheme": scheme} | ({"learning.weighting": weighting} if weighting else {})
    return testbed.load_experiment("biased-ota", UNEQUAL | chosen | changes)


def planner(scheme, weighting, make=None, **link):
    chosen = experiment(scheme, weighting)
    statistics = RunConfig(chosen, testbed.Bench(), 100).statistics(np.full(4, 1e-11))
    statistics = replace(statistics, sample_counts=COUNTS, kappa=lambda: 0.5, **link)
    return Planner(
        scheme, statistics, declared_access(chosen), make, Weighing.of(weighting, scheme)
    )


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("weighting", "wanted"), [("equal", [0.25] * 4), ("samples", SHARES)])
def test_over_equal_links_every_scheme_gives_the_weights_that_were_set(scheme, weighting, wanted):
    plan = planner(scheme, weighting).plan(
        ChannelKnowledge(
            1,
            np.full(4, 1e-11**0.5),
            np.array(0.3),
            np.array([4.0, 1, 2, 3]),
            subcarrier_gains=np.full((4, 8), 1e-11**0.5),
        )
    )
    assert plan.weights == pytest.approx(wanted, rel=0.02)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_weights_by_samples_keep_the_energy_limit_in_any_fade(scheme):
    rng, path_gains = np.random.default_rng(1), np.array([3e-13, 1e-11, 1e-12, 2e-13])
    made = planner(scheme, "samples", path_gains=path_gains, rician_k=0.0)
    most = 0.0
    for index in range(1, 40):
        each = np.sqrt(path_gains[:, None] * rng.exponential(size=(4, 1))).repeat(8, axis=1)
        norms = np.full(4, 10.0) if index % 2 else rng.uniform(0, 10, 4)
        made.plan(
            ChannelKnowledge(
                index, each[:, 0], np.array(rng.random()), norms, subcarrier_gains=each
            )
        )
        most = max(most, made.power_shares.max())
    assert most <= 1 + 1e-4 and (most > 0.1 or scheme == "error-free")


@pytest.mark.parametrize("scheme", ["zero-bias", "non-coherent"])
def test_an_unbiased_scheme_stays_so_over_unequal_fading_links(scheme):
    path_gains = np.array([3e-13, 1e-11, 1e-12, 2e-12])
    gains = np.sqrt(path_gains * np.random.default_rng(2).exponential(size=(200_000, 4)))
    made = planner(scheme, "samples", path_gains=path_gains, rician_k=0.0)
    weights = made.plan(ChannelKnowledge(3, gains, np.zeros(len(gains)))).weights
    assert weights.mean(axis=0) == pytest.approx(SHARES, rel=0.01)


@pytest.mark.parametrize("scheme", ["bb-interior", "cotaf", "orthogonal", "digital"])
def test_a_scheme_that_takes_the_mean_of_some_devices_takes_their_weighted_mean(scheme):
    made = planner(scheme, "samples", rician_k=0.0, distances_m=np.array([20, 20, 190, 190]))
    gains = 1e-11**0.5 * np.array([[1, 1, 1e-3, 1e-3], [1e-3, 1, 0, 0], [0, 0, 0, 0]])
    weights = made.plan(ChannelKnowledge(1, gains, np.zeros(3), np.ones((3, 4)))).weights
    assert weights[0] == pytest.approx([1 / 3, 2 / 3, 0, 0])
    assert weights.sum(axis=1) == pytest.approx([1, 1, 0])


@pytest.mark.parametrize("scheme", ["min-variance", "optimized"])
def test_a_biased_scheme_keeps_the_length_of_its_step(scheme):
    path_gains = np.array([1e-11, 1e-13, 1e-13, 1e-14])
    gains = np.sqrt(path_gains * np.random.default_rng(3).exponential(size=(100_000, 4)))
    made = planner(scheme, "samples", path_gains=path_gains, rician_k=0.0)
    weights = made.plan(ChannelKnowledge(3, gains, np.zeros(len(gains)))).weights
    assert weights.mean(axis=0).sum() == pytest.approx(1, abs=0.01)


def test_a_large_device_on_a_strong_link_costs_zero_bias_no_noise():
    """Links whose amplitudes go as the samples carry them as well as equal links do equal ones."""
    plans = [
        planner("zero-bias", weighting, path_gains=gains**2).plan(ChannelKnowledge(1, gains))
        for weighting, gains in (("samples", 1e-6 * COUNTS), ("equal", np.full(4, 50e-6)))
    ]
    assert plans[0].postscaler == pytest.approx(plans[1].postscaler, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("weighting", "wanted"), [(None, SHARES), ("samples", SHARES), ("equal", [0.25] * 4)]
)
def test_a_scheme_that_reads_the_counts_never_weighs_twice(weighting, wanted):
    class BySamples:
        transport = "control-plane"

        def __init__(self, link):
            self.counts = link.sample_counts

        def plan(self, knowledge):
            return Plan(self.counts, self.counts.sum())

    plan = planner("error-free", weighting, BySamples).plan(ChannelKnowledge(1, np.ones(4)))
    assert plan.weights == pytest.approx(wanted)


def test_an_absent_devices_samples_do_not_count():
    made = planner("vanilla", "samples", present=np.array([True, True, True, False]))
    weights = made.plan(ChannelKnowledge(1, np.full(4, 1e-6))).weights
    assert weights == pytest.approx([1 / 6, 2 / 6, 3 / 6, 0])


@pytest.mark.parametrize("scheme", ["zero-bias", "orthogonal", "digital", "non-coherent", "joint"])
@pytest.mark.parametrize("bench", ["ideal", "sim"])
def test_the_bench_carries_the_weighted_mean(scheme, bench):
    changes = {"rounds": 1, "link.noise_psd_dbm_per_hz": -184.0}
    changes |= {"coding_options.bits": 12} if scheme == "digital" else {}
    chosen = experiment(scheme, "samples", **changes)
    learner = Learner(chosen)
    vectors = np.array([learner.vector(k, 1, learner.initial_model)[0] for k in range(4)])
    result = testbed.run(chosen, in_process(bench))
    step = -np.concatenate([result.model["1.weight"].ravel(), result.model["1.bias"]]) / 0.05
    shares = np.linalg.lstsq(vectors.T, step)[0]
    assert shares == pytest.approx(SHARES, abs=0.05 if scheme == "non-coherent" else 0.01)


@pytest.mark.parametrize(
    ("scheme", "weighting", "wanted"),
    [("joint", None, "samples"), ("joint", "equal", "equal"), ("error-free", None, "equal")],
)
def test_the_record_and_the_loss_have_the_weighting_in_force(scheme, weighting, wanted):
    chosen = experiment(scheme, weighting)
    result, learner = testbed.run(chosen, "ideal"), Learner(chosen)
    model = np.concatenate([result.model["1.weight"].ravel(), result.model["1.bias"]])
    shares = SHARES if wanted == "samples" else np.full(4, 0.25)
    losses = [learner.vector(device, 3, model)[1] for device in range(4)]
    assert result.summary["weighting"] == wanted
    assert result.summary["participation"] == pytest.approx(shares)
    assert result.summary["final_loss"] == pytest.approx(shares @ losses)


@pytest.mark.parametrize("scheme", ["min-variance", "zero-bias", "optimized", "joint"])
def test_the_fast_path_weighs_as_a_run_does(tmp_path, scheme):
    settings = UNEQUAL | {"channel.fading": "rayleigh", "learning.weighting": "samples"}
    command = "run", "biased-ota", "--bench", "ideal", "--scheme", scheme
    command += (*sets(*(f"{key}={value}" for key, value in settings.items())),)
    assert cli_json(*command, "--trials", 1, "--out", tmp_path / "fast")["fast_path"]
    cli_json(*command, "--out", tmp_path / "plain")
    fast, plain = (rounds_of(tmp_path / name)[-1] for name in ("fast", "plain"))
    assert fast["weights"] == pytest.approx(plain["weights"], rel=1e-4)
    assert fast["loss"] == pytest.approx(plain["loss"], rel=1e-5)
    assert fast["metrics"] == pytest.approx(plain["metrics"], abs=1e-3)


def test_at_the_weighted_optimum_the_weighted_gradients_cancel():
    learner = Learner(experiment("optimized", "samples"))
    objective = ConvexLoss(learner)
    optimum = objective.optimum.astype(np.float32)
    parts = np.array([4 * SHARES[k] * learner.vector(k, 1, optimum)[0] for k in range(4)])
    assert np.linalg.norm(parts.sum(axis=0)) < 1e-3 * objective.kappa
    assert objective.kappa == pytest.approx(np.sqrt(np.sum(parts**2) / 4), rel=1e-3)


def test_a_design_whose_bound_would_not_hold_is_refused():
    changes = sets("learning.weighting=samples", "data.size_spread=1", "data.partition=iid")
    result = cli("design", "prescalers", "biased-ota", "--bench", "ideal", *changes)
    assert result.returncode == 2 and "for devices that count alike" in result.stderr
