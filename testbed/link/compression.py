"""Compression, as the server sees it: distortion in the guard that repeats with the prefix.

Third-order products are three times as wide as the band. Folded into the sample rate they are
about as dense in the guard as among the subcarriers, so the guard tells what the payload suffers.
"""

import math

import numpy as np

from testbed.core.units import db, from_db
from testbed.link import causes
from testbed.modem.gaps import Gaps
from testbed.modem.hits import Lookout

_LINEAR_LEAK = 0.25
"""Delays, echoes and frequency offsets put less in the guard than this share of what they put in
the prefix."""
_OVER_NOISE = 0.3
_SIGMAS = 6.0
_FAINTEST = from_db(-45)
"""The senders' rounding repeats with the prefix too, at up to -50 dB."""
_OF_THE_ERROR = 0.2
"""It then costs 1 dB."""
_NOTABLE_SHARE = 0.05
_SPOILS_ENERGIES = from_db(-25)
"""Their cross terms hide the distortion, but not the tenth that is lost of the strongest."""


def distortion_in(gaps: Gaps, lookout: Lookout) -> float:
    """As a share of the signal; 0 unless it stands clear of the noise and of linear leakage."""
    if not (gaps.guard_bins and len(gaps)) or lookout.lenient or lookout.is_white(gaps):
        return 0.0
    noise = lookout.noise
    guard, prefix, band = (
        float(np.median(x)) - noise for x in (gaps.guard, gaps.prefix, gaps.band)
    )
    distortion = guard - max(_LINEAR_LEAK * prefix, lookout.foreign(gaps))
    unsure = noise * (_OVER_NOISE + _SIGMAS / math.sqrt(gaps.guard_bins * len(gaps)))
    clear = distortion > max(unsure, _FAINTEST * band) and band > distortion
    return distortion / band if clear else 0.0


def limits(distortion: float, error: float | None) -> bool:
    """``error`` is all that the sum suffered, as a share of the signal; ``None`` for energies."""
    return distortion > (_SPOILS_ENERGIES if error is None else _OF_THE_ERROR * error)


def upsets_gains(distortion: float, tolerance: float) -> bool:
    """Whether it can move a gain by half the checks' tolerance. By Bussgang's theorem the square
    of the gain's loss is about as large as the distortion, or larger."""
    return distortion > (tolerance / 4) ** 2


def warnings_of(compressed: float, distortion: float, sums: int) -> list[str]:
    """For so many ``sums``, of which compression limited some; ``distortion`` is their total."""
    if not compressed or compressed < _NOTABLE_SHARE * sums:
        return []
    return [
        f"Amplifier compression limited {compressed:.0f} of {sums} sums, with a distortion of "
        f"{db(distortion / compressed):.0f} dB; {causes.LESS_DRIVE}."
    ]
