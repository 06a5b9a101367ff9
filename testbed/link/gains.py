"""Keeping a sum within the converters' range, on a bench that leaves its gains to the link.

The server's gain stays where the noise is well above its converter's. A stronger sum than fits
goes out as n copies at 1/n of the power: the same energy and, averaged, the same noise. A
device's gain is turned down until its converter's noise vanishes at the server, and up as needed.
"""

import math
from dataclasses import replace

import numpy as np

from testbed.core.units import Array, amplitude, from_db
from testbed.link.levels import leaks, rounding_noise, senders_noise
from testbed.link.state import LinkState

MAX_COPIES = 64
_MOST_POWER = 0.24**2
"""At the server, of full scale: a rail then clips at 5.9 standard deviations."""
_RESTING_NOISE = from_db(-18)
"""What all devices' converters may add to the noise, before any plan is known."""
_NOTABLE_NOISE = from_db(-11)
_LEAST_PILOTS = amplitude(10)
"""No gain is turned down so far that pilots would be weaker than this over the noise."""
_LEAK_MARGIN = amplitude(-10)
"""On free clocks a device's DC lands among the subcarriers, so it rests lower."""
_SPARE = 2.0


def attenuation_for(link: LinkState, arriving: Array, noise_power: float, build_up: float) -> int:
    """By how much the power of a sum of these amplitudes must fall for the server not to clip."""
    if link.wiring.spare_gains_db is None:
        return 1
    power = build_up * float(arriving @ arriving) * link.ofdm.width / link.ofdm.fft_size
    return max(math.ceil(power / max(_MOST_POWER - noise_power, _MOST_POWER / 2)), 1)


def rest(link: LinkState, mean_gains: Array, noise_power: float) -> None:
    """Turn down the devices that are far above the noise."""
    if link.wiring.spare_gains_db is not None:
        _turn_to(link, _resting(link, mean_gains, noise_power))


def suit(
    link: LinkState, shares: Array, gains: Array, mean_gains: Array, noise_power: float
) -> bool:
    """Set the gains for sending at these shares of full power, over channels of these ``gains``.

    Returns whether any changed. That moves the phase, so it calls for a new sounding.
    """
    if link.wiring.spare_gains_db is None:
        return False
    trims = link.trims
    resting = _resting(link, np.maximum(mean_gains, gains), noise_power)
    wanted = np.clip(_SPARE * shares, resting, 1)
    # The leak of a device that needs its gain is part of its distortion.
    leak = leaks(link) @ (gains * trims * (shares > 0) * (trims > _SPARE * wanted)) ** 2
    if senders_noise(link, shares, gains, trims) + leak > _NOTABLE_NOISE * noise_power:
        return _turn_to(link, wanted)
    return _turn_to(link, np.where(shares > trims, wanted, trims))


def _resting(link: LinkState, mean_gains: Array, noise_power: float) -> Array:
    level = math.sqrt(_RESTING_NOISE / rounding_noise(link).sum()) * link.ofdm.full_power
    level *= _LEAK_MARGIN if link.config.bench.clock == "free" else 1
    return np.minimum(max(level, _LEAST_PILOTS) * math.sqrt(noise_power) / mean_gains, 1)


def _turn_to(link: LinkState, trims: Array) -> bool:
    """In whole decibels, upwards. Such a bench has a radio for each device."""
    steps_db = np.ceil(20 * np.log10(trims / link.trims) - 1e-6)
    settings = {}
    for radio in link.present_radios:
        state = link.states[radio]
        gain_db = state.settings.tx_gain_db + float(steps_db[radio])
        if steps_db[radio] and gain_db >= state.capabilities.tx_gain_db[0]:
            settings[radio] = replace(state.settings, tx_gain_db=gain_db)
    if settings:
        link.configure(settings)
    return bool(settings)
