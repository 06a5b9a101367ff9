"""The transmit queue: VITA-49 packets in, timed bursts onto the medium, events back."""

import struct
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sim_backend.emulators.n210.clock import CYCLES_PER_S, Clock
from sim_backend.emulators.n210.registers import TX_DSP, TX_POLICY, Registers, bits
from sim_backend.emulators.real_time import RealTimeMedium
from testbed.core.units import Array

_FLOW_CONTROL, _ACK, _UNDERFLOW, _SEQUENCE_ERROR, _LATE = 0, 1, 2, 4, 8
_EVENT = struct.Struct(">IIQII")
_EVENT_HEADER, _EVENT_STREAM = 0x5010_0000 | _EVENT.size // 4, 2
_RESUME_AT_NEXT_PACKET = 2
# UHD asks for credit at intervals that suit the radio's 1 MB queue, whatever its own window is.
_PACKETS_PER_CREDIT = 16
_GATHER_CYCLES = CYCLES_PER_S // 20


@dataclass
class _Burst:
    start: int
    packets: list[Array] = field(default_factory=list)
    emitted: int = 0
    """How many of the packets the medium has."""
    first_s: float = 0.0
    """The true time of the first of those."""
    complete: bool = False
    delayed: bool = False
    starved: bool = False
    dropped: bool = False

    def count_after(self, packets: int, divider: int) -> int:
        return self.start + divider * sum(len(packet) for packet in self.packets[:packets])


class Transmitter:
    """Bursts go to the medium ahead of time, and are taken back if anything changes before then."""

    def __init__(
        self,
        air: RealTimeMedium,
        station: int,
        clock: Clock,
        registers: Registers,
        send: Callable[[bytes], None],
    ) -> None:
        self.bursts_to_delay = 0
        self.bursts_to_starve = 0
        self._air, self._station, self._clock = air, station, clock
        self._registers, self._send = registers, send
        self._queue: list[_Burst] = []
        self._sequence = 0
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

    def accept(self, packet: bytes) -> None:
        sequence, header = struct.unpack_from(">II", packet)
        has_stream, has_trailer, has_time = (bits(header, at, 1) for at in (28, 26, 20))
        first = 8 + 4 * has_stream + 8 * has_time
        rails = np.frombuffer(packet[first : 4 + 4 * (bits(header, 0, 16) - has_trailer)], ">i2")
        if not self._queue or self._queue[-1].complete:
            start = int.from_bytes(packet[first - 8 : first]) if has_time else None
            self._begin(start)
        burst = self._queue[-1]
        burst.packets.append(rails.reshape(-1, 2))
        burst.complete = bool(bits(header, 24, 1))
        if sequence != self._sequence:
            self._fail(burst, _SEQUENCE_ERROR)
        self._sequence = (sequence + 1) % 2**32
        if sequence % _PACKETS_PER_CREDIT == 0:
            self._report(_FLOW_CONTROL, sequence)

    def advance(self) -> None:
        self._queue = [burst for burst in self._queue if not self._play(burst)]
        now_s = self._air.now_s()
        self._radiated += sum(end_s <= now_s for _, end_s in self._radiating_s)
        self._radiating_s = [span for span in self._radiating_s if span[1] > now_s]

    def take_back(self) -> None:
        """Withdraw what has not begun, to send it by the new time, tuning and gain."""
        now_s = self._air.now_s()
        self._air.medium.cancel(self._station, now_s)
        self._radiating_s = [span for span in self._radiating_s if span[0] <= now_s]
        for burst in self._queue:
            if burst.first_s > now_s:
                burst.emitted = 0

    def clear(self) -> None:
        self.take_back()
        self._queue, self._sequence = [], 0

    def _begin(self, start: int | None) -> None:
        burst = _Burst(self._clock.now() + _GATHER_CYCLES if start is None else start)
        if self.bursts_to_delay:
            self.bursts_to_delay -= 1
            burst.delayed = True
        elif self.bursts_to_starve:
            self.bursts_to_starve -= 1
            burst.starved = True
        self._queue.append(burst)

    def _play(self, burst: _Burst) -> bool:
        """Move a burst on, and say whether it is over."""
        divider, now = self._registers.dsp(TX_DSP).divider, self._clock.now()
        while not burst.dropped and not burst.emitted and (burst.delayed or burst.start < now):
            burst.delayed = False
            if self._registers[TX_POLICY] != _RESUME_AT_NEXT_PACKET or len(burst.packets) < 2:
                self._fail(burst, _LATE)
            else:
                self._report(_LATE)
                burst.start += divider * len(burst.packets.pop(0))
        if burst.dropped:
            return burst.complete
        arrived = (len(burst.packets) + 1) // 2 if burst.starved else len(burst.packets)
        due = burst.count_after(burst.emitted, divider)
        if due < now:
            if burst.complete and burst.emitted == len(burst.packets):
                self._report(_ACK)
            else:
                self._fail(burst, _UNDERFLOW)
            return burst.complete
        if burst.emitted < arrived and (burst.complete or due < now + _GATHER_CYCLES):
            self._emit(due, np.concatenate(burst.packets[burst.emitted : arrived]))
            burst.emitted, burst.first_s = arrived, self._clock.time_s(burst.start)
        return False

    def _emit(self, start: int, rails: Array) -> None:
        dsp = self._registers.dsp(TX_DSP)
        if rails.any():
            samples = (rails * (dsp.gain / 32767)).astype(np.float32).view(np.complex64).ravel()
            self._air.forget()
            self._air.medium.emit(self._station, self._clock.tick(start, dsp.divider), samples)
            end = start + len(samples) * dsp.divider
            self._radiating_s.append((self._clock.time_s(start), self._clock.time_s(end)))

    def _fail(self, burst: _Burst, event: int) -> None:
        burst.dropped = True
        self._report(event)

    def _report(self, event: int, sequence: int = 0) -> None:
        self._send(_EVENT.pack(_EVENT_HEADER, _EVENT_STREAM, self._clock.now(), event, sequence))
