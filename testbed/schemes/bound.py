"""Theorem 1 of "Biased Over-the-Air Federated Learning under Wireless Heterogeneity".

With participation p_m, transmit probability P_m, post-scaler alpha and step size eta::

    sqrt(E |w_t - w*|^2) <= (1 - eta mu)^t |w_0 - w~|                        initialisation
                            + (N kappa / mu) max |1 / N - p_m|               model bias
                            + sqrt(eta / mu (G_max^2 sum p_m^2 (1 / P_m - 1) transmission variance
                                             + d N0 / alpha^2))              noise variance

w* minimises the mean of the devices' losses, and w~ their sum weighted by p.
"""

import math
from dataclasses import dataclass

import numpy as np

from testbed.core.errors import InfeasibleSettings
from testbed.core.scheme import LinkStatistics
from testbed.core.units import Array
from testbed.schemes.truncated import TruncatedInversion


@dataclass(frozen=True)
class BoundTerms:
    model_bias: float
    transmission_variance: float
    noise_variance: float
    bound: float
    """What is left of the bound once the initialisation has died away."""


class Bound:
    """The bound for one link, task and step size, as a function of the design."""

    def __init__(self, statistics: LinkStatistics) -> None:
        # No gradient exceeds G_max, so that is a valid kappa when the task's own is not known.
        self.kappa = statistics.kappa() if statistics.kappa else statistics.gradient_bound
        if statistics.strong_convexity <= 0 or statistics.step_size <= 0:
            raise InfeasibleSettings(
                "the convergence bound needs a strongly convex loss and a step size; "
                "set learning.regularization and learning.step_size above 0"
            )
        self._statistics = statistics

    def terms(self, participation: Array, miss_odds: Array, postscaler: float) -> BoundTerms:
        """``miss_odds`` is 1 / P_m - 1. Both arrays are ``[devices]``."""
        link, devices = self._statistics, len(participation)
        deviation = float(np.abs(participation - 1 / devices).max())
        bias = devices * self.kappa / link.strong_convexity * deviation
        transmission = link.gradient_bound**2 * float(participation**2 @ miss_odds)
        noise = link.dimension * link.noise_psd_w_per_hz / postscaler**2
        spread = math.sqrt(link.step_size / link.strong_convexity * (transmission + noise))
        return BoundTerms(bias, transmission, noise, bias + spread)

    def of(self, scheme: TruncatedInversion) -> BoundTerms:
        miss_odds = scheme.miss_probabilities / scheme.transmit_probabilities
        return self.terms(scheme.participation, miss_odds, scheme.postscaler)

    def initialization_error(self, start_distance: float, rounds: Array) -> Array:
        """``start_distance`` is |w_0 - w~|."""
        contraction = 1 - self._statistics.step_size * self._statistics.strong_convexity
        return contraction**rounds * start_distance


def largest_step_size(strong_convexity: float, smoothness: Array, participation: Array) -> float:
    """The theorem's condition, 2 / (mu + sum p_m L_m)."""
    return 2 / (strong_convexity + float(participation @ smoothness))
