"""Compression, as the server measures it, and whether it limits a sum.

Pilots show it at any SNR, by their bend. A payload may be stronger than they are, and shows it
above the noise: as distortion in the guard that repeats with the prefix. Third-order products are
three times as wide as the band, so folded into the sample rate they are about as dense in the guard
as among the subcarriers.
"""

import math

import numpy as np

from testbed.core.units import Array, db, from_db
from testbed.link import causes
from testbed.modem.gaps import Gaps
from testbed.modem.hits import Lookout
from testbed.modem.sounding import Estimates

_LINEAR_LEAK = 0.25
"""Delays, echoes and frequency offsets put less in the guard than this share of what they put in
the prefix."""
_OVER_NOISE = 0.3
_SIGMAS = 5.0
_FAINTEST = from_db(-45)
"""The senders' rounding repeats with the prefix too, at up to -50 dB."""
_COSTLY = from_db(0.5) - 1
_NOTABLE_SHARE = 0.05


def in_payload(gaps: Gaps, lookout: Lookout) -> float:
    """The distortion, as a share of the signal; 0 unless it is clear of noise and leakage."""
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


def in_pilots(estimates: Estimates, shares: Array) -> float:
    """Likewise for a sum in which the devices have these ``shares`` of the power: by their common
    bend, or if that is more, by the bends that stand out alone."""
    heard = (shares > 0) & (estimates.heard > 0)
    if estimates.bends is None or not heard.any():
        return 0.0
    (bends, variances), shares = estimates.bends[heard].T, shares[heard] / shares.sum()
    common = float(shares @ bends)
    common *= common > _SIGMAS * math.sqrt(shares**2 @ variances)
    alone = float(shares @ (bends * (bends > _SIGMAS * np.sqrt(variances))) ** 2)
    return 2 * max(common**2, alone)


def limits(distortion: float, error: float) -> bool:
    """Whether it costs a sum half a decibel, by the distortion itself and by the gain that is lost.

    ``error`` is all that the sum suffered. Both are shares of the signal.
    """
    cost = distortion / max(error - distortion, distortion, 1e-30)
    cost += 3 * math.sqrt(distortion / 2)  # The gain falls by about 1.5 times the bend.
    return distortion > _FAINTEST and cost > _COSTLY


def remedy_for(remedy: str, distortion: float, tolerance: float) -> str:
    """Compression in place of another cause, if it moves gains by half the checks' tolerance."""
    return causes.of_compression(distortion) if distortion > tolerance**2 / 4 else remedy


def warnings_of(compressed: float, distortion: float, sums: int) -> list[str]:
    """For so many ``sums``, of which compression limited some; ``distortion`` is their total."""
    if not compressed or compressed < _NOTABLE_SHARE * sums:
        return []
    return [
        f"Amplifier compression limited {compressed:.0f} of {sums} sums, with a distortion of "
        f"{db(distortion / compressed):.0f} dB; {causes.LESS_DRIVE}."
    ]
