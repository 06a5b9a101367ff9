"""The DMA between the kernel's buffers and the converters, paced by the radio's own clock.

A client learns only what a Pluto would tell it: a transfer blocks while the kernel has no buffer
for it, and a sticky status bit says that there was a gap, but not when or how long.
"""

import errno
import math
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

import numpy as np

from sim_backend.emulators.pluto.iiod import refusal
from sim_backend.emulators.real_time import RealTimeMedium
from sim_backend.front_end import Chain, Tuning
from testbed.core.seeds import generator
from testbed.core.units import Array

Waveform = Callable[[Array], Array]
"""The samples at an array of ticks."""

_DEFAULT_KERNEL_BUFFERS = 4
_MAX_PIPELINE_SAMPLES = 400
_LONGEST_UNFILLED_S = 0.1
CONVERTER_STEPS = 2048
_TRACKING_STEP_TURNS = 2 / 360
_UNCORRECTED = np.eye(2, dtype=np.float32)


class Dma(ABC):
    """One direction. ``transfer`` waits, so it is the one method to call without the air's lock."""

    def __init__(self, air: RealTimeMedium, station: int, chain: Chain, direction: str) -> None:
        self.kernel_buffers = _DEFAULT_KERNEL_BUFFERS
        self.gap_seen = False
        self.iq_correction = _UNCORRECTED.copy()
        """The FPGA multiplies (I, Q) by it."""
        self._air = air
        self._index = station
        self._chain = chain
        self._rng = generator(air.seed, f"pluto {direction} stream", station)
        self._pipeline = int(self._rng.integers(_MAX_PIPELINE_SAMPLES))
        self._block = 0
        self._next_tick = 0
        self._stall_ticks = 0
        self._closed = threading.Event()
        self._closed.set()

    def open(self, samples: int, cyclic: bool) -> None:
        with self._air.lock:
            if not self._closed.is_set():
                raise refusal(errno.EBUSY)
            self._closed.clear()
            self._block, self._stall_ticks = samples, 0
            self._restart(cyclic)

    def close(self) -> None:
        with self._air.lock:
            self._closed.set()
            self._restart(cyclic=False)

    def stall(self, times: int) -> None:
        """Hold up the next transfer for longer than the kernel's buffers last."""
        self._stall_ticks = times * (self.kernel_buffers + 2) * self._block

    def transfer(self, payload: bytes) -> bytes:
        stall_ticks, self._stall_ticks = self._stall_ticks, 0
        self._sleep_until(self._now() + stall_ticks)
        return self._transfer(payload)

    @abstractmethod
    def _transfer(self, payload: bytes) -> bytes: ...

    @abstractmethod
    def _restart(self, cyclic: bool) -> None: ...

    def _corrected(self, rails: Array) -> Array:
        """Interleaved I and Q, as float32."""
        if (self.iq_correction == _UNCORRECTED).all():
            return rails
        return (rails.reshape(-1, 2) @ self.iq_correction.T).ravel()

    def _now(self) -> int:
        station = self._air.medium.stations[self._index]
        return math.floor(station.tick_at(self._chain, self._air.now_s()))

    def _sleep_until(self, tick: int) -> None:
        wait_s = (tick - self._now()) / self._chain.tuning.sample_rate_hz * self._air.slowdown
        if self._closed.wait(max(wait_s, 0)):
            raise refusal(errno.EBADF)


class Receiver(Dma):
    """Fills the kernel's buffers and then stops, so a slow client gets old samples first."""

    def __init__(self, air: RealTimeMedium, station: int) -> None:
        super().__init__(air, station, air.medium.stations[station].rx, "rx")
        self.quadrature_tracking = True
        self._filled: deque[bytes] = deque()
        self._delivered: deque[bytes] = deque()
        self._replay: deque[bytes] = deque()

    def tune(self, tuning: Tuning) -> None:
        if tuning == self._chain.tuning:
            return
        self.advance()
        same_rate = tuning.sample_rate_hz == self._chain.tuning.sample_rate_hz
        self._chain.tune(tuning)
        if not same_rate:
            self._next_tick = self._now()

    def slip(self, samples: int) -> None:
        self._next_tick -= samples

    def repeat_old_buffers(self, times: int) -> None:
        self._replay.extend(list(self._delivered) * times)

    def advance(self) -> None:
        """Fill the buffers that are due."""
        now = self._now()
        while not self._closed.is_set():
            if len(self._filled) >= self.kernel_buffers:
                self.gap_seen |= self._next_tick < now
                self._next_tick = max(self._next_tick, now)
                return
            if self._next_tick + self._block > now:
                return
            self._fill()

    def catch_up(self) -> None:
        """Advance only if the buffers have run out, or the medium might forget what they heard.

        Radios do not wait for each other, but the emulated ones do while a buffer is computed.
        """
        room = (self.kernel_buffers - len(self._filled)) * self._block
        most = min(room, _LONGEST_UNFILLED_S * self._chain.tuning.sample_rate_hz)
        if self._now() - self._next_tick >= most:
            self.advance()

    def _fill(self) -> None:
        self._filled.append(self._digitize(self._next_tick))
        self._next_tick += self._block

    def _transfer(self, payload: bytes) -> bytes:
        while True:
            with self._air.lock:
                self.catch_up()
                if self._replay:
                    return self._replay.popleft()
                due = self._next_tick + self._block
                if not self._filled and not self._closed.is_set() and due <= self._now():
                    self._fill()
                if self._filled:
                    self._delivered.append(self._filled.popleft())
                    return self._delivered[-1]
            self._sleep_until(due)

    def _restart(self, cyclic: bool) -> None:
        self._filled.clear()
        self._replay.clear()
        self._delivered = deque(maxlen=self.kernel_buffers)
        self._next_tick = self._now()

    def _digitize(self, tick: int) -> bytes:
        if self.quadrature_tracking:
            self._chain.phase_turns += self._rng.normal(0, _TRACKING_STEP_TURNS)
        samples, _ = self._air.medium.render(self._index, tick - self._pipeline, self._block)
        return self._corrected(samples.view(np.float32) * CONVERTER_STEPS).astype("<i2").tobytes()
