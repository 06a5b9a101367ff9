"""Truncated channel inversion with fixed pre-scalers, designed from path gains alone.

Device m sends gamma_m g / h if gamma_m <= sqrt(d E_s) |h| / G_max, and else nothing; that keeps
its energy per symbol within E_s. The server divides by alpha = sum of gamma_m P(m transmits).
"""

import numpy as np

from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Transport
from testbed.core.units import Array
from testbed.plugins.declarations import evens_out
from testbed.schemes.fading_law import best_threshold, exceedance, outage, threshold_for


def prescaler_per_gain(statistics: LinkStatistics) -> float:
    """sqrt(d E_s) / G_max: the largest pre-scaler that a channel of magnitude 1 can carry."""
    return (statistics.dimension * statistics.symbol_energy_j) ** 0.5 / statistics.gradient_bound


def prescaler_scales(statistics: LinkStatistics) -> Array:
    """The pre-scaler that each device can just carry when its channel has its rms magnitude."""
    return prescaler_per_gain(statistics) * np.sqrt(statistics.path_gains)


class TruncatedInversion:
    transport: Transport = "coherent"

    def __init__(self, statistics: LinkStatistics, prescalers: Array) -> None:
        self.prescalers = prescalers
        self._thresholds = prescalers / prescaler_per_gain(statistics)
        relative = prescalers / prescaler_scales(statistics)
        self.transmit_probabilities = exceedance(relative, statistics.rician_k)
        self.miss_probabilities = outage(relative, statistics.rician_k)
        arriving = prescalers * self.transmit_probabilities
        self.postscaler = float(arriving.sum())
        self.participation = arriving / self.postscaler

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        prescalers = np.where(knowledge.gains >= self._thresholds, self.prescalers, 0.0)
        return Plan(prescalers, np.full(prescalers.shape[:-1], self.postscaler))


def min_variance(statistics: LinkStatistics) -> TruncatedInversion:
    """The largest alpha, and so the least noise: gamma = sqrt(d Lambda E_s / 2) / G_max."""
    scales = prescaler_scales(statistics)
    return TruncatedInversion(statistics, best_threshold(statistics.rician_k) * scales)


@evens_out
def zero_bias(statistics: LinkStatistics) -> TruncatedInversion:
    """Equal participation, at the most that the weakest device can deliver.

    Of the two pre-scalers that deliver it, the smaller has the lower variance.
    """
    scales = prescaler_scales(statistics)
    best = np.array(best_threshold(statistics.rician_k))
    wanted = best * exceedance(best, statistics.rician_k) * (scales.min() / scales)
    return TruncatedInversion(statistics, threshold_for(wanted, statistics.rician_k) * scales)
