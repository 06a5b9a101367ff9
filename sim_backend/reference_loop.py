"""How a B200mini follows an external 10 MHz: it has no analog loop, and steers its own crystal.

Ten times a second its FPGA counts, in steps of 5 ns, how far the crystal is from the reference,
and moves a DAC by an amount that grows quickly with that count. Within one step it sees nothing,
so the crystal hunts by a step or two. That is a dozen turns of a 2.4 GHz carrier.
"""

import math

import numpy as np

from testbed.core.seeds import generator
from testbed.core.units import Array

_UPDATE_S = 0.1
_COUNT_S = 5e-9
_PULL_PER_DAC_STEP = 15e-6 / 2**16
_MOST_DOUBLINGS = 7
_CRYSTAL_WANDER = 1e-9
"""Its frequency's rms change over a second. An assumption; the loop hunts without it, too."""
_SETTLING_UPDATES = 100


class ReferenceLoop:
    """A function of the seed and the time alone. It has settled by time 0."""

    def __init__(self, seed: int, radio: int) -> None:
        self._rng = generator(seed, "reference loop", radio)
        self._frequency_error = _PULL_PER_DAC_STEP * self._rng.random()
        self._leads_s = [0.0, _COUNT_S * self._rng.random()]

    def lead_s(self, times_s: Array) -> Array:
        """How far the radio's clock is ahead of the reference."""
        updates = np.maximum(times_s / _UPDATE_S, 0) + _SETTLING_UPDATES
        first, last = int(updates.min()), int(updates.max()) + 1
        while len(self._leads_s) <= last:
            self._update()
        return np.interp(updates, np.arange(first, last + 1), self._leads_s[first : last + 1])

    def _update(self) -> None:
        before, now = (math.floor(lead_s / _COUNT_S) for lead_s in self._leads_s[-2:])
        error = now + (now - before)
        self._frequency_error -= _PULL_PER_DAC_STEP * (error << min(abs(error), _MOST_DOUBLINGS))
        self._frequency_error += _CRYSTAL_WANDER * math.sqrt(_UPDATE_S) * self._rng.normal()
        self._leads_s.append(self._leads_s[-1] + self._frequency_error * _UPDATE_S)
