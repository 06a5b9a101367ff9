"""What a hosted program and its vendor's library write. It outlives the program."""

import os
import re
import tempfile
import threading
from collections import deque

MAX_BYTES = 2**20
"""Of a longer log, the start and the end are kept."""

_SHOWN_LINES = 6
_SHOWN_CHARACTERS = 300
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ALARMING = re.compile(r"warn|error|fatal|fail|unable|cannot|could not", re.IGNORECASE)
_CHATTER = re.compile(r"\[(INFO|DEBUG|TRACE)\]| :(info|debug): |^[LUODS]+$")
"""UHD also writes one letter for each late, lost or dropped packet."""

_recent: "deque[VendorLog]" = deque(maxlen=64)


class VendorLog:
    def __init__(self, name: str) -> None:
        self.name = name
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._kept = ""
        self._lock = threading.RLock()
        _recent.append(self)

    def mark(self) -> int:
        """Where the next line will start."""
        with self._lock:
            return 0 if self.file.closed else os.fstat(self.file.fileno()).st_size

    def add(self, text: str) -> None:
        with self._lock:
            if not self.file.closed:
                self.file.write(f"{text}\n".encode(errors="replace"))

    def text(self, since: int = 0) -> str:
        with self._lock:
            if self.file.closed:
                return self._kept
            file, end, half = self.file.fileno(), self.mark(), MAX_BYTES // 2
            if end - since <= MAX_BYTES:
                content = os.pread(file, end - since, since)
            else:
                gap = f"\n[{end - since - MAX_BYTES} bytes are left out]\n".encode()
                content = os.pread(file, half, since) + gap + os.pread(file, half, end - half)
        return _COLOUR.sub("", content.decode(errors="replace"))

    def last_lines(self, since: int, only_alarming: bool) -> str:
        """To go under an error message."""
        lines = [line.rstrip() for line in self.text(since).splitlines() if line.strip()]
        lines = [line for line in lines if not _CHATTER.search(line)]
        if only_alarming:
            lines = [line for line in lines if _ALARMING.search(line)]
        shown = list(dict.fromkeys(reversed(lines)))[:_SHOWN_LINES]
        return "".join(f"\n  | {line[:_SHOWN_CHARACTERS]}" for line in reversed(shown))

    def close(self) -> None:
        with self._lock:
            self._kept = self.text()
            self.file.close()


def take_logs() -> dict[str, str]:
    """By radio, the logs of the programs that this process has hosted since it last asked."""
    logs: dict[str, str] = {}
    while _recent:
        log = _recent.popleft()
        if text := log.text():
            logs[log.name] = logs.get(log.name, "") + text
    return logs
