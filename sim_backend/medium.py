"""The medium: what each radio's converter sees of everything that the others have sent.

It has no notion of "now". Its owner says when things happen, in virtual or in wall time. A tick
is a radio's own clock reading times its sample rate, so tick 0 is at true time 0.
"""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from sim_backend.front_end import Chain, Tuning
from sim_backend.oscillator import Oscillator
from sim_backend.propagation import Taps, propagate
from testbed.core.config.simulation import Simulation
from testbed.core.radio import Clock
from testbed.core.seeds import complex_normal, generator
from testbed.core.units import Array, amplitude, from_db, phasors

Coupling = Callable[[int, int, int | None], complex | Array]
"""The amplitude gain from a sender to a listener in a round, for all its antennas or for each.
A round of ``None`` means without fading."""

_NOISE_BLOCK = 4096
_PHASE_BLOCK = 64
_WITHIN = np.arange(float(_PHASE_BLOCK))
_RATE_MISMATCH = 1e-3
_BURST_MARGIN_S = 0.01


@lru_cache(maxsize=32)
def _noise_block(seed: int, purpose: str, listener: int, block: int) -> Array:
    """Kept, since a span mostly starts in the block where the last one ended."""
    return complex_normal(generator(seed, purpose, listener, block), _NOISE_BLOCK)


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
    arrivals: dict[tuple[int, Tuning], tuple[int, Array]] = field(default_factory=dict)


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
        self._echoes = simulation.echoes
        self._coupling = coupling
        self._noise_psd_w_per_hz = noise_psd_w_per_hz
        self._bursts: list[_Burst] = []
        self._echo_taps: dict[tuple[int, int, float], Taps] = {}

    def emit(self, sender: int, tick: int, samples: Array, round_index: int | None = None) -> bool:
        """Put ``[samples]`` on the air from a transmit tick. Returns whether the DAC clipped."""
        station = self.stations[sender]
        chain = station.tx
        radiated, clipped = chain.radiate(samples)
        start_s = station.time_of(chain, tick + chain.delay_samples)
        end_s = station.time_of(chain, tick + chain.delay_samples + len(samples))
        self._bursts.append(
            _Burst(sender, start_s, end_s, radiated, chain.tuning, chain.phase_turns, round_index)
        )
        return clipped

    def cancel(self, sender: int, after_s: float) -> None:
        """Withdraw a sender's bursts that start after a time."""
        self._bursts = [b for b in self._bursts if b.sender != sender or b.start_s <= after_s]

    def forget(self, before_s: float) -> None:
        """Drop the bursts that nobody will listen to any more."""
        self._bursts = [b for b in self._bursts if b.end_s + _BURST_MARGIN_S >= before_s]

    def render(self, listener: int, tick: int, count: int) -> tuple[Array, bool]:
        """The first receive channel alone, ``[count]``."""
        samples, clipped = self.render_channels(listener, tick, count)
        return samples[0], clipped

    def render_channels(self, listener: int, tick: int, count: int) -> tuple[Array, bool]:
        """complex64 ``[channels, count]`` from a receive tick, and whether an ADC clipped.

        The result does not depend on how a span is cut into calls, nor on the order in which
        different senders emitted.
        """
        station = self.stations[listener]
        start_s = station.time_of(station.rx, tick) - _BURST_MARGIN_S
        end_s = station.time_of(station.rx, tick + count) + _BURST_MARGIN_S
        phases = np.array([chain.phase_turns for chain in station.receivers])
        rotations = phasors(-math.tau * phases)
        total = [self._noise(listener, k, tick, count) for k in range(len(phases))]
        for burst in sorted(self._bursts, key=lambda b: (b.sender, b.start_s)):
            if burst.end_s < start_s or burst.start_s > end_s or not self._hears(listener, burst):
                continue
            key = (listener, station.rx.tuning)
            if not (arrival := burst.arrivals.get(key)):
                arrival = burst.arrivals[key] = self._arrival(listener, burst)
            first, samples = arrival
            low, high = max(first, tick), min(first + len(samples), tick + count)
            if low < high:
                gains = rotations * self._coupling(burst.sender, listener, burst.round)
                heard = samples[low - first : high - first]
                for row, gain in zip(total, gains.tolist(), strict=True):
                    row[low - tick : high - tick] += gain * heard
        converted = [
            chain.digitize(row) for chain, row in zip(station.receivers, total, strict=True)
        ]
        return np.array([row for row, _ in converted]), any(clipped for _, clipped in converted)

    def _hears(self, listener: int, burst: _Burst) -> bool:
        """Radios hear each other only at one sample rate, and within half of it in frequency."""
        tuning = self.stations[listener].rx.tuning
        return (
            listener != burst.sender
            and abs(tuning.sample_rate_hz / burst.tuning.sample_rate_hz - 1) < _RATE_MISMATCH
            and abs(tuning.carrier_hz - burst.tuning.carrier_hz) < tuning.sample_rate_hz / 2
        )

    def _arrival(self, listener: int, burst: _Burst) -> tuple[int, Array]:
        station = self.stations[listener]
        chain = station.rx
        start, end = (station.tick_at(chain, time_s) for time_s in (burst.start_s, burst.end_s))
        stretch = (end - start) / len(burst.field_sqrt_w)
        taps = self._taps(listener, burst)
        first, samples = propagate(burst.field_sqrt_w, start + chain.delay_samples, stretch, taps)

        # The carriers' difference is exact at the start of each short block, and steady within it.
        blocks = len(samples) // _PHASE_BLOCK + 2
        sample_s = (burst.end_s - burst.start_s) / (end - start)
        first_s = burst.start_s + (first - chain.delay_samples - start) * sample_s
        times_s = np.arange(blocks, dtype=float) * (_PHASE_BLOCK * sample_s) + first_s
        sender = self.stations[burst.sender].oscillator
        turns = sender.phase_turns(burst.tuning.carrier_hz, times_s)
        turns -= station.oscillator.phase_turns(chain.tuning.carrier_hz, times_s)
        if detuning_hz := burst.tuning.carrier_hz - chain.tuning.carrier_hz:
            turns += detuning_hz * times_s
        per_sample = float(turns[-1] - turns[0]) / (_PHASE_BLOCK * (blocks - 1))
        turns -= np.rint(turns)
        factors = phasors(
            math.tau * np.concatenate([per_sample * _WITHIN + burst.phase_turns, turns])
        )
        samples *= factors[_PHASE_BLOCK:].repeat(_PHASE_BLOCK)[: len(samples)]
        samples *= factors[None, :_PHASE_BLOCK].repeat(blocks, axis=0).ravel()[: len(samples)]
        return first, samples

    def _taps(self, listener: int, burst: _Burst) -> Taps:
        """The direct path and the echoes, which share the link's power and have fixed phases."""
        if not self._echoes:
            return ((0.0, 1.0),)
        link = min(burst.sender, listener), max(burst.sender, listener)
        rate_hz = burst.tuning.sample_rate_hz
        if (key := (*link, rate_hz)) not in self._echo_taps:
            direct = 1 / math.sqrt(1 + sum(from_db(echo.power_db) for echo in self._echoes))
            rng = generator(self._seed, "echoes", *link)
            echoes = (
                (
                    echo.delay_s * rate_hz,
                    cmath.rect(direct * amplitude(echo.power_db), math.tau * rng.random()),
                )
                for echo in self._echoes
            )
            self._echo_taps[key] = ((0.0, direct), *echoes)
        return self._echo_taps[key]

    def _noise(self, listener: int, channel: int, tick: int, count: int) -> Array:
        first, skip = divmod(tick, _NOISE_BLOCK)
        purpose = f"noise {channel}" if channel else "noise"
        blocks = [
            _noise_block(self._seed, purpose, listener, block)
            for block in range(first, (tick + count - 1) // _NOISE_BLOCK + 1)
        ]
        rate_hz = self.stations[listener].rx.tuning.sample_rate_hz
        scale = math.sqrt(self._noise_psd_w_per_hz * rate_hz)
        return np.concatenate(blocks)[skip : skip + count] * scale
