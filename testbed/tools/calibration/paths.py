"""The paths that make up a link's response, also those less than a sample apart."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from testbed.core.units import Array, energy, from_db
from testbed.modem.ofdm import Ofdm
from testbed.modem.smoothing import strongest_delays

_MOST_PATHS = 8
_CLEAR_OF_NOISE = 20.0
_FAINTEST = from_db(-36)
"""Of the response's energy: the least that a further path must explain."""
_MOST_CANCELLED = 30.0
"""Paths with this much more power than their sum are a slope that was fitted, and not echoes."""


@dataclass(frozen=True)
class Paths:
    delays_samples: Array
    """Ascending, from 0."""
    powers: Array
    """As shares of the response's mean power. Close paths add to more or less than 1."""


def fit_paths(ofdm: Ofdm, responses: Array) -> Paths:
    """From readings of one response, ``[readings, subcarriers]``: add the strongest path that is
    left, and fit all delays anew, for as long as that helps."""
    response = responses.mean(axis=0, dtype=complex)
    noise = float(responses.var(axis=0, ddof=1).mean()) / len(responses)
    least = max(_CLEAR_OF_NOISE * noise, _FAINTEST * energy(response))
    mean_power = energy(response) / len(response)

    def fitted(delays: Array) -> tuple[Array, Array]:
        ramps = np.exp(-2j * np.pi / ofdm.fft_size * np.outer(ofdm.subcarriers, delays))
        gains = np.linalg.lstsq(ramps, response)[0]
        return gains, response - ramps @ gains

    def misfit(delays: Array) -> Array:
        return fitted(delays)[1].view(float) / np.sqrt(mean_power)

    delays, gains, left = np.zeros(0), np.zeros(0), response
    while len(delays) < _MOST_PATHS:
        more = least_squares(misfit, np.r_[delays, strongest_delays(ofdm, left)], max_nfev=40).x
        more_gains, less = fitted(more)
        helps = energy(left) - energy(less) > least
        if len(delays) and not (helps and energy(more_gains) < _MOST_CANCELLED * mean_power):
            break
        delays, gains, left = more, more_gains, less
    order = np.argsort(delays)
    return Paths(delays[order] - delays.min(), np.abs(gains[order]) ** 2 / mean_power)
