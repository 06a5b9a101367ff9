"""The pre-scalers that minimise the convergence bound: the paper's problem (P1).

(P1) is not convex in the pre-scalers, but under Rayleigh fading it is in the participation p and
z = 1 / alpha. A threshold above ``best_threshold`` is never useful, so a device's mean arrival
a = gamma P decides its pre-scaler. Its standard deviation f(a) = a sqrt(1 / P - 1) is convex, and
the bound's root is the norm of the perspectives z f(p_m / z) and of a multiple of z. The bias is
convex in p, and the limits p_m <= z peak_m are linear.

So three nested searches, each in one dimension and with one minimum, find the global optimum at a
cost linear in the number of devices: over alpha, over the largest deviation of p from 1 / N, and
over the water level at which all unconstrained devices add variance at the same rate.
"""

import math

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from testbed.core.scheme import LinkStatistics
from testbed.core.units import Array
from testbed.schemes.bound import Bound
from testbed.schemes.fading_law import best_threshold, outage, threshold_for
from testbed.schemes.truncated import (
    TruncatedInversion,
    min_variance,
    prescaler_scales,
    zero_bias,
)

_TABLE_POINTS = 2000
_LOWEST_THRESHOLD = 1e-9
_LOWEST_POSTSCALER = 1e-7
"""Of the zero-bias post-scaler."""
_LEAST_SLOPE = 1e-30
"""Where a device never misses its variance is flat; this still gives it one water level."""
_TOLERANCE = 1e-7


def optimized(statistics: LinkStatistics) -> TruncatedInversion:
    """Never worse than the two closed forms, which are optimal in the limits."""
    bound = Bound(statistics)
    scales = prescaler_scales(statistics)
    arrivals = _Search(bound, scales, statistics.rician_k).best_arrivals()
    found = threshold_for(arrivals / scales, statistics.rician_k) * scales
    designs = TruncatedInversion(statistics, found), zero_bias(statistics), min_variance(statistics)
    return min(designs, key=lambda design: bound.of(design).bound)


class _Search:
    def __init__(self, bound: Bound, scales: Array, rician_k: float) -> None:
        self._bound = bound
        self._scales = scales
        self._log_scales = np.log(scales)

        # A device of scale 1, tabulated over its threshold, most finely near its peak.
        low = np.geomspace(_LOWEST_THRESHOLD, 0.1, _TABLE_POINTS, endpoint=False)
        thresholds = np.r_[low, np.linspace(0.1, best_threshold(rician_k), _TABLE_POINTS)]
        misses = outage(thresholds, rician_k)
        self._arrivals = np.maximum.accumulate(thresholds * (1 - misses))
        self._miss_odds = misses / (1 - misses)
        self._log_arrivals = np.log(self._arrivals)
        variances = self._arrivals**2 * self._miss_odds
        slopes = np.gradient(variances) / np.maximum(np.gradient(self._arrivals), _LEAST_SLOPE)
        self._log_slopes = np.log(np.maximum.accumulate(slopes) + _LEAST_SLOPE * self._arrivals)

        self._peaks = scales * self._arrivals[-1]
        self._caps = np.r_[0, np.sort(self._peaks)]
        self._sums_under_caps = np.cumsum(self._caps) + self._caps * np.arange(len(scales), -1, -1)

    def best_arrivals(self) -> Array:
        unbiased = len(self._peaks) * float(self._peaks.min())
        best = minimize_scalar(
            lambda log_ratio: self._value(self._best_at(unbiased * math.exp(log_ratio))),
            bounds=(math.log(_LOWEST_POSTSCALER), math.log(self._peaks.sum() / unbiased)),
            options={"xatol": _TOLERANCE},
        )
        return self._best_at(unbiased * math.exp(best.x))

    def _best_at(self, postscaler: float) -> Array:
        """The best arrivals that add up to this post-scaler."""
        equal = 1 / len(self._peaks)
        lowest_cap = float(np.interp(postscaler, self._sums_under_caps, self._caps))
        least = max(equal - self._peaks.min() / postscaler, lowest_cap / postscaler - equal, 0)

        def value(extra: float) -> float:
            return self._value(self._fill(postscaler, least + extra))

        if value(1e-5 * equal) >= value(0):
            return self._fill(postscaler, least)
        most = float(np.abs(self._fill(postscaler, 1) / postscaler - equal).max())
        best = minimize_scalar(
            value, bounds=(0, max(most - least, 0)), options={"xatol": _TOLERANCE * equal}
        )
        return self._fill(postscaler, least + best.x)

    def _fill(self, postscaler: float, deviation: float) -> Array:
        """The arrivals of least variance whose shares are within ``deviation`` of equal."""
        equal = 1 / len(self._peaks)
        low, high = postscaler * (equal - deviation), postscaler * (equal + deviation)

        def at(level: float) -> Array:
            free = np.interp(level - self._log_scales, self._log_slopes, self._log_arrivals)
            wanted = np.maximum(self._scales * np.exp(free), low)
            return np.minimum(np.minimum(wanted, high), self._peaks)

        def surplus(level: float) -> float:
            return float(at(level).sum()) / postscaler - 1

        dry = self._log_slopes[0] + self._log_scales.min()
        full = self._log_slopes[-1] + self._log_scales.max()
        if surplus(dry) >= -1e-14:
            return at(dry)
        if surplus(full) <= 1e-14:
            return at(full)
        return at(brentq(surplus, dry, full, maxiter=500))

    def _value(self, arrivals: Array) -> float:
        miss_odds = np.interp(arrivals / self._scales, self._arrivals, self._miss_odds)
        postscaler = float(arrivals.sum())
        return self._bound.terms(arrivals / postscaler, miss_odds, postscaler).bound
