"""Every channel, built in or not, is opened here and held to the protocol as it is used."""

import math
from contextlib import AbstractContextManager
from functools import cached_property

import numpy as np

from testbed import plugins
from testbed.core.channel import Channel, ChannelContext, Moment
from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.plugins import imports
from testbed.plugins.declarations import declared_of_channel

MAX_TAPS = 4096
MAX_DELAY_SAMPLES = 8192
MAX_DOPPLER_TURNS = 0.005
"""In a sample."""


class GuardedChannel:
    def __init__(self, channel: Channel, context: ChannelContext, name: str) -> None:
        self._channel, self.context, self._name = channel, context, name
        with self._blamed("reading its attributes"):
            self.declared = declared_of_channel(channel)
            self.delays_s = np.array(channel.delays_s, float)
            self.path_gains = np.array(channel.path_gains, float)
            self.doppler_hz = float(channel.doppler_hz)
        rate_hz, devices = context.sample_rate_hz, context.experiment.devices
        if self.delays_s.ndim != 1 or not 1 <= len(self.delays_s) <= MAX_TAPS:
            raise self._broken(f"delays_s is shaped {self.delays_s.shape}", f"1 to {MAX_TAPS}")
        if not (longest_s := np.abs(self.delays_s).max()) * rate_hz <= MAX_DELAY_SAMPLES:
            most = f"seconds, up to {MAX_DELAY_SAMPLES / rate_hz:.3g} at this sample rate"
            raise self._broken(f"a tap is delayed by {longest_s:.3g} s", most)
        gains = self.path_gains
        if gains.shape != (devices,) or not (np.isfinite(gains) & (gains > 0)).all():
            wanted = f"a power gain above 0 for each of the {devices} devices"
            raise self._broken(f"path_gains is {gains!s:.80}", wanted)
        most_hz = MAX_DOPPLER_TURNS * rate_hz
        if not 0 <= (doppler_hz := self.doppler_hz or context.doppler_hz) <= most_hz:
            wanted = f"a speed or a carrier that keeps it within {most_hz:.3g} Hz"
            raise self._broken(f"its Doppler shift is {doppler_hz:.3g} Hz", wanted)

    @classmethod
    def of(cls, context: ChannelContext) -> "GuardedChannel":
        settings = context.experiment.channel
        maker = plugins.load("channels", settings.fading)
        with imports.blamed(f"channel.fading: making '{settings.fading}'"):
            channel = maker(context, **settings.options)
        return cls(channel, context, settings.fading)

    @property
    def selective(self) -> bool:
        return bool(self.delays_s.any()) or len(self.delays_s) > 1

    def taps(self, moment: Moment) -> Array:
        with self._blamed(f"taps() in round {moment.round}"):
            taps = np.array(self._channel.taps(moment), complex)
        shape = (len(self.path_gains), self.context.antennas, len(self.delays_s))
        if taps.shape != shape:
            wanted = f"[devices, antennas, taps], which is {shape}"
            raise self._broken(f"taps() gave the shape {taps.shape}", wanted)
        if not math.isfinite(abs(taps.sum())):
            raise self._broken(f"taps() gave NaN or infinity in round {moment.round}", "numbers")
        return taps

    def responses(self, taps: Array) -> Array:
        """H(f) = sum of taps exp(-j 2 pi f delay), on the modem's subcarriers."""
        return taps @ self._ramps

    @cached_property
    def _ramps(self) -> Array:
        return np.exp(-2j * np.pi * np.outer(self.delays_s, self.context.frequencies_hz))

    def _blamed(self, action: str) -> AbstractContextManager[None]:
        return imports.blamed(f"channel.fading: '{self._name}': {action}")

    def _broken(self, finding: str, wanted: str) -> InputError:
        return InputError(f"channel.fading: '{self._name}': {finding}; give {wanted}")
