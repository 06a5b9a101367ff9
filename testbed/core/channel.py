"""The Channel interface: what the air does between each device and the server's antennas."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from testbed.core.config import deployment
from testbed.core.config.array import wavelength_m
from testbed.core.config.experiment import Experiment
from testbed.core.seeds import generator
from testbed.core.units import Array


@dataclass(frozen=True)
class ChannelContext:
    """What a channel is made from."""

    experiment: Experiment
    """The run's experiment, with every setting."""
    carrier_hz: float
    """The bench's carrier, or else the experiment's."""
    sample_rate_hz: float
    """The bench's sample rate, or else the experiment's bandwidth."""
    fft_size: int
    """The length of the modem's transform."""
    subcarriers: int
    """How many subcarriers the modem uses."""
    trial: int = 0
    """Which of ``--trials`` this is; 0 in a plain run."""

    @property
    def path_gains(self) -> Array:
        """The average power gains of the experiment's deployment, ``[devices]``."""
        return deployment.path_gains(self.experiment)

    @property
    def antennas(self) -> int:
        """How many antennas the server has."""
        return self.experiment.array.antennas if self.experiment.array else 1

    @property
    def doppler_hz(self) -> float:
        """The greatest Doppler shift at ``channel.speed_m_per_s``."""
        return self.experiment.channel.speed_m_per_s / wavelength_m(self.carrier_hz)

    @property
    def frequencies_hz(self) -> Array:
        """The used subcarriers' offsets from the carrier, in rising order."""
        half = self.subcarriers // 2
        return np.r_[-half:0, 1 : half + 1] * (self.sample_rate_hz / self.fft_size)

    def generator(self, purpose: str, *indices: int) -> np.random.Generator:
        """A channel takes all its randomness from here. Each trial of a seed has its own."""
        return generator(self.experiment.seed, f"channel: {purpose}", self.trial, *indices)


@dataclass(frozen=True)
class Moment:
    """When and where a channel is asked for its taps."""

    round: int
    """Counted from 1. A server with several antennas learns the fading from rounds below 0."""
    time_s: float = 0.0
    """The time on the bench's own clock, whose origin is arbitrary."""
    positions_m: Array = field(default_factory=lambda: np.zeros(1))
    """Where the server's antennas stand along their line, ``[antennas]``."""
    travel_rounds: float = 0.0
    """The part of a round that a stage's travel has added; whole ones are in ``round``."""


class Channel(Protocol):
    """Gives the taps between each device and the server's antennas.

    A run makes it as ``Channel(context, **channel.options)``. It must depend on its context and
    the moment alone, because each process of a run makes its own, and asks in any order.

    It may declare ``snapshots``, if it has only so many rounds, and ``surveyed``, a pair of the
    average power gains and the Rician factor that schemes are to be told.
    """

    @property
    def delays_s(self) -> Array:
        """The delay of each tap, ``[taps]``. They are the same for all devices and moments."""

    @property
    def path_gains(self) -> Array:
        """The average of each device's power gain at one antenna, ``[devices]``."""

    @property
    def doppler_hz(self) -> float:
        """How fast the taps change with ``time_s``; 0 if they depend on the round alone."""

    def taps(self, moment: Moment) -> Array:
        """Amplitude gains with the path loss, complex ``[devices, antennas, taps]``."""
