"""A recent sum in detail: ``sample.json`` and ``spectrum.json``, each replaced as a run goes on."""

import math
import time
from pathlib import Path
from typing import Any

from testbed.records.run_folder import FORMAT_VERSION, write_json

_EVERY_S = 1.0


class Snapshots:
    """Often enough to watch, and too seldom to slow quick rounds."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._due_s = -math.inf

    def offer(self, latest: dict[str, dict[str, Any] | None], last: bool) -> None:
        if last or time.monotonic() >= self._due_s:
            for name, content in latest.items():
                if content:
                    path = self._folder / f"{name}.json"
                    write_json(path, {"format_version": FORMAT_VERSION} | content)
            self._due_s = time.monotonic() + _EVERY_S
