"""Time on a radio without timestamps: the streams never stop, and a tick is a count of samples.

A streaming path calls ``Outgoing.take`` and ``Incoming.put`` from its own threads, as fast as the
radio lets it. Samples cross as int16 I and Q rails.
"""

import threading
import time
from typing import Any

import numpy as np

from .serve import Refusal

Samples = np.ndarray[Any, Any]

_STEPS = 2048
_DAC_DROPPED_BITS = 4
_BLOCKS_FOR_A_PACE = 16
_FORGIVEN = 1.01
"""So that an error in the pace does not add up to a pause."""


class Pauses:
    """How far a stream has fallen behind its own pace, which the radio's clock sets."""

    def __init__(self, count: int, block: int) -> None:
        self.longest = 0.0
        self._first_count, self._least = count, _BLOCKS_FOR_A_PACE * block
        self.since = self._last_at = time.monotonic()
        self._behind = 0.0

    def note(self, count: int, moved: int, at: float) -> None:
        if (passed := count - self._first_count) >= self._least:
            due = (at - self._last_at) * passed / (at - self.since)
            self._behind = max(0.0, self._behind + due - _FORGIVEN * moved)
            self.longest = max(self.longest, self._behind)
        self._last_at = at


class Stream:
    def __init__(self, block: int, timeout_s: float, tick: int = 0) -> None:
        self.block = block
        self._timeout_s = timeout_s
        self._count = tick
        self._pauses = Pauses(tick, block)
        self._moved_at = time.monotonic()
        self._failure: Exception | None = None
        self._changed = threading.Condition()

    def now(self) -> int:
        """The tick at the antenna, or an earlier one."""
        with self._changed:
            if self._failure or time.monotonic() - self._moved_at > self._timeout_s:
                reason = self._failure or f"no samples for {self._timeout_s:g} s"
                raise Refusal(f"the stream stopped ({reason}); check the radio's power and cable")
            return self._count

    def reaches(self, tick: int, within_s: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self.now() >= tick, within_s)

    def time_pauses(self) -> None:
        """Call it once the queue has filled, since blocks pass at any pace until then."""
        with self._changed:
            self._pauses = Pauses(self._count, self.block)

    def longest_pause(self) -> int:
        """In samples, since the last call."""
        with self._changed:
            longest, self._pauses.longest = self._pauses.longest, 0.0
        return round(longest)

    def fail(self, error: Exception) -> None:
        with self._changed:
            self._failure = error
            self._changed.notify_all()

    def _advance(self, count: int, start: int, length: int) -> tuple[slice, slice]:
        """Count a block, and say where it meets a span: in the block, and in the span."""
        first = self._count
        self._count += count
        self._moved_at = time.monotonic()
        self._pauses.note(self._count, count, self._moved_at)
        self._changed.notify_all()
        low = max(first, start)
        high = max(low, min(first + count, start + length))
        return slice(low - first, high - first), slice(low - start, high - start)


class Outgoing(Stream):
    """Zeros, and a burst at its tick. At most ``queued`` samples lie between it and the antenna."""

    def __init__(self, block: int, queued: int, timeout_s: float, tick: int = 0) -> None:
        super().__init__(block, timeout_s, tick)
        self._queued = queued
        self.cancel()

    def now(self) -> int:
        return super().now() - self._queued

    def schedule(self, tick: int, samples: Samples) -> dict[str, int]:
        """Round to the DAC's 12 bits and clip, since a cast to int16 would wrap.

        ``spare`` is by how many samples it was in time. If that is negative, nothing is sent.
        """
        rails = np.stack([samples.real, samples.imag])
        words = np.clip(np.rint(rails * _STEPS), -_STEPS, _STEPS - 1).astype(np.int16)
        words <<= _DAC_DROPPED_BITS
        with self._changed:
            if (spare := tick - self._count) < 0:
                self.cancel()
                return {"spare": spare}
            self._start, self._rails = tick, words
        return {"spare": spare, "clipped": bool((np.abs(rails) > 1).any())}

    def cancel(self) -> None:
        with self._changed:
            self._start, self._rails = 0, np.zeros((2, 0), np.int16)

    def take(self) -> Samples:
        """The next block, int16 ``[2, block]``."""
        rails = np.zeros((2, self.block), np.int16)
        with self._changed:
            in_block, in_burst = self._advance(self.block, self._start, self._rails.shape[1])
            rails[:, in_block] = self._rails[:, in_burst]
        return rails


class Incoming(Stream):
    """Drops every sample but those of the capture."""

    def __init__(self, block: int, timeout_s: float, tick: int = 0) -> None:
        super().__init__(block, timeout_s, tick)
        self._start, self._words = 0, np.zeros((0, 2), np.int16)

    def schedule(self, tick: int, count: int) -> dict[str, int]:
        words = np.zeros((count, 2), np.int16)
        with self._changed:
            spare = tick - self._count - 1
            self._start, self._words = (-count if spare < 0 else tick), words
        return {"spare": spare}

    def put(self, in_phase: Samples, quadrature: Samples) -> None:
        with self._changed:
            in_block, in_capture = self._advance(len(in_phase), self._start, len(self._words))
            self._words[in_capture, 0] = in_phase[in_block]
            self._words[in_capture, 1] = quadrature[in_block]

    def collect(self) -> tuple[Samples, bool]:
        """complex64 ``[1, count]``, and whether a sample is at the end of the ADC's range."""
        words = self._words
        clipped = bool((words >= _STEPS - 1).any() or (words <= -_STEPS).any())
        return (words.astype(np.float32) / _STEPS).view(np.complex64).reshape(1, -1), clipped
