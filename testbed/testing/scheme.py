"""What every Scheme must do."""

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest

from testbed.core import deployment
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Scheme
from testbed.core.seeds import generator
from testbed.core.units import Array
from testbed.core.uplink import Job
from testbed.schemes.guarded import Guarded

_BATCH = (3, 50)
_DIMENSION = 7850
_LATER_ROUNDS = (1, 2, 3, 4, 5, 10, 101, 1000, 1_000_000)


class SchemeContract:
    """Subclass it as ``TestMyScheme``, with a fixture ``make_scheme`` that returns your class."""

    @pytest.fixture
    def make_scheme(self) -> Callable[[LinkStatistics], Scheme]:
        raise NotImplementedError("override the fixture `make_scheme`")

    @pytest.fixture
    def link(self) -> LinkStatistics:
        job = Job(Experiment(), Bench(), _DIMENSION)
        statistics = job.statistics(deployment.path_gains(job.experiment), 0.0)
        counts = 10 * np.arange(1, job.experiment.devices + 1)
        return replace(statistics, gradient_bound=10.0, kappa=lambda: 0.5, sample_counts=counts)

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
        self, scheme: Scheme, link: LinkStatistics, rounds: ChannelKnowledge
    ) -> None:
        for known in _history(link, rounds):
            whole = scheme.plan(known)
            assert whole.prescalers.shape == known.gains.shape and whole.postscaler.shape == _BATCH
            for index in [(0, 0), (0, 1), (1, 7), (2, 49)]:
                norms = None if known.norms is None else known.norms[index]
                one = ChannelKnowledge(
                    known.round, known.gains[index], np.array(known.draw[index]), norms
                )
                np.testing.assert_allclose(scheme.plan(one).weights, whole.weights[index])

    def test_planning_keeps_no_state(
        self,
        make_scheme: Callable[[LinkStatistics], Scheme],
        link: LinkStatistics,
        rounds: ChannelKnowledge,
    ) -> None:
        """A round may be planned again after a fault, or by a new scheme after a resume."""
        history, lasting = _history(link, rounds), make_scheme(link)
        afresh = [_values(make_scheme(link).plan(known)) for known in reversed(history)]
        for known, expected in 2 * list(zip(history, reversed(afresh), strict=True)):
            np.testing.assert_array_equal(
                _values(lasting.plan(known)),
                expected,
                f"round {known.round}'s plan depends on what was planned before",
            )

    def test_plans_are_finite_and_within_the_energy_limit(
        self, scheme: Scheme, link: LinkStatistics, rounds: ChannelKnowledge
    ) -> None:
        history, held = _history(link, rounds), Guarded(scheme, type(scheme).__name__, link)
        try:
            plans = [held.plan(known) for known in history]
        except InputError as error:
            raise AssertionError(error) from None
        assert any(plan.weights.any() for plan in plans), "no device ever sends"


def _history(link: LinkStatistics, first: ChannelKnowledge) -> list[ChannelKnowledge]:
    """Early and late rounds. Their norms are unequal: up to the bound, far below it, or zero."""
    rng, history = generator(0, "scheme contract", 1), [first]
    for index, share in zip(_LATER_ROUNDS, cycle((1, 0.01, 0.3)), strict=False):
        norms = np.minimum(rng.lognormal(-0.5, 1, first.gains.shape), 1) * share
        norms[1, 0] = norms[1, 1, 0] = 0
        gains, draws = rng.permutation(first.gains, axis=1), rng.random(_BATCH)
        history.append(ChannelKnowledge(index, gains, draws, norms * link.gradient_bound))
    return history


def _values(plan: Plan) -> Array:
    return np.append(plan.prescalers, plan.postscaler)
