"""The verdicts of the sweep over noise, on results whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from testbed.experiment.confidence import mean_and_interval
from testbed.experiment.reproduce.movable_antenna.noise_sweep import judge_sweep, noise_levels
from testbed.experiment.reproduce.movable_antenna.study import METHODS, Results
from tests.support import experiment

BUDGETS = {"printed": -80.0, "audible": -154.0}
LEVELS = noise_levels(BUDGETS, quick=False)
DRAWS = 16
OVER_70, OVER_DC, OVER_THREE, OVER_MRT = 0, 1, 2, 7
# Of mean 0 and standard error 1, so that a + b WOBBLE has a t statistic of a / b.
WOBBLE = np.resize([1.0, -1.0], DRAWS) * (DRAWS - 1) ** 0.5


@pytest.fixture(scope="module")
def claims_for():
    """Everything is 0.5, except for the accuracy of pdd at the given noise in dBm."""
    task = experiment(base="movable-antenna")
    flat = dict.fromkeys(("accuracy", "test_loss", "selected"), np.full((1, DRAWS), 0.5))

    def claims(accuracies, methods=METHODS):
        curves = {(level, method): flat for level in LEVELS for method in methods}
        for level, n0 in LEVELS.items():
            if n0 + 60 in accuracies:
                curves[level, "pdd"] = flat | {"accuracy": accuracies[n0 + 60][None]}
        results = Results(task, LEVELS, methods, curves, {}, np.array([20]))
        return judge_sweep(results, "it needs cvxpy").claims()

    return claims


def test_the_grid_has_each_link_budget_and_no_level_twice():
    assert sorted(n0 + 60 for n0 in LEVELS.values()) == [-94, -60, -50, -40, -30, -25, -20, -10]
    own = noise_levels({"printed": -80.0, "audible": -100.0}, quick=True)
    assert list(own.values()) == [-80, -100, -90] and list(own)[:2] == list(BUDGETS)


def test_a_claim_names_the_levels_at_which_it_holds(claims_for):
    means = {-94: 0.8, -60: 0.75, -50: 0.702, -40: 0.69}
    claims = claims_for({noise: mean + 0.001 * WOBBLE for noise, mean in means.items()})
    for claim in claims[OVER_70], claims[OVER_DC]:
        assert claim.measured == "holds at -94, -60, -50 dBm; firmly at -94, -60 dBm"
        assert claim.holds is True
        assert claim.record()["noise_dbm"] == {
            "holds": [-94, -60, -50],
            "firm": [-94, -60],
            "fails": [-40, -30, -25, -20, -10],
            "not measured": [],
        }
    assert claims[OVER_MRT].record()["noise_dbm"]["firm"] == [-94, -60, -50, -40]
    assert [(claim.holds, claim.measured) for claim in claims[3:7]] == [
        (False, "holds at none")
    ] * 4


@pytest.mark.parametrize(
    ("t", "measured", "holds"),
    [
        (2.1, "holds at none", False),
        (2.2, "holds at -25 dBm; firmly at none", False),
        (3.15, "holds at -25 dBm; firmly at none", False),
        (3.2, "holds at -25 dBm; firmly at -25 dBm", True),
    ],
)
def test_one_level_of_many_must_clear_a_wider_interval(claims_for, t, measured, holds):
    """With 15 degrees of freedom, t is 2.13 for one try and 3.18 for eight."""
    claim = claims_for({-25: 0.5 + 0.01 * (t + WOBBLE)})[OVER_MRT]
    assert (claim.measured, claim.holds) == (measured, holds)
    assert "99.4% interval that allows for 8 tries" in claim.claim


def test_chance_alone_seldom_makes_a_claim_hold(claims_for):
    rng = np.random.default_rng(0)
    claims = [
        claims_for({n0 + 60: rng.normal(0.5, 0.02, DRAWS) for n0 in LEVELS.values()})[OVER_MRT]
        for _ in range(200)
    ]
    somewhere = np.mean([bool(claim.details["noise_dbm"]["holds"]) for claim in claims])
    assert somewhere == pytest.approx(1 - 0.975**8, abs=0.08)
    assert np.mean([claim.holds for claim in claims]) < 0.06


def test_without_dc_a_claim_is_open_wherever_the_other_rivals_are_beaten(claims_for):
    claims = claims_for({-30: 0.6 + 0.001 * WOBBLE}, [name for name in METHODS if name != "dc"])
    assert claims[OVER_DC].holds is None and claims[OVER_DC].measured.startswith("not measured at")
    assert claims[OVER_THREE].holds is None
    assert claims[OVER_THREE].measured == "holds at none; not measured at -30 dBm, for want of dc"
    assert (claims[3].holds, claims[OVER_MRT].holds) == (False, True)


def test_an_interval_of_any_confidence_is_students():
    values = np.random.default_rng(0).normal(size=DRAWS)
    mean, half = mean_and_interval(values, 0.99)
    wanted = stats.ttest_1samp(values, 0).confidence_interval(0.99)
    np.testing.assert_allclose([mean - half, mean + half], wanted)
