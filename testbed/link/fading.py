"""How badly the channel fades, as the soundings tell. The link takes nobody's word for it."""

import math

import numpy as np
from scipy.special import i0e

from testbed.core.units import Array
from testbed.modem.sounding import Estimates

_RICIAN_KS = np.array([0, 1, 2, 4, 8, 16, 40, 100, math.inf])
_UNSTEADY = 0.003
"""Of a gain's power: what the radios themselves may scatter, as their gains are turned."""
_RULED_OUT = math.log(1e-4)


class FadingEvidence:
    """Each of some Rician factors gains the log-likelihood of the gains that are heard."""

    def __init__(self) -> None:
        self._scores = np.zeros(len(_RICIAN_KS))
        self._round = 0

    @property
    def rician_k(self) -> float:
        """The worst fading that is not ruled out: Rayleigh's at first, and infinite for none."""
        return float(_RICIAN_KS[np.argmax(self._scores > self._scores.max() + _RULED_OUT)])

    def note(self, round_index: int, estimates: Estimates, mean_gains: Array) -> None:
        """A fade holds through its round, so only the round's first sounding counts."""
        if round_index == self._round:
            return
        self._round, heard = round_index, estimates.heard > 0
        gains = estimates.gains[heard] / mean_gains[heard]
        faded = 1 / (_RICIAN_KS[:, None] + 1)
        steady = np.sqrt(1 - faded)
        scatter = faded + _UNSTEADY + estimates.error_powers[heard] / mean_gains[heard] ** 2
        densities = np.log(i0e(2 * gains * steady / scatter) / scatter)
        self._scores += np.sum(densities - (gains - steady) ** 2 / scatter, axis=1)

    def state(self) -> list[float]:
        return self._scores.tolist()

    def restore(self, state: list[float]) -> None:
        self._scores = np.array(state)
