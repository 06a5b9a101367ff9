"""The joint scheme against the paper's equations, and the loss bound against a descent."""

import numpy as np
import pytest

from testbed.antenna.problem import DesignCost
from testbed.core.scheme import ChannelKnowledge, LinkStatistics
from testbed.schemes.joint import Joint, loss_bound

COUNTS = np.array([100, 300, 50, 270, 30])
GAINS = np.array([1.0, 0.8, 2.0, 0.002, 0.3])
NORMS = np.array([1.0, 3.0, 0.5, 2.0, 9.0])
STATISTICS = LinkStatistics(64, 2.0, 0.05, 10.0, np.ones(5), sample_counts=COUNTS)


def test_the_plan_is_the_papers_and_the_worst_user_sends_at_full_power():
    plan = Joint(STATISTICS).plan(ChannelKnowledge(1, GAINS, norms=NORMS))
    chosen, v = np.array([1, 1, 1, 0, 1], bool), NORMS / 8
    eta = (2.0 * GAINS**2 / (COUNTS * v) ** 2)[chosen].min()
    np.testing.assert_allclose(plan.weights, chosen * COUNTS / COUNTS[chosen].sum())
    assert plan.postscaler == pytest.approx(np.sqrt(eta) * COUNTS[chosen].sum())
    assert ((plan.prescalers * v / GAINS) ** 2).max() == pytest.approx(2.0)


def test_a_selection_can_be_imposed_but_not_on_someone_unheard():
    scheme = Joint(STATISTICS)
    plan = scheme.plan(ChannelKnowledge(1, GAINS * [0, 1, 1, 1, 1], selected=np.ones(5, bool)))
    assert (plan.weights > 0).tolist() == [False, True, True, True, True]


def test_silence_and_zero_gradients_give_finite_weights():
    scheme = Joint(STATISTICS)
    assert not scheme.plan(ChannelKnowledge(1, np.zeros(5))).weights.any()
    assert scheme.plan(
        ChannelKnowledge(1, GAINS, norms=np.zeros(5))
    ).weights.sum() == pytest.approx(1)


def test_the_loss_bound_holds_for_a_noisy_descent_with_a_user_left_out():
    """f_u(w) = |w - c_u|^2 / 2 has mu = L = 1; |grad f_u|^2 <= 2 |c_u - w*|^2 + 2 |grad F|^2."""
    rng, counts = np.random.default_rng(0), np.array([100, 300, 50, 20, 30])
    scheme = Joint(LinkStatistics(64, 2.0, 0.05, 10.0, np.ones(5), sample_counts=counts))
    centres = rng.normal(size=(5, 64))
    optimum = counts @ centres / counts.sum()
    models, gaps = np.full((500, 64), 30.0), []
    first = np.sum((models[0] - optimum) ** 2) / 2
    for index in range(10):
        gradients = models[:, None] - centres
        norms = np.linalg.norm(gradients, axis=-1)
        plan = scheme.plan(ChannelKnowledge(index, np.tile(GAINS, (500, 1)), norms=norms))
        noise = rng.normal(size=models.shape) * np.sqrt(0.05) / plan.postscaler[:, None]
        models = models - np.einsum("tu,tud->td", plan.weights, gradients) - noise
        gaps.append(np.mean(np.sum((models - optimum) ** 2, axis=1)) / 2)
    selected, r = DesignCost(counts, STATISTICS.noise_to_power).select(GAINS**2)
    alpha_1 = 2 * np.sum((centres - optimum) ** 2, axis=1).max()
    bound = loss_bound(np.full(10, r), first, 1.0, 1.0, alpha_1, 2.0)
    assert not selected.all() and (gaps <= bound).all() and bound[-1] < 30 * gaps[-1]
    assert bound[-1] == pytest.approx(alpha_1 * r / (1 - 4 * r), rel=1e-3)
