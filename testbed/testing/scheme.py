"""What every Scheme must do."""

from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
import pytest

from testbed.codings.guarded import BUILT_IN
from testbed.core.coding import State
from testbed.core.config import deployment
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.run_config import RunConfig
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Scheme
from testbed.core.seeds import generator
from testbed.plugins.declarations import declared_on
from testbed.plugins.stateless import alike, lent, updated
from testbed.schemes.planner import MakeScheme, Planner, as_arrays

_BATCH = (3, 50)
_DIMENSION = 7850
_SUBCARRIERS = 12
_LATER_ROUNDS = (1, 2, 3, 4, 5, 10, 101, 1000, 1_000_000)


class SchemeContract:
    """Subclass it as ``TestMyScheme``, with a fixture ``make_scheme`` that returns your class.

    For other options than its defaults, return a ``functools.partial`` of it.
    """

    @pytest.fixture
    def make_scheme(self) -> MakeScheme:
        """The fixture that you must override."""
        raise NotImplementedError("override the fixture `make_scheme`")

    @pytest.fixture
    def link(self) -> LinkStatistics:
        config = RunConfig(Experiment(), Bench(), _DIMENSION)
        statistics = config.statistics(deployment.path_gains(config.experiment), 0.0)
        counts = 10 * np.arange(1, config.experiment.devices + 1)
        return replace(statistics, gradient_bound=10.0, kappa=lambda: 0.5, sample_counts=counts)

    @pytest.fixture
    def scheme(self, make_scheme: MakeScheme, link: LinkStatistics) -> Scheme:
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
        for known in _with_state(scheme, _history(scheme, link, rounds)):
            whole = scheme.plan(known)
            assert whole.prescalers.shape == known.gains.shape
            assert whole.postscaler.shape in (_BATCH, known.gains.shape)
            for index in [(0, 0), (0, 1), (1, 7), (2, 49)]:
                one = scheme.plan(_member(known, index))
                np.testing.assert_allclose(one.weights, whole.weights[index])
                for name in as_arrays(whole).keys() - {"prescalers", "postscaler"}:
                    expected = as_arrays(whole)[name][index]
                    np.testing.assert_allclose(as_arrays(one)[name], expected, err_msg=name)

    def test_planning_keeps_no_state(
        self, make_scheme: MakeScheme, link: LinkStatistics, rounds: ChannelKnowledge
    ) -> None:
        """A round may be planned again, also by a new scheme after a resume."""
        lasting = make_scheme(link)
        history = _with_state(make_scheme(link), _history(lasting, link, rounds))
        afresh = [_values(make_scheme(link).plan(known)) for known in reversed(history)]
        for known, expected in 2 * list(zip(history, reversed(afresh), strict=True)):
            assert alike(_values(lasting.plan(known)), expected), (
                f"round {known.round}'s plan depends on what was planned before"
            )

    def test_plans_are_finite_and_within_the_energy_limit(
        self, make_scheme: MakeScheme, link: LinkStatistics, rounds: ChannelKnowledge
    ) -> None:
        """Also while a device is away, in every third round, and once it is back."""
        scheme, plans = make_scheme(link), list[Plan]()
        transport: Any = scheme.transport
        if isinstance(transport, type):
            transport = transport()
        access = (BUILT_IN[transport] if isinstance(transport, str) else transport).access
        for turn, known in enumerate(_history(scheme, link, rounds)):
            there = replace(link, present=(np.arange(len(link.present)) != 1) | (turn % 3 != 2))
            planner = Planner("under test", there, access, make_scheme)
            try:
                plans.append(planner.plan(replace(known, state=plans[-1].state if plans else {})))
            except InputError as error:
                raise AssertionError(error) from None
        assert any(plan.weights.any() for plan in plans), "no device ever sends"


def _history(
    scheme: Scheme, link: LinkStatistics, first: ChannelKnowledge
) -> list[ChannelKnowledge]:
    """Early and late rounds. Their norms are unequal: up to the bound, far below it, or zero."""
    rng, history = generator(0, "scheme contract", 1), [first]
    for index, share in zip(_LATER_ROUNDS, cycle((1, 0.01, 0.3)), strict=False):
        norms = np.minimum(rng.lognormal(-0.5, 1, first.gains.shape), 1) * share
        norms[1, 0] = norms[1, 1, 0] = 0
        gains, draws = rng.permutation(first.gains, axis=1), rng.random(_BATCH)
        history.append(ChannelKnowledge(index, gains, draws, norms * link.gradient_bound))
    if not declared_on(scheme).per_subcarrier:
        return history
    fades = np.sqrt(rng.exponential(size=(len(history), *first.gains.shape, _SUBCARRIERS)))
    return [
        replace(known, subcarrier_gains=known.gains[..., None] * own)
        for known, own in zip(history, fades, strict=True)
    ]


def _member(known: ChannelKnowledge, index: tuple[int, int]) -> ChannelKnowledge:
    arrays: dict[str, Any] = {
        name: np.array(values[index])
        for name, values in vars(known).items()
        if isinstance(values, np.ndarray)
    }
    state = {name: np.array(values[index]) for name, values in known.state.items()}
    return replace(known, state=state, **arrays)


def _with_state(scheme: Scheme, history: list[ChannelKnowledge]) -> list[ChannelKnowledge]:
    """Each round with the state that the rounds before it have left."""
    told = history[:1]
    for known in history[1:]:
        state = updated(told[-1].state, scheme.plan(told[-1]).state, "the state")
        told.append(replace(known, state=lent(state)))
    return told


def _values(plan: Plan) -> State:
    return {name: np.array(values) for name, values in as_arrays(plan).items()}
