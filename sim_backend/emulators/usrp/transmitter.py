"""The transmit queue: packets of samples in, timed bursts onto the medium, events back."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sim_backend.burst_edges import BurstEdges
from sim_backend.emulators.real_time import RealTimeMedium
from sim_backend.emulators.usrp.clock import Clock
from sim_backend.emulators.usrp.converter import Converter
from testbed.core.units import Array

_ACK, _UNDERFLOW, _SEQUENCE_ERROR, _LATE = 1, 2, 4, 8
_RESUME_AT_NEXT_PACKET = 2
_GATHER_S = 0.05

Report = Callable[[int, int], None]
"""Gets an event's code and its cycle. The FPGA latches that, however late the host hears of it."""


@dataclass
class _Burst:
    start: int
    packets: list[Array] = field(default_factory=list)
    emitted: int = 0
    """How many of the packets the medium has."""
    first_s: float = 0.0
    """The true time of the first of those."""
    edges: BurstEdges | None = None
    """The filters as the burst found them."""
    complete: bool = False
    delayed: bool = False
    starved: bool = False
    dropped: bool = False

    def samples_in(self, packets: int) -> int:
        return sum(len(packet) for packet in self.packets[:packets])


class Transmitter:
    """Bursts go to the medium ahead of time, and are taken back if anything changes before then."""

    def __init__(
        self,
        air: RealTimeMedium,
        station: int,
        clock: Clock,
        edges: BurstEdges,
        report: Report,
    ) -> None:
        self.bursts_to_delay = 0
        self.bursts_to_starve = 0
        self.policy = 0
        """The register that says what becomes of the packets after a late one."""
        self._air, self._station, self._clock = air, station, clock
        self._edges, self._report = edges, report
        self._queue: list[_Burst] = []
        self._radiating_s: list[tuple[float, float]] = []
        self._radiated = 0

    @property
    def busy(self) -> bool:
        return bool(self._queue)

    @property
    def quiet(self) -> bool:
        now_s = self._air.now_s()
        queued = any(not burst.dropped for burst in self._queue)
        return not queued and all(end_s <= now_s for _, end_s in self._radiating_s)

    @property
    def radiated(self) -> int:
        now_s = self._air.now_s()
        return self._radiated + sum(start_s <= now_s for start_s, _ in self._radiating_s)

    def accept(self, start: int | None, rails: Array, last: bool, in_sequence: bool) -> None:
        """A packet of int16 ``[samples, 2]``. Only the first of a burst is asked for its time."""
        if not self._queue or self._queue[-1].complete:
            self._begin(start)
        burst = self._queue[-1]
        burst.packets.append(rails)
        burst.complete = last
        if not in_sequence:
            self._fail(burst, _SEQUENCE_ERROR, self._clock.now())

    def advance(self, converter: Converter) -> None:
        self._queue = [burst for burst in self._queue if not self._play(burst, converter)]
        now_s = self._air.now_s()
        self._radiated += sum(end_s <= now_s for _, end_s in self._radiating_s)
        self._radiating_s = [span for span in self._radiating_s if span[1] > now_s]

    def take_back(self) -> None:
        """Withdraw what has not begun, to send it by the new time, tuning and gain."""
        now_s = self._air.now_s()
        self._air.medium.cancel(self._station, now_s)
        self._radiating_s = [span for span in self._radiating_s if span[0] <= now_s]
        for burst in reversed(self._queue):
            if burst.edges and burst.first_s > now_s:
                burst.emitted, self._edges, burst.edges = 0, burst.edges, None

    def clear(self) -> None:
        self.take_back()
        self._queue = []

    @property
    def _gather_cycles(self) -> int:
        return round(_GATHER_S * self._clock.cycles_per_s)

    def _begin(self, start: int | None) -> None:
        burst = _Burst(self._clock.now() + self._gather_cycles if start is None else start)
        if self.bursts_to_delay:
            self.bursts_to_delay -= 1
            burst.delayed = True
        elif self.bursts_to_starve:
            self.bursts_to_starve -= 1
            burst.starved = True
        self._queue.append(burst)

    def _play(self, burst: _Burst, converter: Converter) -> bool:
        """Move a burst on, and say whether it is over."""
        divider, now = converter.divider, self._clock.now()
        while not burst.dropped and not burst.emitted and (burst.delayed or burst.start < now):
            burst.delayed = False
            if self.policy != _RESUME_AT_NEXT_PACKET or len(burst.packets) < 2:
                self._fail(burst, _LATE, now)
            else:
                self._report(_LATE, now)
                burst.start += divider * len(burst.packets.pop(0))
        if burst.dropped:
            return burst.complete
        arrived = (len(burst.packets) + 1) // 2 if burst.starved else len(burst.packets)
        due = burst.start + divider * burst.samples_in(burst.emitted)
        if due < now:
            if burst.complete and burst.emitted == len(burst.packets):
                self._report(_ACK, due)
            else:
                self._fail(burst, _UNDERFLOW, due)
            return burst.complete
        if burst.emitted < arrived and (burst.complete or due < now + self._gather_cycles):
            self._emit(burst, arrived, converter)
        return False

    def _emit(self, burst: _Burst, packets: int, converter: Converter) -> None:
        rails = np.concatenate(burst.packets[burst.emitted : packets])
        done = burst.samples_in(burst.emitted)
        burst.edges = burst.edges or copy.copy(self._edges)
        burst.emitted, burst.first_s = packets, self._clock.time_s(burst.start)
        samples = (rails * (converter.gain / 32767)).astype(np.float32).view(np.complex64).ravel()
        tick = self._clock.tick(burst.start, converter.divider)
        tuning = self._air.medium.stations[self._station].tx.tuning
        samples = self._edges.sent(samples, tuning, tick, done)
        if samples.any():
            self._air.forget()
            self._air.medium.emit(self._station, tick + done, samples)
            ends = (burst.start + converter.divider * (done + n) for n in (0, len(samples)))
            start_s, end_s = map(self._clock.time_s, ends)
            self._radiating_s.append((start_s, end_s))

    def _fail(self, burst: _Burst, event: int, cycle: int) -> None:
        burst.dropped = True
        self._report(event, cycle)
