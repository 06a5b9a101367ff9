"""What every Scheme must do."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pytest

from testbed.core import deployment
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Scheme
from testbed.core.seeds import generator
from testbed.core.uplink import Job

_BATCH = (3, 50)
_DIMENSION = 7850


class SchemeContract:
    """Subclass it as ``TestMyScheme``, with a fixture ``make_scheme`` that returns your class."""

    @pytest.fixture
    def make_scheme(self) -> Callable[[LinkStatistics], Scheme]:
        raise NotImplementedError("override the fixture `make_scheme`")

    @pytest.fixture
    def link(self) -> LinkStatistics:
        job = Job(Experiment(), Bench(), _DIMENSION)
        statistics = job.statistics(deployment.path_gains(job.experiment), 0.0)
        return replace(statistics, kappa=lambda: 0.5)

    @pytest.fixture
    def scheme(
        self, make_scheme: Callable[[LinkStatistics], Scheme], link: LinkStatistics
    ) -> Scheme:
        return make_scheme(link)

    @pytest.fixture
    def rounds(self, link: LinkStatistics) -> ChannelKnowledge:
        """Rayleigh fades. In one round a device is not heard, and in another none is."""
        rng = generator(0, "scheme contract")
        gains = np.sqrt(link.path_gains * rng.exponential(size=(*_BATCH, len(link.path_gains))))
        gains[0, 0, 2] = gains[0, 1] = 0
        return ChannelKnowledge(1, gains, rng.random(_BATCH))

    def test_a_batch_is_planned_like_its_members(
        self, scheme: Scheme, rounds: ChannelKnowledge
    ) -> None:
        whole = scheme.plan(rounds)
        assert whole.prescalers.shape == rounds.gains.shape and whole.postscaler.shape == _BATCH
        for index in [(0, 0), (0, 1), (1, 7), (2, 49)]:
            one = ChannelKnowledge(1, rounds.gains[index], np.array(rounds.draw[index]))
            np.testing.assert_allclose(scheme.plan(one).weights, whole.weights[index])

    def test_planning_keeps_no_state(self, scheme: Scheme, rounds: ChannelKnowledge) -> None:
        """A round may be planned again after a fault, or by a new scheme after a resume."""
        np.testing.assert_array_equal(scheme.plan(rounds).weights, scheme.plan(rounds).weights)

    def test_plans_are_finite_and_within_the_energy_limit(
        self, scheme: Scheme, link: LinkStatistics, rounds: ChannelKnowledge
    ) -> None:
        plan = scheme.plan(rounds)
        assert np.isfinite(plan.weights).all() and (plan.weights >= 0).all() and plan.weights.any()
        limits = {
            "coherent": rounds.gains
            * np.sqrt(_DIMENSION * link.symbol_energy_j)
            / link.gradient_bound,
            "non-coherent": rounds.gains**2,
            "control-plane": np.inf,
        }
        assert (plan.prescalers <= limits[scheme.transport] * (1 + 1e-9)).all()
