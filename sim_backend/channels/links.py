"""The experiment's channel on a bench: at a moment, and wherever a stage has put the antennas."""

from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from sim_backend.channels.array import ArrayChannel
from sim_backend.channels.doppler import Departure
from sim_backend.channels.fading import BlockFading
from sim_backend.channels.filtering import TapFilter
from sim_backend.channels.interferer import Bursts
from testbed.antenna.mounting import standing_m
from testbed.channels.guarded import GuardedChannel
from testbed.channels.law import PERIODS_APART, Law, law_of
from testbed.core.channel import ChannelContext, Moment
from testbed.core.units import Array

_KNOTS_KEPT = 4096


class Channels:
    """A round of ``None`` switches the fading off."""

    def __init__(self, context: ChannelContext) -> None:
        experiment = context.experiment
        self._context, self.channel = context, GuardedChannel.of(context)
        self._bursts = Bursts(experiment) if experiment.interferer else None
        self._positions_m = standing_m(context.experiment, context.carrier_hz)
        self._age_rounds = 0.0
        self._began: tuple[int | None, int] = (None, 0)
        """The latest round, and the sample at which its first burst left."""
        self._taps = lru_cache(maxsize=_KNOTS_KEPT // experiment.devices + 64)(self._taps_at)
        doppler_hz = self.channel.doppler_hz or context.doppler_hz
        self._departure = None
        if doppler_hz and not self.channel.doppler_hz:
            self._departure = Departure(context, self.law.tap_powers)
        self.filter: TapFilter | None = None
        """Unless each link is one gain for a whole round."""
        if doppler_hz or self.channel.selective or experiment.link.rolloff_db:
            rate_hz = context.sample_rate_hz
            edge = context.frequencies_hz[-1] / rate_hz, experiment.link.rolloff_db
            self.filter = TapFilter(self.channel.delays_s * rate_hz, doppler_hz / rate_hz, edge)

    @cached_property
    def law(self) -> Law:
        """The deployment's, which all trials share."""
        first = replace(self._context, trial=0)
        return law_of(GuardedChannel.of(first) if self._context.trial else self.channel)

    def place(self, positions_m: Array) -> None:
        self._positions_m = positions_m
        self._taps.cache_clear()

    def age(self, rounds: float) -> None:
        self._age_rounds = rounds
        self._taps.cache_clear()

    def taps(self, round_index: int | None, sample: int = 0) -> Array:
        """complex ``[devices, antennas, taps]``, at a sample of the bench's own time."""
        if round_index is None:
            return self._taps(None, 0)
        return self._taps(round_index, sample if self.channel.doppler_hz else 0)

    def coefficients(self, round_index: int | None) -> Array:
        """At the carrier, complex ``[devices, antennas]``."""
        return self.taps(round_index).sum(axis=-1)

    def through(
        self, samples: Array, start: int, device: int, round_index: int | None, beam: Array | None
    ) -> Array:
        """A device's burst at each antenna, or behind a beam; as ``TapFilter.through``."""
        assert self.filter
        if round_index is not None and round_index != self._began[0]:
            self._began = round_index, start
        rate_hz = self._context.sample_rate_hz

        def taps_at(sample: int) -> Array:
            taps = self.taps(round_index, sample)[device]
            if self._departure and round_index is not None:
                taps = self._departure.of(taps, device, self._began[1] / rate_hz, sample / rate_hz)
            return taps if beam is None else (beam.conj() @ taps)[None]

        return self.filter.through(samples, start, taps_at)

    def interference(self, tick: int, count: int, rate_hz: float, antennas: int) -> Array | None:
        return self._bursts.at(tick, count, rate_hz, antennas) if self._bursts else None

    def _taps_at(self, round_index: int | None, sample: int) -> Array:
        if round_index is not None:
            time_s = sample / self._context.sample_rate_hz
            if self._age_rounds < 0 and (doppler_hz := self.channel.doppler_hz):
                time_s += self._age_rounds * PERIODS_APART / doppler_hz  # An independent fade.
            whole, part = divmod(round_index + self._age_rounds, 1)
            return self.channel.taps(Moment(int(whole), time_s, self._positions_m, part))
        if not self._context.experiment.channel.by_formula:
            return self.law.typical
        if isinstance(unfaded := self._unfaded, ArrayChannel):
            return unfaded.coefficients(None, self._positions_m)[..., None]
        return np.reshape(unfaded.coefficients(None), (-1, 1, 1))

    @cached_property
    def _unfaded(self) -> ArrayChannel | BlockFading:
        experiment, carrier_hz = self._context.experiment, self._context.carrier_hz
        return ArrayChannel(experiment, carrier_hz) if experiment.array else BlockFading(experiment)
