"""What every installed scheme must do."""

import numpy as np
import pytest

from testbed.core import deployment, plugins
from testbed.core.scheme import ChannelKnowledge
from testbed.core.uplink import Job
from tests.support import bench, experiment


@pytest.fixture(scope="module", params=plugins.names("schemes"))
def case(request):
    job = Job(experiment(), bench(base="ideal"), 7850)
    statistics = job.statistics(deployment.path_gains(job.experiment), 0.0)
    rng = np.random.default_rng(0)
    gains = np.sqrt(statistics.path_gains * rng.exponential(size=(3, 50, 10)))
    gains[0, 0, 2] = 0
    knowledge = ChannelKnowledge(1, gains, rng.random((3, 50)))
    return plugins.load("schemes", request.param)(statistics), statistics, knowledge


def test_a_batch_is_planned_like_its_members(case):
    scheme, _, knowledge = case
    whole = scheme.plan(knowledge)
    assert whole.prescalers.shape == (3, 50, 10) and whole.postscaler.shape == (3, 50)
    for index in [(0, 0), (1, 7), (2, 49)]:
        one = ChannelKnowledge(1, knowledge.gains[index], np.array(knowledge.draw[index]))
        np.testing.assert_allclose(scheme.plan(one).weights, whole.weights[index])


def test_plans_are_finite_and_within_the_energy_limit(case):
    scheme, statistics, knowledge = case
    plan = scheme.plan(knowledge)
    assert np.isfinite(plan.weights).all() and (plan.weights >= 0).all() and plan.weights.any()
    if scheme.transport == "coherent":
        most = np.sqrt(7850 * statistics.symbol_energy_j) / statistics.gradient_bound
        assert (plan.prescalers <= most * knowledge.gains * (1 + 1e-9)).all()
