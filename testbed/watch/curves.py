"""The numbers of rounds' lines that the page draws."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from testbed.core.config.experiment import MAX_DEVICES, MAX_ROUNDS
from testbed.records.round_line import RoundLine
from testbed.watch.envelope import Envelope

MOST_METRICS = 12
PER_DEVICE = ("level_db", "phase_deg", "frequency_hz")
_SCALARS = (
    "loss",
    "aggregation_nmse_db",
    "channel_nmse_db",
    "floor_db",
    "checked_error_db",
    "checked_floor_db",
)
_Gauged = Annotated[list[float | None], Meta(max_length=MAX_DEVICES)] | None


class Line(RoundLine):
    round: Annotated[int, Meta(ge=1, le=MAX_ROUNDS)]
    floor_db: float | None = None
    checked_error_db: float | None = None
    checked_floor_db: float | None = None
    compression_error_db: float | None = None
    level_db: _Gauged = None
    phase_deg: _Gauged = None
    frequency_hz: _Gauged = None
    shots: int | None = None
    cause: str | None = None

    @property
    def tested(self) -> dict[str, float | None]:
        return self.metrics or ({} if self.accuracy is None else {"accuracy": self.accuracy})


class Curves:
    """An envelope for each quantity that any round has. A metric's is ``metrics.NAME``."""

    def __init__(self, first_round: int = 1) -> None:
        self._first = first_round
        self._envelopes: dict[str, Envelope] = {}
        self._metrics: list[str] = []

    def add(self, lines: Sequence[Line]) -> None:
        for name, rows in self._quantities(lines):
            if kept := [at for at, row in enumerate(rows) if row and row.count(None) < len(row)]:
                if name not in self._envelopes:
                    self._envelopes[name] = Envelope(len(rows[kept[0]]), self._first)
                envelope = self._envelopes[name]
                if kept := [at for at in kept if len(rows[at]) == envelope.curves]:
                    values = np.array([rows[at] for at in kept], float)
                    envelope.add(np.array([lines[at].round for at in kept]), values)

    def drawn(self, devices: slice) -> dict[str, Any]:
        return {
            name: envelope.drawn(devices if name in PER_DEVICE else slice(None))
            for name, envelope in self._envelopes.items()
        }

    def _quantities(self, lines: Sequence[Line]) -> Iterator[tuple[str, list[Any]]]:
        for name in _SCALARS:
            yield name, [[getattr(line, name)] for line in lines]
        for name in (*PER_DEVICE, "positions_m"):
            yield name, [getattr(line, name) for line in lines]
        yield "repeats", [line.repeats is not None and [len(line.repeats)] for line in lines]
        tested = [line.tested for line in lines]
        names = dict.fromkeys([*self._metrics, *(name for each in tested for name in each)])
        self._metrics = list(names)[:MOST_METRICS]
        for name in self._metrics:
            yield f"metrics.{name}", [[each.get(name)] for each in tested]
