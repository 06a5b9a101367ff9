"""What a long survey through the fading would find, for a channel that has no formula for it.

Schemes know a channel by one gain for each device, its reach: the amplitude at which it arrives
once equalised. They design with the mean power of that, and with a Rician factor for its spread.
"""

import math
from dataclasses import dataclass

import numpy as np

from testbed.antenna.mounting import standing_m
from testbed.channels.guarded import GuardedChannel
from testbed.core.channel import Moment
from testbed.core.errors import InputError
from testbed.core.units import Array, db
from testbed.modem.equalizer import LEAST_FLOOR, reach_at

_DRAWS = 2560
"""Of all devices together."""
_MOMENTS = (16, 256)
PERIODS_APART = 10.37
"""Of the Doppler shift: after so many, a fade has nothing left of the one before."""
_STILL = 1e-3
_TELLING_DRAWS = 20
_OFF_DB = (-8.0, 16.0)
"""A run's own path gains are less what equalising has cost."""


@dataclass(frozen=True)
class Law:
    reach_gains: Array
    """The mean of each device's squared reach."""
    rician_k: float
    floors: Array
    """Of the equalisers at full power, one over the SNR."""
    typical: Array
    """Taps with that reach and about the mean power: the channel without its fading."""
    tap_powers: Array
    """Their means, ``[devices, 1, taps]``."""


def law_of(channel: GuardedChannel) -> Law:
    link, gains = channel.context.experiment.link, channel.path_gains
    noise = link.noise_psd_w_per_hz / link.symbol_energy_j
    draws = np.array([channel.taps(moment) for moment in _moments(channel)])
    if channel.declared.surveyed:
        reach_gains, rician_k = channel.declared.surveyed
    else:  # What equalising costs is known far better from these few draws than their mean is.
        powers, reaches = _figures(channel, draws, np.maximum(noise / gains, LEAST_FLOOR))
        reach_gains = gains * reaches.sum(axis=0) / powers.sum(axis=0)
        rician_k = _fitted_k(reaches)
    floors = np.maximum(noise / reach_gains, LEAST_FLOOR)
    powers, reaches = _figures(channel, draws, floors)
    _require_alike(channel, powers / (reach_gains if channel.declared.surveyed else gains))
    heard = powers > 1e-6 * gains
    misfits = np.abs(reaches / powers - reach_gains / gains)
    chosen = np.where(heard, misfits, np.inf).argmin(axis=0), np.arange(len(gains))
    typical = draws[chosen] / np.sqrt(reaches[chosen])[:, None, None]
    typical[~heard.any(axis=0)] = np.arange(draws.shape[-1]) == np.abs(channel.delays_s).argmin()
    typical *= np.sqrt(reach_gains)[:, None, None]
    tap_powers = np.mean(np.abs(draws) ** 2, axis=(0, 2))[:, None]
    return Law(reach_gains, rician_k, floors, typical, tap_powers)


def _require_alike(channel: GuardedChannel, shares: Array) -> None:
    """``shares`` are the drawn powers over those that were declared."""
    settings, off_db = channel.context.experiment.channel, db(float(shares.mean()))
    if settings.by_formula or shares.size < _TELLING_DRAWS or _OFF_DB[0] < off_db < _OFF_DB[1]:
        return
    if channel.declared.surveyed:
        raise InputError(
            f"{settings.file}: the power of h is {off_db:+.0f} dB from its path_gains; if you have "
            "scaled h, scale them alike, or leave out path_gains and rician_k"
        )
    raise InputError(
        f"channel.fading: '{settings.fading}': the power of its taps is {off_db:+.0f} dB from its "
        "path_gains; multiply the taps by the square root of those"
    )


def _figures(channel: GuardedChannel, draws: Array, floors: Array) -> Array:
    """The power and the squared reach at the first antenna, ``[2, draws, devices]``."""
    each = (channel.responses(taps[:, 0]) for taps in draws)
    figures = [(np.mean(np.abs(one) ** 2, axis=-1), reach_at(one, floors) ** 2) for one in each]
    return np.maximum(np.swapaxes(figures, 0, 1), 1e-60)


def _moments(channel: GuardedChannel) -> list[Moment]:
    context = channel.context
    count = int(np.clip(_DRAWS // len(channel.path_gains), *_MOMENTS))
    last = channel.declared.snapshots or count
    rounds = np.unique(np.linspace(1, last, count).astype(int)).tolist()
    apart_s = PERIODS_APART / channel.doppler_hz if channel.doppler_hz else 0.0
    positions_m = standing_m(context.experiment, context.carrier_hz)
    return [Moment(index, index * apart_s, positions_m) for index in rounds]


def _fitted_k(reaches: Array) -> float:
    """By moments: a Rician power of mean 1 has the variance 1 - (K / (K + 1))^2."""
    variance = float(np.mean(np.var(reaches / reaches.mean(axis=0), axis=0)))
    steady = math.sqrt(max(1 - variance, 0))
    return math.inf if variance < _STILL else steady / (1 - steady)
