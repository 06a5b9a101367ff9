"""Whether the channel fades, as far as the soundings tell. The link takes nobody's word for it."""

from typing import Any

import numpy as np

from testbed.core.units import Array
from testbed.modem.sounding import Estimates

_STEADY = 0.1
_NOISE_SIGMAS = 3.0
_RULED_OUT = 1e-4


class FadingEvidence:
    """A channel is taken to fade as badly as Rayleigh's does, until its gains have kept to the
    survey's too often for that. One that strays settles it."""

    def __init__(self) -> None:
        self._strayed = False
        self._chance = 1.0
        """That fading would have left every gain so far where the survey found it."""
        self._round = 0

    @property
    def still(self) -> bool:
        return self._chance < _RULED_OUT

    def note(self, round_index: int, estimates: Estimates, mean_gains: Array) -> None:
        """A fade holds through its round, so only the round's first sounding counts."""
        if self._strayed or round_index == self._round:
            return
        self._round, heard = round_index, estimates.heard > 0
        means = mean_gains[heard]
        margins = _STEADY + _NOISE_SIGMAS * np.sqrt(estimates.error_powers[heard]) / means
        self._strayed = bool(np.any(abs(estimates.gains[heard] / means - 1) > margins))
        within = np.exp(-(np.maximum(1 - margins, 0) ** 2)) - np.exp(-((1 + margins) ** 2))
        self._chance = 1.0 if self._strayed else self._chance * float(np.prod(within))

    def odds_below(self, shares: Array) -> Array:
        """That fades have taken the gains below these shares of their rms."""
        return self._chance * (1 - np.exp(-(shares**2)))

    def state(self) -> list[Any]:
        return [self._strayed, self._chance]

    def restore(self, state: list[Any]) -> None:
        self._strayed, self._chance = state
