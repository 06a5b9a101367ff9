"""Following ``rounds.jsonl``: each line is read once, and memory does not grow with the run."""

import codecs
import time
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from testbed.watch.curves import Curves, Line

LATEST_ROUNDS = 200
_MOST_NOTES = 100
_BATCH_BYTES = 2**21
_DECODER = msgspec.json.Decoder(Line)


class History:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._forget()

    def read_on(self, for_s: float) -> float:
        """Take in new lines for about so long. Returns the share of the file that is known."""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self.bytes_read - len(self._last_text))
            if file.read(len(self._last_text)) != self._last_text:  # It is another file now.
                self._forget()
                file.seek(0)
            until_s = time.monotonic() + for_s
            while self._read_batch(file):
                if time.monotonic() > until_s:
                    return self.bytes_read / file.seek(0, 2)
        return 1.0

    def latest_curves(self) -> Curves:
        curves = Curves(min((line.round for line in self.latest), default=1))
        curves.add(list(self.latest))
        return curves

    def _forget(self) -> None:
        self.curves = Curves()
        self.latest: deque[Line] = deque(maxlen=LATEST_ROUNDS)
        self.metrics: dict[str, float | None] = {}
        """Of the latest round that was tested."""
        self.notes: deque[tuple[int, str]] = deque(maxlen=_MOST_NOTES)
        self.counts: Counter[str] = Counter()
        self.bytes_read, self._last_text = 0, b""

    def _read_batch(self, file: BinaryIO) -> bool:
        """A line without its end is still being written, and waits."""
        texts = file.readlines(_BATCH_BYTES)
        whole = [text for text in texts if text.endswith(b"\n")]
        lines = []
        for text in filter(bytes.strip, whole):
            try:
                lines.append(_DECODER.decode(text.removeprefix(codecs.BOM_UTF8)))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                after = self.latest[-1].round if self.latest else 0
                self._note(after + 1, "a line of rounds.jsonl is unreadable")
            else:
                self._count(lines[-1])
        self.curves.add(lines)
        self.bytes_read += sum(map(len, whole))
        self._last_text = whole[-1] if whole else self._last_text
        return bool(whole) and len(whole) == len(texts)

    def _count(self, line: Line) -> None:
        self.latest.append(line)
        self.metrics = line.tested or self.metrics
        for repeat in line.repeats or ():
            self.counts["repeats"] += 1
            self._note(line.round, f"shot repeated: {repeat}")
        for event in line.events or ():
            self._note(line.round, event)
        if line.cause:
            self._note(line.round, f"kept although it failed its checks: {line.cause}")
        if line.absent:
            self.counts["incomplete"] += 1
        if line.compression_error_db is not None:
            self.counts["compressed"] += 1

    def _note(self, index: int, text: str) -> None:
        self.counts["notes"] += 1
        self.notes.append((index, text))
