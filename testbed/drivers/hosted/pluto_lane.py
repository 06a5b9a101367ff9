"""One direction of a Pluto: a stream that is started anew whenever its queue is to change."""

from collections.abc import Callable
from typing import Any, Protocol

from .pluto_depth import Depth
from .pluto_device import Device
from .pluto_streams import Incoming, Outgoing

_POLL_S = 0.2
_PUSHED_BLOCKS = 3
"""A block is in the radio by the time that so many more have been taken."""


class Streaming(Protocol):
    def halt(self) -> None:
        """Stop, and destroy the device's buffer with whatever is in it."""


class Lane:
    """``move`` starts what carries a stream's samples to or from the radio."""

    def __init__(
        self,
        device: Device,
        direction: str,
        depth: Depth,
        timeout_s: float,
        move: Callable[[Outgoing | Incoming], Streaming],
    ) -> None:
        self._device, self._direction, self._depth = device, direction, depth
        self._timeout_s, self._move = timeout_s, move
        self._streaming: Streaming | None = None
        self._gap = False
        self.queue = depth.queue
        self.stream = self._stream(0)

    @property
    def fits(self) -> bool:
        return self.queue == self._depth.queue

    def start(self, tick: int = 0) -> None:
        self.halt()
        self.queue = queue = self._depth.queue
        self._device.set_kernel_buffers(self._direction, queue.buffers)
        self.stream = self._stream(tick)
        self._streaming = self._move(self.stream)
        # A count means something only once the queue has settled. Gaps before that are harmless.
        self._run_to(tick + 4 * queue.block)
        self.stream.time_pauses()
        self._forget_gaps()

    def measure(self, samples: int) -> None:
        """Stream for a while, and go on with a queue that would have done."""
        self._run_to(self.stream.now() + samples)
        self._depth.start(self.stream.longest_pause())
        self._forget_gaps()
        self.refit()

    def refit(self) -> None:
        if not self.fits:
            self.start(self.stream.now() + self.queue.samples)

    def outcome(self, end_tick: int | None) -> bool | None:
        """Whether the count has moved, or is about to; ``None`` if the span is not over yet.

        A burst's gaps are asked for as soon as the radio holds all of it, while it is on its way.
        """
        stream, queue = self.stream, self.queue
        if end_tick is not None:
            early = max(queue.buffers + 1 - _PUSHED_BLOCKS, 0) * (self._direction == "tx")
            if not stream.reaches(end_tick - early * queue.block, _POLL_S):
                return None
        self._gap |= self._device.had_gap(self._direction)
        if end_tick is not None and not stream.reaches(end_tick, _POLL_S):
            return None
        gap, self._gap = self._gap, False
        self._depth.note(stream.now(), stream.longest_pause(), gap)
        return gap or not self.fits

    def halt(self) -> None:
        streaming, self._streaming = self._streaming, None
        if streaming:
            streaming.halt()

    def _stream(self, tick: int) -> Any:
        if self._direction == "tx":
            return Outgoing(self.queue.block, self.queue.samples, self._timeout_s, tick)
        return Incoming(self.queue.block, self._timeout_s, tick)

    def _run_to(self, tick: int) -> None:
        while not self.stream.reaches(tick, _POLL_S):
            pass

    def _forget_gaps(self) -> None:
        self._device.had_gap(self._direction)
        self._depth.watch_from(self.stream.now())
