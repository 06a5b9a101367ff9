"""The emulated controller's serial port, and the clock that drives it."""

import os
import select
import threading
import time
import tty
from contextlib import suppress

from sim_backend.emulators.grbl.firmware import TICK_S, Firmware, Flavour
from sim_backend.emulators.grbl.mechanism import Mechanism


class GrblEmulator:
    """Serves ``port`` until closed, with factory settings. Hold ``lock`` to meddle with it."""

    def __init__(self, flavour: Flavour, mechanism: Mechanism, speedup: float = 1.0) -> None:
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self.port = os.ttyname(self._theirs)
        self.mechanism, self.speedup = mechanism, speedup
        self.firmware = Firmware(flavour, mechanism, self.say)
        self.heard = bytearray()
        self.lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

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

    def _serve(self) -> None:
        owed_s, then = 0.0, time.monotonic()
        while not self._closing.is_set():
            readable, _, _ = select.select([self._ours], [], [], TICK_S)
            now = time.monotonic()
            # A stalled host must not turn into a leap in which a whole move passes unseen.
            owed_s, then = owed_s + min(now - then, 2 * TICK_S) * self.speedup, now
            with self.lock:
                for byte in os.read(self._ours, 4096) if readable else b"":
                    self.heard.append(byte)
                    self.firmware.receive(byte)
                while owed_s >= TICK_S and self.firmware.busy:
                    self.firmware.tick()
                    owed_s -= TICK_S
                owed_s = min(owed_s, TICK_S)
