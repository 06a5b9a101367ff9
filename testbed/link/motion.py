"""Whether the channel itself changes within a round, as when devices walk, and how fast.

A fault leaves the next sounding as the last one was, and a moving channel does not. So a repeated
sounding tells them apart. The link takes nobody's word for a speed.
"""

from typing import Any

import numpy as np

from testbed.core.units import Array
from testbed.modem.sounding import Estimates

_CHANGED = 0.075**2
"""Of a response's power. Turning a radio's gain moves it by less."""
_SURE = 16.0
_WITNESSES = 2
_CALM_SHOTS = 16
"""After so many in a row with all their gains right, the channel counts as still again."""
_MEMORY = 0.7
_MOST_CHANGE = 1.6


class Motion:
    def __init__(self) -> None:
        self._witnesses = self._credit = 0
        self._earlier: tuple[int, Array | None, Estimates] | None = None
        self.rate = 0.0
        """The mean squared change of a channel in a short time, over its mean power and the time
        squared. In Clarke's model that is (2 pi f_d)^2 / 2."""

    @property
    def moves(self) -> bool:
        return self._credit > 0

    def note_sounding(self, round_index: int, beam: Array | None, estimates: Estimates) -> None:
        """By magnitudes, which no oscillator or stream can change."""
        earlier, self._earlier = self._earlier, (round_index, beam, estimates)
        if earlier is None or earlier[0] != round_index or earlier[1] is not beam:
            return
        before = earlier[2]
        changes = np.mean((np.abs(estimates.responses) - np.abs(before.responses)) ** 2, axis=-1)
        least = _CHANGED * estimates.gains * before.gains
        least = np.maximum(least, _SURE * (estimates.error_powers + before.error_powers))
        changed = (changes > least) & (estimates.heard * before.heard > 0)
        self._witnesses = self._witnesses + int(changed.sum()) if changed.any() else 0
        if self._witnesses >= _WITNESSES:
            self._credit = _CALM_SHOTS

    def note_checks(self, checks: Array, fades: Array, span_s: float, calm: bool) -> None:
        """``fades`` are the senders' powers in the sounding, as shares of their means."""
        change = min(float(np.mean(np.abs(checks[1] - checks[0]) ** 2 * fades)), _MOST_CHANGE)
        rate = change / (1 - change / 2) / span_s**2
        self.rate = _MEMORY * self.rate + (1 - _MEMORY) * rate if self.rate else rate
        self._credit = self._credit - 1 if calm else _CALM_SHOTS

    def state(self) -> dict[str, Any]:
        return {"witnesses": self._witnesses, "credit": self._credit, "rate": self.rate}

    def restore(self, state: dict[str, Any]) -> None:
        self._witnesses, self._credit, self.rate = (
            state["witnesses"],
            state["credit"],
            state["rate"],
        )
