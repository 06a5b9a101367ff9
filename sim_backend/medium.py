"""The medium: what each radio's converter sees of everything that the others have sent.

It has no notion of "now". Its owner says when things happen, in virtual or in wall time. A tick
is a radio's own clock reading times its sample rate, so tick 0 is at true time 0.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sim_backend.channels.echoes import Echoes
from sim_backend.front_end import Chain, Tuning
from sim_backend.noise import NoiseStream
from sim_backend.oscillator import Oscillator
from sim_backend.propagation import Arrival, Frames, Link, Superposition, Taps, propagate
from testbed.core.config.simulation import Simulation
from testbed.core.radio import Clock
from testbed.core.seeds import generator
from testbed.core.units import Array, phasors, watts

Coupling = Callable[[int, int, int | None], complex | Array]
"""The amplitude gain from a sender to a listener in a round, for all its antennas or for each.
A round of ``None`` means without fading."""

Air = Callable[[Array, int], tuple[Array, int]]
"""In place of the coupling to radio 0: from a radiated burst and the number of its first sample in
true time, to its fields ``[antennas, samples]`` there and how many samples sooner they begin."""

_RATE_MISMATCH = 1e-3


class Station:
    """One radio's truth."""

    def __init__(self, seed: int, index: int, clock: Clock, simulation: Simulation) -> None:
        self.oscillator = Oscillator(seed, index, clock, simulation)
        self.tx = Chain(seed, index, "tx", simulation)
        self.rx = Chain(seed, index, "rx", simulation)
        self.receivers = [self.rx]
        """All receive channels. They share the first one's clock and delay."""
        self._more = lambda channel: Chain(seed, index, f"rx {channel}", simulation)

    def add_receivers(self, channels: int) -> None:
        self.receivers += map(self._more, range(len(self.receivers), channels))

    def tick_at(self, chain: Chain, time_s: float) -> float:
        return self.oscillator.reading_s(time_s) * chain.tuning.sample_rate_hz

    def time_of(self, chain: Chain, tick: float) -> float:
        return self.oscillator.time_s(tick / chain.tuning.sample_rate_hz)


@dataclass
class _Burst:
    sender: int
    start_s: float
    end_s: float
    field_sqrt_w: Array
    tuning: Tuning
    phase_turns: float
    round: int | None
    antenna: int | None = None
    """If it has been through the air already: the one antenna of radio 0 that it reaches."""
    arrivals: dict[tuple[int, Tuning], Arrival] = field(default_factory=dict)

    @property
    def sample_s(self) -> float:
        return (self.end_s - self.start_s) / len(self.field_sqrt_w)


class Medium:
    """Noise has power N0 times the sample rate at each antenna, whatever the signal's level."""

    def __init__(
        self,
        seed: int,
        radios: int,
        clock: Clock,
        simulation: Simulation,
        coupling: Coupling,
        noise_psd_w_per_hz: float,
    ) -> None:
        self.stations = [Station(seed, index, clock, simulation) for index in range(radios)]
        self._seed = seed
        self._echoes = Echoes(seed, radios - 1, simulation.echoes)
        self._longest_echo_s = float(self._echoes.delays_s.max())
        self._coupling = coupling
        self._noise_psd_w_per_hz = noise_psd_w_per_hz
        self._bursts: list[_Burst] = []
        self._noises: dict[tuple[int, int], NoiseStream] = {}
        self._echo_taps: dict[tuple[int, int, float], Taps] = {}

    def emit(
        self,
        sender: int,
        tick: float,
        samples: Array,
        round_index: int | None = None,
        air: Air | None = None,
    ) -> bool:
        """Put ``[samples]`` on the air from a transmit tick. Returns whether the DAC clipped."""
        station = self.stations[sender]
        chain = station.tx
        radiated, clipped = chain.radiate(samples, tick)
        tick += chain.delay_samples
        fields: dict[int | None, Array] = {None: radiated}
        if air:
            start = round(station.time_of(chain, tick) * chain.tuning.sample_rate_hz)
            arrived, lead = air(radiated, start)
            fields, tick = dict(enumerate(arrived)), tick - lead
        for antenna, own in fields.items():
            span_s = station.time_of(chain, tick), station.time_of(chain, tick + len(own))
            self._bursts.append(
                _Burst(sender, *span_s, own, chain.tuning, chain.phase_turns, round_index, antenna)
            )
        return clipped

    def cancel(self, sender: int, after_s: float) -> None:
        """Withdraw a sender's bursts that start after a time."""
        self._bursts = [b for b in self._bursts if b.sender != sender or b.start_s <= after_s]

    def forget(self, before_s: float) -> None:
        """Drop the bursts that nobody will listen to any more."""
        self._bursts = [b for b in self._bursts if b.end_s >= before_s]

    def render(self, listener: int, tick: int, count: int) -> tuple[Array, bool]:
        """The first receive channel alone, ``[count]``."""
        samples, clipped = self.render_channels(listener, tick, count)
        return samples[0], clipped

    def render_channels(
        self, listener: int, tick: int, count: int, interference: Array | None = None
    ) -> tuple[Array, bool]:
        """complex64 ``[channels, count]`` from a receive tick, and whether an ADC clipped.

        The result does not depend on how a span is cut into calls, nor on the order in which
        different senders emitted.
        """
        station = self.stations[listener]
        grid = Frames(self._longest_echo_s * station.rx.tuning.sample_rate_hz)
        start_s = station.time_of(station.rx, tick - 2 * grid.size)
        end_s = station.time_of(station.rx, tick + count + 2 * grid.size)
        phases = np.array([chain.phase_turns for chain in station.receivers])
        rotations = phasors(-math.tau * phases)
        heard = [
            burst
            for burst in sorted(self._bursts, key=lambda b: (b.sender, b.start_s))
            if burst.end_s >= start_s and burst.start_s <= end_s and self._hears(listener, burst)
        ]
        key = (listener, station.rx.tuning)
        if fresh := [burst for burst in heard if key not in burst.arrivals]:
            links = [self._link(listener, burst) for burst in fresh]
            arrivals = propagate(grid, links, partial(self._carriers, listener, fresh))
            for burst, arrival in zip(fresh, arrivals, strict=True):
                burst.arrivals[key] = arrival
        gains = [(rotations * self._gains(listener, burst)).tolist() for burst in heard]
        converted = []
        for channel, chain in enumerate(station.receivers):
            antenna = Superposition(grid, tick, count)
            for burst, gain in zip(heard, gains, strict=True):
                if gain[channel]:
                    antenna.add(burst.arrivals[key], gain[channel])
            field = antenna.onto(self._noise(listener, channel, tick, count))
            if interference is not None:
                field += interference[channel]
            converted.append(chain.digitize(field, tick + station.rx.late_samples))
        return np.array([row for row, _ in converted]), any(clipped for _, clipped in converted)

    def _gains(self, listener: int, burst: _Burst) -> complex | Array:
        if burst.antenna is None:
            return self._coupling(burst.sender, listener, burst.round)
        antennas = len(self.stations[listener].receivers)
        return (np.arange(antennas) == burst.antenna) * (listener == 0)

    def _hears(self, listener: int, burst: _Burst) -> bool:
        """Radios hear each other only at one sample rate, and within half of it in frequency."""
        tuning = self.stations[listener].rx.tuning
        return (
            listener != burst.sender
            and abs(tuning.sample_rate_hz / burst.tuning.sample_rate_hz - 1) < _RATE_MISMATCH
            and abs(tuning.carrier_hz - burst.tuning.carrier_hz) < tuning.sample_rate_hz / 2
        )

    def _link(self, listener: int, burst: _Burst) -> Link:
        station, samples = self.stations[listener], burst.field_sqrt_w
        start = station.tick_at(station.rx, burst.start_s)
        stretch = (station.tick_at(station.rx, burst.end_s) - start) / len(samples)
        start += station.rx.delay_samples - station.rx.late_samples
        return Link(samples, start, stretch, self._taps(listener, burst))

    def _carriers(
        self, listener: int, bursts: list[_Burst], places: Array, parts: list[slice]
    ) -> Array:
        station = self.stations[listener]
        carrier_hz = station.rx.tuning.carrier_hz
        each = [(b.start_s, b.sample_s, b.phase_turns, b.tuning.carrier_hz) for b in bursts]
        rows = np.repeat(each, [part.stop - part.start for part in parts], axis=0)
        start_s, sample_s, phase_turns, sent_hz = rows.T[:, :, None]
        times_s = places * sample_s + start_s
        turns = (sent_hz - carrier_hz) * times_s + phase_turns
        turns -= station.oscillator.phase_turns(carrier_hz, times_s)
        for burst, part in zip(bursts, parts, strict=True):
            sender = self.stations[burst.sender].oscillator
            turns[part] += sender.phase_turns(burst.tuning.carrier_hz, times_s[part])
        return turns

    def _taps(self, listener: int, burst: _Burst) -> Taps:
        rate_hz = burst.tuning.sample_rate_hz
        if (key := (burst.sender, listener, rate_hz)) not in self._echo_taps:
            delays, gains = self._echoes.delays_s * rate_hz, self._echoes.between(*key[:2])
            self._echo_taps[key] = tuple(zip(delays.tolist(), gains.tolist(), strict=True))
        return self._echo_taps[key]

    def _noise(self, listener: int, channel: int, tick: int, count: int) -> Array:
        if (key := (listener, channel)) not in self._noises:
            self._noises[key] = NoiseStream(generator(self._seed, "noise", *key))
        tuning = self.stations[listener].receivers[channel].tuning
        own = watts(tuning.full_scale_dbm + tuning.late_noise_dbfs_per_hz)
        power = (self._noise_psd_w_per_hz + own) * tuning.sample_rate_hz
        return self._noises[key].at(tick, count, power)
