"""The emulated controller's serial port, and the clock that drives it."""

import fcntl
import os
import sched
import select
import struct
import termios
import threading
import time
import tty
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from sim_backend.emulators.grbl.firmware import Grbl
from sim_backend.emulators.grbl.fluidnc import FluidNc
from sim_backend.emulators.grbl.grbl09 import Grbl09
from sim_backend.emulators.grbl.grblhal import GrblHal
from sim_backend.emulators.grbl.mechanism import Mechanism
from sim_backend.emulators.grbl.motors import TICK_S

Flavour = Literal["grbl", "grbl09", "grblhal", "fluidnc"]
_FIRMWARES = {"grbl": Grbl, "grbl09": Grbl09, "grblhal": GrblHal, "fluidnc": FluidNc}


class GrblEmulator:
    """Serves ``port`` until closed. Hold ``lock`` to meddle with it.

    It comes from another machine unless ``used`` is false. ``speedup`` hastens its motions, but
    not its boot or its greetings, which race with the host's own clock.
    """

    def __init__(
        self, flavour: Flavour, mechanism: Mechanism, speedup: float = 1.0, used: bool = True
    ) -> None:
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        # A pseudo-terminal has no DTR. Packet mode shows the flush with which a host opens it.
        fcntl.ioctl(self._ours, termios.TIOCPKT, struct.pack("i", 1))
        self.port = os.ttyname(self._theirs)
        self.mechanism, self.speedup = mechanism, speedup
        self._timers = sched.scheduler(delayfunc=lambda _s: None)
        self.firmware = _FIRMWARES[flavour](mechanism, self.say, self._later)
        if used:
            self.firmware.leave_used()
        self.firmware.power_on()
        self.heard = bytearray()
        self.lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @property
    def unread_bytes(self) -> int:
        """What has reached the host's end, and waits there."""
        return int(struct.unpack("i", fcntl.ioctl(self._theirs, termios.FIONREAD, bytes(4)))[0])

    def say(self, line: str) -> None:
        with suppress(BlockingIOError):
            os.write(self._ours, f"{line}\r\n".encode())

    def close(self) -> None:
        """Like pulling the cable."""
        if not self._closing.is_set():
            self._closing.set()
            self._thread.join()
            os.close(self._ours)
            os.close(self._theirs)

    def _later(self, delay_s: float, action: Callable[[], None]) -> None:
        self._timers.enter(delay_s, 0, action)

    def _serve(self) -> None:
        owed_s, then = 0.0, time.monotonic()
        while not self._closing.is_set():
            readable, _, _ = select.select([self._ours], [], [], TICK_S)
            now = time.monotonic()
            # A stalled host must not turn into a leap in which a whole move passes unseen.
            owed_s, then = owed_s + min(now - then, 2 * TICK_S) * self.speedup, now
            with self.lock:
                if readable:
                    self._take(os.read(self._ours, 4096))
                self._timers.run(blocking=False)
                while owed_s >= TICK_S and self.firmware.busy:
                    self.firmware.tick()
                    owed_s -= TICK_S
                owed_s = min(owed_s, TICK_S)

    def _take(self, packet: bytes) -> None:
        if packet[0] & termios.TIOCPKT_FLUSHREAD:
            self.firmware.port_opened()
        for byte in packet[1:]:
            self.heard.append(byte)
            self.firmware.receive(byte)
