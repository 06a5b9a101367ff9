"""The conversation with a GRBL controller: one line at a time, so its buffer never overflows."""

import errno
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

import serial

from testbed.core.errors import BenchError
from testbed.drivers.grbl_replies import (
    Alarm,
    Banner,
    Booting,
    Error,
    Message,
    Modes,
    Ok,
    Reply,
    Status,
    Version,
    parse,
)
from testbed.drivers.grbl_start import Start, require_recent

REPLY_S = 5.0
_RESET, _FULL_RAPIDS = b"\x18", b"\x95"
_READ_EVERY_S = 0.005
# On native USB, grblHAL greets 0.2 s after the port opens, whatever it is doing.
_USB_GREETS_BY_S = 0.3
_STATUS_EVERY_S = 0.2
_MAX_LINE_BYTES = 1024
_Answer = TypeVar("_Answer", Version, Modes)


class Refused(BenchError):
    """The controller answered a line with an error."""


class GrblLink:
    """One thread talks; any may ``halt``. After that nothing is sent until ``resume``."""

    def __init__(self, port: str, baud: int) -> None:
        try:
            self._serial = serial.Serial(
                port, baud, timeout=0, write_timeout=REPLY_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            number = getattr(error, "errno", None)
            reason = os.strerror(number) if number else str(error)
            raise BenchError(
                "another program holds the port; end it first"
                if number == errno.EWOULDBLOCK
                else f"{reason}; check stage.port, the cable, and that you may open the port"
            ) from error
        self._writing = threading.RLock()
        self._pending = b""
        self._opened_at, self._asked_at = time.monotonic(), 0.0
        self.halted = False

    def halt(self) -> None:
        """A soft reset stops the motors at once, in homing too, which a feed hold does not."""
        with self._writing, suppress(OSError):
            self.halted = True
            self._serial.write(_RESET)

    def resume(self) -> Version:
        """Reset the controller, since after a limit alarm it hears nothing else, and get in step.

        Its greeting may come late, twice, changed or not at all, so it is asked who it is until
        it answers. The answer to a second question then marks the end of all repeated answers.
        """
        self.halted = False
        start = Start(REPLY_S)
        for reply in self._replies(0):
            start.note(reply)
        self._send(_RESET)
        # Silence may be a boot loader, which stays for as long as it is spoken to.
        for reply in map(start.note, self._replies(REPLY_S / 2)):
            if not isinstance(reply, Status):
                break
        while start.awaited:
            if version := self._ask("$I", Version, start):
                require_recent(version.release)
                time.sleep(max(0, self._opened_at + _USB_GREETS_BY_S - time.monotonic()))
                if self._ask("$G", Modes, start):
                    return version
        raise start.failure()

    def restore_speed(self) -> None:
        """grblHAL may keep another program's override through a reset."""
        self._send(_FULL_RAPIDS)

    def command(self, line: str, timeout_s: float = REPLY_S) -> list[Reply]:
        """Send a line, and return what is said before its ``ok``."""
        # A controller that restarted since the last line would take this one from a wrong origin.
        for reply in self._replies(0):
            _require_calm(reply)
        self._send(f"{line}\n".encode())
        said: list[Reply] = []
        for reply in self._replies(timeout_s):
            if isinstance(reply, Alarm):
                raise BenchError(f"{reply}{_complaints(said)}")
            _require_calm(reply)
            if isinstance(reply, Error):
                raise Refused(f"it refused '{line}' with {reply}{_complaints(said)}")
            if isinstance(reply, Ok):
                return said
            said.append(reply)
        raise BenchError(f"no answer to '{line}' in {timeout_s:.0f} s")

    def startup_log(self) -> list[str]:
        """FluidNC's messages from its last start, which ``command`` would take for a restart."""
        self._send(b"$SS\n")
        texts: list[str] = []
        for reply in self._replies(REPLY_S):
            if isinstance(reply, Ok | Error):
                return texts
            if isinstance(reply, Message):
                texts.append(reply.text)
        raise BenchError(f"no answer to '$SS' in {REPLY_S:.0f} s")

    def status(self) -> Status:
        time.sleep(max(0, self._asked_at + _STATUS_EVERY_S - time.monotonic()))
        self._send(b"?")
        self._asked_at = time.monotonic()
        for reply in self._replies(REPLY_S):
            _require_calm(reply)
            if isinstance(reply, Status):
                return reply
        raise BenchError(f"no status report in {REPLY_S:.0f} s")

    def close(self) -> None:
        with self._writing:
            self.halt()
            self._serial.close()

    def _ask(self, line: str, kind: type[_Answer], start: Start) -> _Answer | None:
        """The answer, or None if the question may have been lost in a restart."""
        self._send(f"{line}\n".encode())
        answer = None
        for reply in map(start.note, self._replies(REPLY_S / 5)):
            if isinstance(reply, kind):
                answer = reply
            elif answer and isinstance(reply, Ok):
                return answer
            elif isinstance(reply, Banner):
                break
        return None

    def _send(self, data: bytes) -> None:
        with self._writing:
            self._require_running()
            self._serial.write(data)

    def _require_running(self) -> None:
        if self.halted:
            raise BenchError("it was stopped")

    def _replies(self, timeout_s: float) -> Iterator[Reply]:
        """Lines as they arrive, for this long. Those that have arrived come in any case."""
        deadline = time.monotonic() + timeout_s
        while True:
            last = time.monotonic() >= deadline
            with self._writing:
                self._require_running()
                self._pending += self._serial.read(self._serial.in_waiting)
            while b"\n" in self._pending:
                line, _, self._pending = self._pending.partition(b"\n")
                yield parse(line)
            self._pending = self._pending[-_MAX_LINE_BYTES:]
            if last:
                return
            time.sleep(_READ_EVERY_S)


def _require_calm(reply: Reply) -> None:
    if isinstance(reply, Alarm):
        raise BenchError(str(reply))
    if isinstance(reply, Banner | Booting):
        raise BenchError("the controller restarted")


def _complaints(said: list[Reply]) -> str:
    """FluidNC gives its reason before its code."""
    texts = [each.text for each in said if isinstance(each, Message)]
    return "".join(f", saying {text[4:].strip()!r}" for text in texts if text.startswith("ERR:"))
