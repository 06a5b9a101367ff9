"""Keeping a sum within the converters' range, on a bench that leaves its gains to the link.

The server's gain stays where the noise is well above its converter's. A stronger sum than fits
goes out as n copies at 1/n of the power: the same energy and, averaged, the same noise. A
device's gain is turned down until its converter's noise vanishes at the server, and up as needed.
"""

import math
from dataclasses import replace

import numpy as np

from testbed.core.units import Array, amplitude, from_db
from testbed.uplink.levels import leaks, rounding_noise, senders_noise
from testbed.uplink.shots import Shots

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


def attenuation_for(shots: Shots, arriving: Array, noise_power: float) -> int:
    """By how much the power of a sum of these amplitudes must fall for the server not to clip."""
    if shots.wiring.spare_gains_db is None:
        return 1
    power = shots.build_up * float(arriving @ arriving) * shots.ofdm.width / shots.ofdm.fft_size
    return max(math.ceil(power / max(_MOST_POWER - noise_power, _MOST_POWER / 2)), 1)


def rest(shots: Shots, mean_gains: Array, noise_power: float) -> None:
    """Turn down the devices that are far above the noise."""
    if shots.wiring.spare_gains_db is not None:
        _turn_to(shots, _resting(shots, mean_gains, noise_power))


def suit(shots: Shots, shares: Array, gains: Array, mean_gains: Array, noise_power: float) -> bool:
    """Set the gains for sending at these shares of full power, over channels of these ``gains``.

    Returns whether any changed. That moves the phase, so it calls for a new sounding.
    """
    if shots.wiring.spare_gains_db is None:
        return False
    trims = shots.trims
    resting = _resting(shots, np.maximum(mean_gains, gains), noise_power)
    wanted = np.clip(_SPARE * shares, resting, 1)
    # The leak of a device that needs its gain is part of its distortion.
    leak = leaks(shots) @ (gains * trims * (shares > 0) * (trims > _SPARE * wanted)) ** 2
    if senders_noise(shots, shares, gains, trims) + leak > _NOTABLE_NOISE * noise_power:
        return _turn_to(shots, wanted)
    return _turn_to(shots, np.where(shares > trims, wanted, trims))


def _resting(shots: Shots, mean_gains: Array, noise_power: float) -> Array:
    level = math.sqrt(_RESTING_NOISE / rounding_noise(shots).sum()) * shots.ofdm.full_power
    level *= _LEAK_MARGIN if shots.job.bench.clock == "free" else 1
    return np.minimum(max(level, _LEAST_PILOTS) * math.sqrt(noise_power) / mean_gains, 1)


def _turn_to(shots: Shots, trims: Array) -> bool:
    """In whole decibels, upwards. Such a bench has a radio for each device."""
    steps_db = np.ceil(20 * np.log10(trims / shots.trims) - 1e-6)
    settings = {}
    for radio in shots.present_radios:
        state = shots.states[radio]
        gain_db = state.settings.tx_gain_db + float(steps_db[radio])
        if steps_db[radio] and gain_db >= state.capabilities.tx_gain_db[0]:
            settings[radio] = replace(state.settings, tx_gain_db=gain_db)
    if settings:
        shots.configure(settings)
    return bool(settings)
