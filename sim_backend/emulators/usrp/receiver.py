"""One receive channel: timed stream commands in, packets of the medium's samples out."""

import math
import sys
from collections import deque
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sim_backend.burst_edges import BurstEdges
from sim_backend.emulators.real_time import RealTimeMedium
from sim_backend.emulators.usrp.clock import Clock
from sim_backend.emulators.usrp.converter import Converter, bits
from testbed.core.units import Array

_LATE_COMMAND = 2
_SAMPLES_AT_ONCE = 12_000


class Framer(Protocol):
    """A radio's own format on the wire."""

    sequence: int

    @property
    def packet_samples(self) -> int: ...

    def send_samples(self, start: int, rails: Array, last: bool) -> None:
        """int16 ``[samples, 2]``."""

    def send_error(self, count: int, code: int) -> None: ...


@dataclass
class _Command:
    start: int
    left: int
    done: int = 0


class Receiver:
    def __init__(
        self,
        air: RealTimeMedium,
        station: int,
        antenna: int,
        clock: Clock,
        edges: BurstEdges,
        framer: Framer,
    ) -> None:
        self.stale_captures = 0
        self.packets_to_lose = 0
        self._air, self._station, self._antenna, self._clock = air, station, antenna, clock
        self._edges, self._framer = edges, framer
        self._commands: deque[_Command] = deque()
        self._leftovers: list[tuple[int, Array]] = []

    @property
    def busy(self) -> bool:
        return bool(self._commands)

    def clear(self) -> None:
        self._commands.clear()

    def command(self, word: int, start: int) -> None:
        at_once, endless, stop = (bits(word, at, 1) for at in (31, 29, 28))
        count = sys.maxsize if endless else bits(word, 0, 28)
        if stop:
            self._commands = deque(c for c in self._commands if c.left < 2**28)
        elif at_once:
            self._commands.append(_Command(self._clock.now(), count))
        elif start < self._clock.now():
            self._framer.send_error(self._clock.now(), _LATE_COMMAND)
        else:
            self._commands.append(_Command(start, count))

    def time_jumped(self) -> None:
        """A command whose time was skipped is late."""
        while self._commands and self._commands[0].start < self._clock.now():
            self._commands.popleft()
            self._framer.send_error(self._clock.now(), _LATE_COMMAND)

    def advance(self, converter: Converter) -> None:
        """Send the next block of the capture once all of it has been on the air."""
        if not self._commands:
            return
        command, size = self._commands[0], max(1, self._framer.packet_samples)
        count = min(command.left, size * math.ceil(_SAMPLES_AT_ONCE / size))
        first = command.start + command.done * converter.divider
        if first + count * converter.divider > self._clock.now():
            return
        if not command.done and self.stale_captures and self._leftovers:
            self.stale_captures -= 1
            for start, rails in self._leftovers:
                self._framer.send_samples(start, rails, last=False)
        heard = self._listen(command, count, converter)
        self._leftovers = [
            (first + at * converter.divider, heard[at : at + size]) for at in range(0, count, size)
        ]
        command.done += count
        command.left -= count
        for index, (start, rails) in enumerate(self._leftovers):
            if index and self.packets_to_lose:
                self.packets_to_lose -= 1
                self._framer.sequence += 1
            else:
                last = not command.left and index == len(self._leftovers) - 1
                self._framer.send_samples(start, rails, last)
        if not command.left:
            self._commands.popleft()

    def _listen(self, command: _Command, count: int, converter: Converter) -> Array:
        start = self._clock.tick(command.start, converter.divider)
        if start < 0 or not count:
            return np.zeros((count, 2), np.int16)
        chain = self._air.medium.stations[self._station].rx
        chain.late_samples = start % 1
        tick = math.floor(start) + command.done
        channels, _ = self._air.medium.render_channels(self._station, tick, count)
        samples = self._edges.heard(channels[self._antenna], chain.tuning, start)
        rails = np.rint(samples.view(np.float32) * (32767 * converter.gain))
        return rails.clip(-32768, 32767).astype(np.int16).reshape(-1, 2)
