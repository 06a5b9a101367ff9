"""Which symbols a burst of interference has hit, by the power in their gaps.

The mean of n powers of noise is a gamma variate, whose cube root is all but normal (Wilson and
Hilferty). A limit lies 6 deviations out, so noise passes it once in 10^9 tries. A symbol has two
gaps and is tried in windows of three lengths, which makes under 10^-8 for each symbol.

The signal's own leakage is no such noise: it comes from a few samples at a symbol's edges or
peaks. So the limit grows by a share of the signal, and by a multiple of the shot's usual leakage.
"""

import math
from dataclasses import dataclass

import numpy as np

from testbed.core.units import Array, from_db
from testbed.modem.gaps import Gaps

_SIGMAS = 6.0
_BESIDE_SIGMAS = 2.5
"""A burst's first and last symbols hold only a part of it."""
_QUARTILE_SIGMAS = -0.674
_WINDOWS = (4, 16)
_NOISE_SLACK = 1.25
"""A sounding keeps the survey's figure of the noise while it reads within this."""
_OWN_PEAKS = 30.0
_GUARD_LEAK = from_db(-27)
_NEIGHBOUR_LEAK = from_db(-35)
_PREFIX_LEAK = from_db(-15)
"""These three are 15 dB above the mean that fractional delays and near echoes leave."""
_ASTRAY_LEAK = from_db(-13)
"""A symbol's edge inside the transform leaves -23 dB on average."""
_USUAL_PREFIX_LEAK = from_db(-31)
_FREE_CLOCKS = from_db(6)
"""They turn a symbol against its prefix, and move images and DC into the guard."""
_MOST_OWN = 0.2
"""Of a symbol's power in the band. An amplifier that only limits puts 0.15 in the guard."""
_MOST_CLIPPED = 0.35
"""A converter that only keeps the sign puts 0.25 there."""
_MOST_CREST = 25.0
"""Of a Gaussian symbol, whose samples pass it once in 10^14."""
_DIM = 0.5
_ALIKE = 1.6
_EVEN = 1.15


def noise_quantile(count: float, sigmas: float) -> float:
    """Of the mean of so many powers of unit noise, at this many deviations of a normal variate."""
    return max(1 - 1 / (9 * count) + sigmas / math.sqrt(9 * count), 1e-3) ** 3


@dataclass(frozen=True)
class Lookout:
    noise: float
    """The power that the gaps should hold."""
    echoes: bool = False
    """They reach into the prefix."""
    free_clocks: bool = False
    lenient: bool = False
    """Only what no flaw of the link could put in the guard counts."""
    astray: bool = False
    """A sender or its echoes may be far off in time or frequency."""

    def hits(self, gaps: Gaps, stretches: list[slice] | None = None) -> Array:
        """bool ``[symbols]``. In each stretch the same radios send.

        Without ``stretches`` it is a payload, which one burst may cover from end to end.
        """
        padded = np.pad(gaps.band, 1)
        around = np.maximum(gaps.band, np.maximum(padded[:-2], padded[2:]))
        edges = (_ASTRAY_LEAK if self.astray else _NEIGHBOUR_LEAK) * around
        leak, most = self._slack * _GUARD_LEAK * gaps.band + edges, _MOST_OWN * gaps.band + edges
        foreign = stretches is None and self.is_white(gaps)
        # Pilots that have slipped fill the prefix, so there it only stands in for a dim guard.
        by_prefix = stretches is None or float(np.median(gaps.guard)) < _DIM * self.noise
        by_prefix &= not (self.echoes or self.lenient or self.astray)
        hits = np.zeros(len(gaps), bool)
        for part in stretches or [slice(None)]:
            if count := gaps.guard_bins:
                own = 0.0 if foreign else _OWN_PEAKS * self._own_in_guard(gaps.of(part))
                allowed = most[part] if self.lenient else np.minimum(leak[part] + own, most[part])
                hits[part] |= self._above(
                    gaps.guard[part], count, allowed, self._floor(gaps.of(part))
                )
            if by_prefix:
                powers, count = gaps.prefix[part], gaps.prefix_samples
                allowed = _PREFIX_LEAK * around[part] + _OWN_PEAKS * self._excess(powers, count)
                hits[part] |= self._above(powers, count, allowed, math.inf)
        return hits

    def explains_clipping(self, gaps: Gaps) -> bool:
        """Whether the strongest sample is a burst's, and not the senders' own."""
        peak, band, guard = gaps.at_peak
        return guard > _MOST_CLIPPED * band + 2 * self.noise or peak > _MOST_CREST * band

    def is_white(self, gaps: Gaps) -> bool:
        """Whether both gaps hold the same, and as evenly as noise does. No flaw of a link does."""
        if self.echoes or not gaps.guard_bins:
            return False
        guard = usual(gaps.guard, gaps.guard_bins)
        alike = guard / _ALIKE < usual(gaps.prefix, gaps.prefix_samples) < guard * _ALIKE
        return alike and float(np.median(gaps.guard)) < _EVEN * guard

    def foreign(self, gaps: Gaps) -> float:
        """The most of the guard's usual power that may be a long burst's, going by the prefix."""
        leak = self._slack * _USUAL_PREFIX_LEAK * float(np.median(gaps.band))
        excess = self._excess(gaps.prefix, gaps.prefix_samples)
        return 0.0 if self.echoes else _ALIKE**2 * max(excess - leak, 0.0)

    @property
    def _slack(self) -> float:
        return _FREE_CLOCKS if self.free_clocks else 1.0

    def _own_in_guard(self, gaps: Gaps) -> float:
        return max(self._excess(gaps.guard, gaps.guard_bins) - self.foreign(gaps), 0.0)

    def _excess(self, powers: Array, count: int) -> float:
        """A lone symbol has no usual leakage to be held against."""
        return max(usual(powers, count) - _NOISE_SLACK * self.noise, 0.0) * (len(powers) > 1)

    def _floor(self, gaps: Gaps) -> float:
        """The most noise that the guard can hold by its own reading, as a receiver's filters take
        from that as from a burst. If the prefix is dim too, a converter rounds the noise away."""
        count, floor = gaps.guard_bins, usual(gaps.guard, gaps.guard_bins)
        if usual(gaps.prefix, gaps.prefix_samples) < _DIM * self.noise or not floor:
            return math.inf
        return floor / noise_quantile(count * len(gaps) / 2, -_SIGMAS)

    def _above(self, powers: Array, count: int, allowed: Array, floor: float) -> Array:
        """A ``floor`` counts half as many powers, as filtered noise is not flat."""

        def limit(symbols: int, sigmas: float) -> float:
            declared = _NOISE_SLACK * self.noise * noise_quantile(symbols * count, sigmas)
            return min(declared, floor * noise_quantile(symbols * count / 2, sigmas))

        excess = powers - allowed
        hits = excess > limit(1, _SIGMAS)
        for length in _WINDOWS:
            if length <= len(powers):
                window = np.ones(length)
                means = np.convolve(np.where(hits, 0, excess), window, "valid") / length
                hits |= np.convolve(means > limit(length, _SIGMAS), window) > 0
        beside = np.convolve(hits, np.ones(3))[1:-1] > 0
        return hits | beside & (excess > limit(1, _BESIDE_SIGMAS))


def usual(powers: Array, count: int) -> float:
    """Their mean if they are noise, from the lower quartile, which hits on most of them leave."""
    return float(np.sort(powers)[len(powers) // 4]) / noise_quantile(count, _QUARTILE_SIGMAS)
