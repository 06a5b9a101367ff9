"""User selection and scaling for normalised gradients, planned anew from each round's channel.

User u sends a_u g_u / v_u, with v_u = |g_u| / sqrt(d) and a_u = S_u v_u sqrt(eta) / h_u, so its
gradient arrives at S_u sqrt(eta). eta = min E_s |h_u|^2 / (S_u v_u)^2 over the selected users is
the most that all of them can afford, and the server divides by sqrt(eta) S_sel. Behind an array,
h_u is the channel through the beam.
"""

import math

import numpy as np

from testbed.antenna.problem import DesignCost
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan, Transport
from testbed.core.units import Array

_LEAST_NORM = 1e-9
"""Of the gradient bound: keeps eta finite when every gradient is zero."""


class Joint:
    """With nobody heard the post-scaler is infinite, and the model stays where it is."""

    transport: Transport = "coherent"
    steers = True

    def __init__(self, statistics: LinkStatistics) -> None:
        self._statistics = statistics
        counts = statistics.sample_counts
        counts = np.ones(len(statistics.path_gains)) if counts is None else counts
        self._objective = DesignCost(counts, statistics.noise_to_power)

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        statistics, gains = self._statistics, knowledge.gains.astype(float)
        if knowledge.selected is None:
            selected, _ = self._objective.select(gains**2)
        else:
            selected = knowledge.selected & (gains > 0)
        bound = statistics.gradient_bound
        norms = (
            bound if knowledge.norms is None else np.maximum(knowledge.norms, _LEAST_NORM * bound)
        )
        shares = self._objective.shares
        affordable = math.sqrt(statistics.dimension * statistics.symbol_energy_j) * gains / norms
        scale = np.where(selected, affordable / shares, np.inf).min(axis=-1, keepdims=True)
        prescalers = np.where(selected, scale * shares, 0.0)
        return Plan(prescalers, np.where(selected.any(axis=-1), prescalers.sum(axis=-1), np.inf))


def loss_bound(
    r: Array, initial_gap: float, mu: float, smoothness: float, alpha_1: float, alpha_2: float = 1.0
) -> Array:
    """The bound on E F(w_t) - F* after each round, for a step of 1 / L; ``r`` is ``[rounds, ...]``.

    gap <- (1 - (mu / L) (1 - 2 alpha_2 r)) gap + (alpha_1 / L) r, where every sample's gradient
    has a squared norm of at most alpha_1 + alpha_2 |grad F|^2. It contracts if r < 1 / (2 alpha_2).
    """
    gap, gaps = np.full(r.shape[1:], initial_gap), []
    with np.errstate(over="ignore"):
        for value in r:
            gap = (1 - mu / smoothness * (1 - 2 * alpha_2 * value)) * gap
            gap = gap + alpha_1 / smoothness * value
            gaps.append(gap)
    return np.array(gaps)
