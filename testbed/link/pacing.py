"""How long a data shot is, and how long the pilots that refresh its phases, from the tracker.

Longer pilots give better frequencies, and shorter shots stray less, but both cost airtime. Twice
the airtime could halve a sum's error by repeating it, so the choice is the one with the least
product of airtime and error.
"""

import math
from dataclasses import dataclass

import numpy as np

from testbed.core.config.bench import Modem
from testbed.core.units import Array
from testbed.link.kalman import FREQUENCY, PHASE, Belief, Reading
from testbed.modem.mixing import expected_error

MOST_PILOT_SYMBOLS = 22
_PILOT_SYMBOLS = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, MOST_PILOT_SYMBOLS])
_CUTS = np.array([1, 1.5, 2, 3, 4, 6, 8])
_LEAST_SYMBOLS = 8
MOST_TURN_RAD = 0.5
"""Its deviation over a shot. With more, the checks at the ends would miss whole turns."""
_ALIASED = 10.0
WITHIN = np.array([0.113, 0.5, 0.887])
_QUADRATURE = np.array([5, 8, 5]) / 18
"""Gauss's places and weights for a mean over a shot."""
_MOST_CHANGE = 0.75
"""Squared, over a shot. The line between its ends then errs by -21 dB."""
_NEGLIGIBLE = 1 / 32
"""Of the error that the checks tolerate. Less than this is not worth airtime."""


@dataclass(frozen=True)
class Pace:
    spans: list[range]
    """The payload's symbols in each shot."""
    pilot_symbols: int = 0
    """At each end of the shot that refreshes the phases; 0 if there is none."""


@dataclass(frozen=True)
class Outlook:
    """Arrays have a value for each radio that sends."""

    belief: Belief
    """One loop after the sounding."""
    levels: Array
    shares: Array
    """Of the sum's power."""
    snrs: Array
    """Of one symbol of its pilots."""
    loop_s: float
    symbol_s: float
    real: bool


def spans_of(symbols: int, shots: int) -> list[range]:
    size = math.ceil(symbols / shots)
    return [range(start, min(start + size, symbols)) for start in range(0, symbols, size)]


def fewest_shots(modem: Modem, symbols: int, symbol_s: float) -> int:
    return math.ceil(symbols / max(modem.coherence_s // symbol_s, 1))


def pace_for(
    modem: Modem, outlook: Outlook, symbols: int, overhead: int, least_pilots: int
) -> Pace:
    """``overhead`` is a shot's sounding and checks. Without ``least_pilots``, none are sent."""
    symbol_s, belief = outlook.symbol_s, outlook.belief
    counts = _counts(fewest_shots(modem, symbols, symbol_s), symbols)
    pilots, wait_s = np.zeros(1, int), np.zeros(1)
    if least_pilots:
        pilots = np.unique(np.maximum(_PILOT_SYMBOLS, least_pilots))
        noise, nothing = 1 / (2 * np.outer(pilots, outlook.snrs)), np.zeros(1)
        reading = Reading.of_ends(nothing, nothing, noise, symbol_s * pilots[:, None])
        belief, wait_s = (
            belief.given(reading, outlook.levels),
            outlook.loop_s + symbol_s * pilots,
        )
    lengths_s = symbols / counts * symbol_s
    times_s = np.multiply.outer(WITHIN, lengths_s)[..., None] + wait_s
    during = belief.after(times_s[..., None], outlook.levels)
    errors = expected_error(during.variance(PHASE), outlook.shares, outlook.real)
    errors = np.tensordot(_QUADRATURE, errors, 1)
    turns = np.sqrt(during.variance(FREQUENCY)[1].max(axis=-1)) * lengths_s[:, None]
    errors += _ALIASED * np.maximum(turns / MOST_TURN_RAD - 1, 0)
    airtimes = symbols + np.outer(counts, overhead + 2 * pilots)
    costs = (errors + _NEGLIGIBLE * modem.check_tolerance**2) * airtimes
    count, pilot = np.unravel_index(costs.argmin(), costs.shape)
    return Pace(spans_of(symbols, int(counts[count])), int(pilots[pilot]))


def pace_in_motion(
    modem: Modem, rate: float, loop_s: float, symbol_s: float, symbols: int, overhead: int
) -> Pace:
    """For a channel whose squared change is ``rate`` times the time squared, until it is all new.

    Within a shot it has to run about straight from the head's checks to the tail's.
    """
    straight = math.ceil(symbols * symbol_s * math.sqrt(rate / _MOST_CHANGE))
    fewest = max(fewest_shots(modem, symbols, symbol_s), min(straight, symbols))
    counts = _counts(fewest, symbols)
    ages_s = loop_s + (overhead / 2 + np.multiply.outer(WITHIN, symbols / counts)) * symbol_s
    errors = _QUADRATURE @ np.minimum(rate * ages_s**2, 1)
    costs = (errors + modem.check_tolerance**2) * (symbols + counts * overhead)
    return Pace(spans_of(symbols, int(counts[costs.argmin()])))


def _counts(fewest: int, symbols: int) -> Array:
    counts = np.unique(np.ceil(fewest * _CUTS).astype(int))
    return counts[(counts == fewest) | (symbols >= counts * _LEAST_SYMBOLS)]
