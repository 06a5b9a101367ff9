"""On ``ideal``: a channel that is not in flat blocks, as perfect pilots would show it."""

import numpy as np

from sim_backend.channels.links import Channels
from sim_backend.ideal_array import IdealRig
from testbed.core.array_rig import ArraySounding
from testbed.core.config.references import is_reference
from testbed.core.errors import InputError
from testbed.core.run_config import RunConfig
from testbed.core.units import Array


class DrawnChannel:
    """It stands still through a round, so no estimate ages. Between rounds it runs on by one
    analog sum's airtime, whoever has sent."""

    def __init__(self, config: RunConfig) -> None:
        self._round_samples = config.symbols * config.sample_rate_hz
        self._round_samples /= config.experiment.link.bandwidth_hz
        self.channels = Channels(config.channel_context)
        settings = config.experiment.channel
        ignored = settings.speed_m_per_s and not self.channels.channel.doppler_hz
        if ignored and is_reference(settings.fading):
            raise InputError(
                f"channel.speed_m_per_s has no effect on 'ideal', as '{settings.fading}' declares "
                "no doppler_hz and no estimate ages there; remove it, or use --bench sim"
            )

    def responses(self, round_index: int | None) -> Array:
        """complex ``[devices, antennas, subcarriers]``; a flat channel has one for all."""
        channel = self.channels.channel
        taps = self.channels.taps(round_index, round((round_index or 0) * self._round_samples))
        return channel.responses(taps) if channel.selective else taps


class DrawnRig(IdealRig):
    """Fixed antennas. One beam serves the whole band, so it is chosen for the main component of
    each device's responses."""

    def __init__(self, config: RunConfig, drawn: DrawnChannel) -> None:
        super().__init__(config)
        self._drawn = drawn

    def sound(self, round_index: int | None) -> ArraySounding:
        responses = self._drawn.responses(round_index)
        powers, directions = np.linalg.eigh(responses @ responses.conj().mT / responses.shape[-1])
        channels = directions[..., -1] * np.sqrt(powers[:, -1:])
        return ArraySounding(channels, np.zeros(len(channels)))

    def sound_fade(self, index: int) -> ArraySounding:
        self._drawn.channels.age(self._ageing.at_fade(index))
        sounding = self.sound(0)
        self._drawn.channels.age(0.0)
        return sounding
