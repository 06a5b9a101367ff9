"""A burst or a capture on a USRP, and what is known so far of how it went."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

POLL_S, IDLE_POLL_S = 0.0003, 0.005


@dataclass
class Span:
    """Times are the radio's."""

    tick: int
    count: int
    scheduled_s: float
    start_s: float
    end_s: float
    skipped: bool
    """It was too near to hand to the radio."""
    handed_s: float = math.inf
    """A time by which the radio had all of it."""
    events: set[str] = field(default_factory=set)
    heard: int = 0
    heard_s: float = 0.0

    @property
    def spare_s(self) -> float | None:
        """``None`` if it was not seen to be in time: a long burst flows as it is being sent."""
        return self.start_s - self.handed_s if self.handed_s < self.start_s else None

    def take_events(self, events: Iterable[tuple[float | None, str]], only_one: bool) -> bool:
        """Keep a burst's own events, and say whether any other tells of trouble.

        Events can be several bursts behind, so each goes by its stamp. One without a stamp is
        this burst's only if it is the ``only_one`` that has not been acknowledged.
        """
        earlier_trouble = False
        for stamp_s, name in events:
            since_s = self.start_s if name == "burst_ack" else self.scheduled_s
            if only_one if stamp_s is None else stamp_s >= since_s:
                self.events.add(name)
            else:
                earlier_trouble |= name != "burst_ack"
        return earlier_trouble


class HandOver:
    """Reads the radio's time once the flowgraph has sent a burst, without holding anyone up."""

    def __init__(self, burst: Span, sent: Callable[[], bool], now_s: Callable[[], float]) -> None:
        self._watching = True
        self._thread = threading.Thread(target=self._watch, args=(burst, sent, now_s), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._watching = False
        self._thread.join()

    def _watch(self, burst: Span, sent: Callable[[], bool], now_s: Callable[[], float]) -> None:
        wait_s = POLL_S
        while self._watching and not sent():
            time.sleep(wait_s)
            wait_s = min(1.2 * wait_s, IDLE_POLL_S)
        # A radio that does not answer is reported by whoever waits for the burst.
        with suppress(RuntimeError):
            if self._watching:
                burst.handed_s = now_s()
