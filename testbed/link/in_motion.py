"""Judging the shots of one segment while the channel moves: gains that are off are no fault."""

from typing import NamedTuple

import numpy as np

from testbed.core.units import Array, db
from testbed.link import causes
from testbed.link.access import AirAccess
from testbed.link.aged import AgedCombination
from testbed.link.layout import Layout
from testbed.link.sounder import Sounder
from testbed.link.state import LinkState
from testbed.modem.checks import ABSENT_BELOW
from testbed.modem.mixing import Mixer
from testbed.net import messages as m

_BENEATH_NOISE = 0.25
"""An error of this share of the noise adds 1 dB to it, and is not worth a repeat."""
_MOST_NOISE = 0.3
"""Of the sum's power. A mix that weighed more would shrink the sum, and with it the step."""


class Outcome(NamedTuple):
    grid: Array
    error: float
    """As a share of the sum's power."""
    noise_gain: float
    problems: list[str]
    remedy: str
    may_repeat: bool
    """Under the same sounding."""


class InMotion:
    def __init__(
        self, link: LinkState, sounder: Sounder, layout: Layout, access: AirAccess
    ) -> None:
        self._link, self._motion, self._layout, self._access = link, sounder.motion, layout, access
        estimates, devices = layout.sounding.estimates, layout.devices
        self._fades = (estimates.gains / sounder.mean_gains)[devices] ** 2
        self._noise = min(layout.noise.power / (layout.power or 1.0), 1.0)
        centred = estimates.responses * link.ofdm.delay_ramp(-estimates.delays_samples)
        mixer = Mixer(layout.shares, min(self._noise, _MOST_NOISE), access.real)
        self._together = AgedCombination(mixer, 1 / layout.check_snrs, centred[devices])
        self._grids: list[Array] = []
        self._unheard = np.ones(len(devices), bool)

    def add(self, grid: Array, frame: m.DataFrame, checks: Array, calm: bool) -> Outcome:
        """Energies are not mixed: they add with the gains that they have, as in the air.

        One shot cannot tell a silent radio from a deep fade. After two, a sounding has to.
        """
        link, span = self._link, frame.symbols + frame.check_symbols
        self._motion.note_checks(checks, self._fades, span * link.symbol_s, calm)
        self._unheard &= np.abs(checks).max(axis=0) < ABSENT_BELOW
        error, gain, raised = 0.0, 1.0, 0.0
        if self._access.coherent:
            self._grids.append(grid)
            self._together.add(checks, self._motion.rate * (span * link.symbol_s) ** 2)
            along = (np.arange(frame.symbols) + (frame.check_symbols + 1) / 2) / span
            weights = self._together.weights(along).astype(np.complex64)
            grid = np.einsum("sj,jsk->sk", weights, self._grids)
            error, gain = self._together.judged()
            raised = max(gain - 1, 0) * self._noise / (1 + self._access.real)
        if self._unheard.any():
            problems = [f"device {k} was absent" for k in self._layout.devices[self._unheard]]
            remedy = causes.of_faults(link, {"absent"}, 0.0)
            return Outcome(grid, error, gain, problems, remedy, len(self._grids) == 1)
        if error + raised > max(link.modem.check_tolerance**2, _BENEATH_NOISE * self._noise):
            problem = f"the channel's ageing added an error of {db(error + raised):.0f} dB"
            return Outcome(grid, error, gain, [problem], causes.of_motion(link), True)
        return Outcome(grid, error, gain, [], "", False)
