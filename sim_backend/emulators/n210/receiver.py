"""One receive channel: timed stream commands in, VITA-49 packets of the medium's samples out."""

import struct
import sys
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sim_backend.emulators.n210.clock import Clock
from sim_backend.emulators.n210.registers import RX_CONTROL, RX_DSP, Registers, bits
from sim_backend.emulators.real_time import RealTimeMedium

_COMMAND, _TIME_HIGH, _TIME_LOW, _STREAM_ID, _PACKET_SAMPLES, _RESET = 0, 1, 2, 5, 7, 8
_HEADER = struct.Struct(">IIQ")
_DATA, _CONTEXT, _END_OF_BURST = 0x1410_0000, 0x5010_0000, 1 << 24
_LATE_COMMAND = 2
_PACKETS_AT_ONCE = 32


@dataclass
class _Command:
    next: int
    left: int
    begun: bool = False


class Receiver:
    def __init__(
        self,
        air: RealTimeMedium,
        station: int,
        clock: Clock,
        registers: Registers,
        channel: int,
        send: Callable[[bytes], None],
    ) -> None:
        self.stale_captures = 0
        self.packets_to_lose = 0
        self._air, self._station, self._clock = air, station, clock
        self._registers, self._send = registers, send
        self._base, self._dsp = RX_CONTROL[channel], RX_DSP[channel]
        self._commands: deque[_Command] = deque()
        self._sequence = 0
        self._leftovers: list[tuple[int, bytes]] = []

    @property
    def busy(self) -> bool:
        return bool(self._commands)

    def written(self, address: int) -> None:
        """Act on a register that the host wrote, if it is one of this channel's."""
        if address == self._base + _RESET:
            self._commands.clear()
            self._sequence = 0
        elif address == self._base + _TIME_LOW:
            word = self._setting(_COMMAND)
            at_once, endless, stop = (bits(word, at, 1) for at in (31, 29, 28))
            start = self._setting(_TIME_HIGH) << 32 | self._setting(_TIME_LOW)
            count = sys.maxsize if endless else bits(word, 0, 28)
            if stop:
                self._commands = deque(c for c in self._commands if c.left < 2**28)
            elif at_once:
                self._commands.append(_Command(self._clock.now(), count))
            elif start < self._clock.now():
                self._report_late()
            else:
                self._commands.append(_Command(start, count))

    def time_jumped(self) -> None:
        """A command whose time was skipped is late."""
        while self._commands and self._commands[0].next < self._clock.now():
            self._commands.popleft()
            self._report_late()

    def advance(self) -> None:
        """Send the next block of the capture once all of it has been on the air."""
        if not self._commands:
            return
        command, dsp = self._commands[0], self._registers.dsp(self._dsp)
        size = max(1, self._setting(_PACKET_SAMPLES))
        count = min(command.left, size * _PACKETS_AT_ONCE)
        if command.next + count * dsp.divider > self._clock.now():
            return
        if not command.begun and self.stale_captures and self._leftovers:
            self.stale_captures -= 1
            for start, payload in self._leftovers:
                self._send_packet(_DATA, start, payload)
        command.begun = True
        payloads = self._listen(self._clock.tick(command.next, dsp.divider), count, dsp.gain)
        self._leftovers = [
            (command.next + at * dsp.divider, payloads[4 * at : 4 * (at + size)] + bytes(4))
            for at in range(0, count, size)
        ]
        command.next += count * dsp.divider
        command.left -= count
        for index, (start, payload) in enumerate(self._leftovers):
            last = not command.left and index == len(self._leftovers) - 1
            if index and self.packets_to_lose:
                self.packets_to_lose -= 1
                self._sequence += 1
            else:
                self._send_packet(_DATA | last * _END_OF_BURST, start, payload)
        if not command.left:
            self._commands.popleft()

    def _listen(self, tick: int, count: int, gain: float) -> bytes:
        if tick < 0 or not count:
            return bytes(4 * count)
        samples, _ = self._air.medium.render(self._station, tick, count)
        rails = np.rint(samples.view(np.float32) * (32767 * gain))
        return rails.clip(-32768, 32767).astype(">i2").tobytes()

    def _report_late(self) -> None:
        self._send_packet(_CONTEXT, self._clock.now(), _LATE_COMMAND.to_bytes(4))

    def _send_packet(self, kind: int, count: int, payload: bytes) -> None:
        header = kind | (self._sequence % 16) << 16 | (_HEADER.size + len(payload)) // 4
        self._sequence += 1
        self._send(_HEADER.pack(header, self._setting(_STREAM_ID), count) + payload)

    def _setting(self, offset: int) -> int:
        return self._registers[self._base + offset]
