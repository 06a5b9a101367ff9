"""Clarke's model of a device that moves among scatterers."""

import math

import numpy as np
from scipy.special import j0

from testbed.core.channel import ChannelContext, Moment
from testbed.core.units import Array

_SINUSOIDS = 32


class Scatter:
    """Independent processes of unit power, with the autocorrelation J0(2 pi f_d lag).

    Each is a sum of waves from all around, one from each sector of a half turn.
    """

    def __init__(self, context: ChannelContext, shape: tuple[int, ...]) -> None:
        places, phases = context.generator("scatter").random((2, *shape, _SINUSOIDS))
        angles = math.pi * (np.arange(_SINUSOIDS) + places) / _SINUSOIDS
        self._shifts_hz, self._turns = context.doppler_hz * np.cos(angles), phases

    def at(self, time_s: float, rows: int | slice = slice(None)) -> Array:
        waves = np.exp(1j * math.tau * (self._shifts_hz[rows] * time_s + self._turns[rows]))
        return waves.sum(axis=-1) / math.sqrt(_SINUSOIDS)


class MovingFade:
    """Flat fading in time. The line of sight turns at the shift of the device's own heading."""

    delays_s = np.zeros(1)

    def __init__(self, context: ChannelContext) -> None:
        self.path_gains, self.doppler_hz = context.path_gains, context.doppler_hz
        devices = len(self.path_gains)
        self._scattered = 1 / (context.experiment.channel.rician_k + 1)
        self._scatter = Scatter(context, (devices,))
        self._turns, headings = context.generator("headings").random((2, devices))
        self._shifts_hz = self.doppler_hz * np.cos(math.tau * headings)

    def taps(self, moment: Moment) -> Array:
        direct = np.exp(1j * math.tau * (self._shifts_hz * moment.time_s + self._turns))
        fades = math.sqrt(1 - self._scattered) * direct
        fades += math.sqrt(self._scattered) * self._scatter.at(moment.time_s)
        return (np.sqrt(self.path_gains) * fades)[:, None, None]


class Departure:
    """For a channel that gives one value a round: Clarke's process, given that it has that value
    as the round begins. After a lag it keeps the share J0 of it, and the rest is new scatter."""

    def __init__(self, context: ChannelContext, tap_powers: Array) -> None:
        """``tap_powers`` are the means, ``[devices, 1, taps]``."""
        self._doppler_hz, self._amplitudes = context.doppler_hz, np.sqrt(tap_powers)
        self._scatter = Scatter(context, (len(tap_powers), context.antennas, tap_powers.shape[-1]))

    def of(self, taps: Array, device: int, began_s: float, time_s: float) -> Array:
        """One device's, ``[antennas, taps]``."""
        kept = j0(math.tau * self._doppler_hz * (time_s - began_s))
        new = self._scatter.at(time_s, device) - kept * self._scatter.at(began_s, device)
        return kept * taps + self._amplitudes[device] * new
