"""Check pilots: pre-equalised, at the head and tail of each data shot.

Each participant has resource elements of its own, spread over the band. What the server reads
there is 1 for an aligned device, 0 for a silent one, exp(j phi) after a phase jump, and about 0.3
after a slip of one sample.
"""

import math
from dataclasses import dataclass

import numpy as np

from testbed.core.seeds import generator
from testbed.core.units import Array, phasors
from testbed.modem.ofdm import Ofdm, pilots

_TARGET_SNR = 200.0
_MIN_ELEMENTS = 8
_MAX_SYMBOLS_FOR_SNR = 16
_NOISE_SIGMAS = 4.0
_USUAL_IMAGES = 3e-4
ABSENT_BELOW = 0.15
_SLIPPED_BELOW = 0.7


def symbols_needed(ofdm: Ofdm, participants: int, snr: float) -> int:
    """Symbols at each end for every check to stand 23 dB above noise, at this SNR a subcarrier."""
    for_snr = min(math.ceil(_TARGET_SNR / (snr * ofdm.width)), _MAX_SYMBOLS_FOR_SNR)
    return max(for_snr, math.ceil(_MIN_ELEMENTS * participants / ofdm.width))


def check_snrs(ofdm: Ofdm, amplitudes: Array, noise_power: float, ripple: Array) -> Array:
    """Of one symbol of each participant's pilots, amid noise, the others' images and its nulls."""
    images = _USUAL_IMAGES * float(amplitudes @ amplitudes)
    return ofdm.width / ((noise_power + images) / amplitudes**2 + len(amplitudes) * ripple)


def check_limits(error_powers: Array, tolerance: float) -> Array:
    return np.maximum(tolerance, _NOISE_SIGMAS * np.sqrt(error_powers))


def headroom(ofdm: Ofdm, participants: int) -> float:
    """The share of its full amplitude at which a participant's checks do not clip.

    With more participants than subcarriers, its energy falls in a few of the symbols.
    """
    return math.sqrt(min(ofdm.width / participants, 1))


class CheckPilots:
    """One shot's pilots. A participant puts a whole symbol's energy on its own elements."""

    def __init__(self, ofdm: Ofdm, shot_id: int, participants: int, symbols: int) -> None:
        self.symbols = symbols
        self._participants = participants
        elements = symbols * ofdm.width
        # Each run of neighbouring elements is shuffled on its own: even spread, with no period.
        runs = np.tile(np.arange(participants), (-(-elements // participants), 1))
        order = generator(shot_id, "check owners").permuted(runs, axis=1).ravel()[:elements]
        self._owners = order.reshape(ofdm.width, symbols).T
        self._values = pilots("check", shot_id, (2, symbols, ofdm.width))

    def grids(self, slot: int) -> Array:
        """A participant's head and tail, ``[2, symbols, subcarriers]``."""
        return self._values * (self._owners == slot) * math.sqrt(self._participants)

    def read(self, grid: Array) -> tuple[Array, Array]:
        """Split a frame into its data, with the common phase removed, and the checks as they
        arrived, complex ``[2, participants]``."""
        ends = np.array([grid[: self.symbols], grid[-self.symbols :]]) * self._values.conj()
        owners = self._owners.ravel()
        sums = [
            np.bincount(owners, end.real.ravel()) + 1j * np.bincount(owners, end.imag.ravel())
            for end in ends
        ]
        checks = np.array(sums) / np.bincount(owners) / math.sqrt(self._participants)
        head, tail = checks.sum(axis=1)
        data = grid[self.symbols : -self.symbols]
        along = (np.arange(len(data)) + (self.symbols + 1) / 2) / (len(data) + self.symbols)
        phases = np.angle(head) + along * np.angle(tail * head.conjugate())
        return data * phasors(-phases)[:, None], checks


@dataclass(frozen=True)
class Verdict:
    faults: dict[int, str]
    """What is wrong with each slot that failed."""
    misalignment: float
    """The mean squared error of the checks, less what their noise explains."""


def judge(checks: Array, error_powers: Array, tolerance: float) -> Verdict:
    """Hold checks ``[2, participants]``, scaled to be 1, to a tolerance or to their own noise."""
    common = np.exp(1j * np.angle(checks.sum(axis=1, keepdims=True)))
    # The median finds the majority's phase, so that one stray device does not accuse the others.
    majority = np.exp(1j * np.median(np.angle(checks / common), axis=1, keepdims=True))
    errors = np.abs(checks / common - 1)
    limits = check_limits(error_powers, tolerance)
    failed = (errors > limits).any(axis=0)
    strays = (np.abs(checks / (common * majority) - 1) > limits).any(axis=0)
    faults = {}
    for slot in np.flatnonzero(strays if failed.any() and strays.any() else failed):
        size = np.abs(checks[:, slot]).min()
        turned = np.abs(np.angle(checks / common))[:, slot].max()
        grown = np.abs(np.abs(checks[:, slot]) - 1).max()
        kind = "out of phase" if turned >= grown else "off in gain"
        kind = "slipped" if size < _SLIPPED_BELOW else kind
        faults[int(slot)] = "absent" if size < ABSENT_BELOW else kind
    return Verdict(faults, max(float(np.mean(errors**2 - error_powers)), 0.0))
