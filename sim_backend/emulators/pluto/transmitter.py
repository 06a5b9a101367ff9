"""The transmit DMA, and what the radio plays without it."""

import errno
from collections import deque

import numpy as np

from sim_backend.emulators.pluto.iiod import refusal
from sim_backend.emulators.pluto.streams import CONVERTER_STEPS, Dma, Waveform
from sim_backend.emulators.real_time import RealTimeMedium
from sim_backend.front_end import Tuning
from testbed.core.units import Array

_DAC_DROPPED_BITS = 4
_GENERATOR_BLOCK = 16384
_GENERATOR_LEAD_S = 0.15


class Transmitter(Dma):
    """Plays the client's buffers, or its one cyclic buffer, or with no buffer the DDS tones."""

    def __init__(self, air: RealTimeMedium, station: int) -> None:
        super().__init__(air, station, air.medium.stations[station].tx, "tx")
        self._tones: Waveform | None = None
        self._cycle: Waveform | None = None
        self._cyclic = self._running = False
        self._ends: deque[int] = deque()
        self._loud: deque[tuple[int, Array]] = deque()
        self._finished = 0

    def emission(self) -> tuple[bool, int]:
        """Whether it is quiet, and how many blocks of non-zero samples have begun."""
        now = self._retire()
        quiet = not (self._loud or self._tones or self._cycle)
        return quiet, self._finished + sum(tick <= now for tick, _ in self._loud)

    def set_tones(self, tones: Waveform | None) -> None:
        self._tones = tones
        if self._closed.is_set():
            self._restart(cyclic=False)

    def tune(self, tuning: Tuning) -> None:
        """What still waits in the kernel goes out with the new tuning, unless the rate changes."""
        if tuning == self._chain.tuning:
            return
        waiting = self._withdraw()
        same_rate = tuning.sample_rate_hz == self._chain.tuning.sample_rate_hz
        self._chain.tune(tuning)
        if same_rate:
            for tick, samples in waiting:
                self._emit(tick, samples)
        else:
            self._ends.clear()
            self._next_tick = self._now()

    def slip(self, samples: int) -> None:
        self._next_tick += samples

    def advance(self) -> None:
        """Keep the medium supplied with whatever the radio plays without its client."""
        waveform = self._tones if self._closed.is_set() else self._cycle
        now = self._retire()
        horizon = now + _GENERATOR_LEAD_S * self._chain.tuning.sample_rate_hz / self._air.slowdown
        while waveform and self._next_tick < horizon:
            tick = max(self._next_tick, now)
            self._emit(tick, waveform(tick + np.arange(_GENERATOR_BLOCK)))
            self._next_tick = tick + _GENERATOR_BLOCK

    def _transfer(self, payload: bytes) -> bytes:
        words = np.frombuffer(payload, "<i2") >> _DAC_DROPPED_BITS
        loud = words.any()
        samples = self._corrected(words.astype(np.float32) / CONVERTER_STEPS).view(np.complex64)
        with self._air.lock:
            if self._closed.is_set() or (self._cyclic and self._running):
                raise refusal(errno.EBUSY)
            now = self._retire()
            if self._cyclic:
                self._cycle = (lambda ticks: samples[ticks % len(samples)]) if loud else None
                self._running = True
                self.advance()
                return b""
            if self._next_tick < now:
                self.gap_seen |= self._running
                self._next_tick = now
            self._running = True
            if loud:
                self._emit(self._next_tick, samples)
            self._next_tick += len(samples)
            self._ends.append(self._next_tick)
            full = len(self._ends) >= self.kernel_buffers
            free_at = self._ends[-self.kernel_buffers] if full else now
        self._sleep_until(free_at)
        return b""

    def _restart(self, cyclic: bool) -> None:
        self._withdraw()
        self._ends.clear()
        self._cyclic, self._running, self._cycle = cyclic, False, None
        self._next_tick = self._now()
        self.advance()

    def _emit(self, tick: int, samples: Array) -> None:
        self._air.medium.emit(self._index, tick + self._pipeline, samples)
        self._loud.append((tick, samples))

    def _withdraw(self) -> list[tuple[int, Array]]:
        """Take back every sample that has not gone out yet, from the middle of a block too."""
        now = self._retire()
        blocks, self._loud = self._loud, deque()
        if blocks:
            medium = self._air.medium
            last_kept = blocks[0][0] + self._pipeline + self._chain.delay_samples - 0.5
            medium.cancel(self._index, medium.stations[self._index].time_of(self._chain, last_kept))
        for tick, samples in blocks:
            if tick < now:
                self._emit(tick, samples[: now - tick])
        self._retire()
        return [(max(tick, now), samples[max(now - tick, 0) :]) for tick, samples in blocks]

    def _retire(self) -> int:
        """Drop the blocks that are over, and return the present tick."""
        now = self._now()
        while self._ends and self._ends[0] <= now:
            self._ends.popleft()
        while self._loud and self._loud[0][0] + len(self._loud[0][1]) <= now:
            self._loud.popleft()
            self._finished += 1
        return now
