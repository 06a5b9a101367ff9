"""Between the experiment's physical units and the radios' full scale."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.control.messages import SERVER_RADIO, Level
from testbed.core.units import Array, watts
from testbed.uplink.shots import Shots


@dataclass(frozen=True)
class Scale:
    """One scale for all devices: a device that normalised its own peak would corrupt the sum."""

    per_sqrt_joule: float
    """The server's reading for a symbol of 1 J at its antenna."""
    per_gain: float
    """The server's reading for a symbol sent at full power over a channel of magnitude 1."""

    @classmethod
    def of(cls, shots: Shots) -> "Scale":
        server = shots.states[SERVER_RADIO]
        full_scale_w = watts(server.capabilities.rx_full_scale_dbm - server.settings.rx_gain_db)
        per_sqrt_joule = math.sqrt(shots.sample_rate_hz / full_scale_w)
        energy_j = shots.job.experiment.link.symbol_energy_j
        return cls(per_sqrt_joule, per_sqrt_joule * math.sqrt(energy_j))

    def noise_psd_w_per_hz(self, noise_power: float) -> float:
        return noise_power / self.per_sqrt_joule**2


def data_noise_psd_w_per_hz(shots: Shots, sounded_noise_power: float, level: float) -> float:
    """The noise in a data shot of this level.

    The overlay lifts each shot by a gain of its own, so there a sounding's noise says nothing about
    it: it is the experiment's, unless the radio's own, as ranging measured it, is more.
    """
    scale, levelled = Scale.of(shots), shots.instructions.get(Level)
    if not isinstance(levelled, Level):
        return scale.noise_psd_w_per_hz(sounded_noise_power)
    server = levelled.levels[SERVER_RADIO]
    own = server.noise_power * (level / server.headroom(shots.ofdm.full_power)) ** 2
    return max(scale.noise_psd_w_per_hz(own), shots.job.experiment.link.noise_psd_w_per_hz)


def below_one_step(shots: Shots, devices: Array, shares: Array) -> list[int]:
    """The devices whose rms, given as a share of full power, is under one step of their DAC."""
    steps = np.array([shots.states[shots.radio_of[k]].capabilities.converter_step for k in devices])
    return devices[shares * shots.ofdm.full_power < steps].tolist()
