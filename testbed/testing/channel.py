"""What every Channel must do."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pytest

from testbed.antenna.mounting import standing_m
from testbed.channels.guarded import GuardedChannel
from testbed.core.channel import Channel, ChannelContext, Moment
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.run_config import RunConfig
from testbed.core.units import Array

Maker = Callable[[ChannelContext], Channel]
"""A channel's class, or any function that makes one."""

_MOMENTS = 200


class ChannelContract:
    """Subclass it as ``TestMyChannel``, with a fixture ``make_channel`` that returns what makes
    one from a ``ChannelContext``. Override ``experiment`` for settings that it reads.

    Each call passes a run's own checks of shapes, values and limits.
    """

    @pytest.fixture
    def make_channel(self) -> Maker:
        """The fixture that you must override."""
        raise NotImplementedError("override the fixture `make_channel`")

    @pytest.fixture
    def experiment(self) -> Experiment:
        """A fixture that you may override. By default every setting has its default."""
        return Experiment()

    @pytest.fixture
    def context(self, experiment: Experiment) -> ChannelContext:
        return RunConfig(experiment, Bench(), 1).channel_context

    def test_it_depends_on_its_context_and_the_moment_alone(
        self, make_channel: Maker, context: ChannelContext
    ) -> None:
        """Each process makes its own, and a resumed run begins in the middle."""
        first, second = _opened(make_channel, context), _opened(make_channel, context)
        moments = _moments(first)[:8]
        forwards = [first.taps(moment) for moment in moments]
        backwards = [second.taps(moment) for moment in reversed(moments)]
        assert np.array_equal(forwards, backwards[::-1])
        assert np.array_equal(first.taps(moments[0]), forwards[0])
        assert np.array_equal(first.delays_s, second.delays_s)

    def test_its_mean_power_is_its_path_gains(
        self, make_channel: Maker, context: ChannelContext
    ) -> None:
        """They set the converters' levels. Paths that stand still may stray from them a while."""
        channel = _opened(make_channel, context)
        powers = [_power(channel, channel.taps(moment)) for moment in _moments(channel)]
        shares = np.mean(powers, axis=0) / channel.path_gains
        assert 0.6 < shares.mean() < 1.6
        assert (shares > 0.05).all() and (shares < 5).all()

    def test_it_changes_no_faster_than_it_declares(
        self, make_channel: Maker, context: ChannelContext
    ) -> None:
        """A bench takes its taps only so often. Bernstein's inequality bounds their slope."""
        channel = _opened(make_channel, context)
        step_s = 0.01 / channel.doppler_hz if channel.doppler_hz else 0.123
        changes, powers = [], []
        for moment in _moments(channel)[:50]:
            taps = channel.taps(moment)
            later = channel.taps(replace(moment, time_s=moment.time_s + step_s))
            changes.append(_power(channel, later - taps) / channel.path_gains)
            powers.append(_power(channel, taps) / channel.path_gains)
        most = (2 * np.pi * channel.doppler_hz * step_s) ** 2
        assert np.mean(changes) <= 1.2 * most * np.mean(powers)


def _opened(make_channel: Maker, context: ChannelContext) -> GuardedChannel:
    channel = make_channel(context)
    return GuardedChannel(channel, context, type(channel).__name__)


def _moments(channel: GuardedChannel) -> list[Moment]:
    context = channel.context
    positions_m = standing_m(context.experiment, context.carrier_hz)
    apart_s = 3.7 / (channel.doppler_hz or 1.0)
    rounds = range(1, min(channel.declared.snapshots or _MOMENTS, _MOMENTS) + 1)
    return [Moment(index, index * apart_s, positions_m) for index in rounds]


def _power(channel: GuardedChannel, taps: Array) -> Array:
    return np.mean(np.abs(channel.responses(taps)) ** 2, axis=(1, 2))
