"""Between the experiment's physical units and the radios' full scale."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.control.messages import SERVER_RADIO, Level
from testbed.control.receiver import step_of
from testbed.core.units import Array, from_db, watts
from testbed.uplink.shots import Shots

_MOST_EXCESS = from_db(1)
_DISTORTION = from_db(-50)
"""Rounding this far below a device's own signal follows that signal, as its image does."""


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


@dataclass(frozen=True)
class Noise:
    power: float
    """In one symbol at the server."""
    excess: float
    """Its ratio to the noise that the experiment has."""


def data_noise(shots: Shots, sounded: float, level: float, senders: float) -> Noise:
    """The noise in a data shot of this level, given a sounding's and the senders' own.

    The overlay lifts each shot by a gain of its own, so there a sounding's noise says nothing about
    it: it is the experiment's, unless the radio's own, as ranging measured it, is more. Without an
    overlay the experiment's is what the server hears, in simulation less its converter's rounding.
    """
    if shots.wiring.channel == "overlay":
        excess = max((level / quiet_level(shots)) ** 2, 1.0)
        return Noise(excess * _declared_noise(shots), excess)
    asked = sounded
    if shots.wiring.channel == "simulated":
        rounding = shots.states[SERVER_RADIO].capabilities.converter_step ** 2 / 6
        asked = sounded - rounding if sounded > 2 * rounding else _declared_noise(shots)
    return Noise(sounded + senders, (sounded + senders) / asked)


def quiet_level(shots: Shots) -> float:
    """The highest level at which an overlay still hides its radios' own noise."""
    levelled = shots.instructions.get(Level)
    if not isinstance(levelled, Level):
        return math.inf
    server = levelled.levels[SERVER_RADIO]
    headroom = server.headroom(shots.ofdm.full_power)
    return headroom * math.sqrt(_declared_noise(shots) / max(server.noise_power, 1e-30))


def refuses(shots: Shots, excess: float) -> bool:
    """A room's noise is whatever it is."""
    return shots.wiring.channel != "physical" and excess > _MOST_EXCESS and is_strict(shots)


def is_strict(shots: Shots) -> bool:
    """A forced run goes on, and a measurement of the link shows what it finds."""
    return not (shots.forced or shots.job.keep_failed_shots)


def in_dead_zone(shots: Shots, noise_power: float, power: float, steps: float = 1.0) -> bool:
    """Whether a sum is under this many steps of the server's converter, and its noise is too
    faint to dither it. Only in a room does nobody else set the level."""
    step = shots.states[SERVER_RADIO].capabilities.converter_step
    undithered = shots.wiring.channel == "physical" and noise_power < step**2 / 3
    return undithered and 0 < power < 2 * (steps * step) ** 2


def rounding_noise(shots: Shots) -> Array:
    """Of each device's converter, as a share of its full scale."""
    overlaid = shots.wiring.channel == "overlay"
    steps = [step_of(shots.states[radio].capabilities, overlaid) for radio in shots.radio_of]
    return np.array(steps) ** 2 / 6


def leaks(shots: Shots) -> Array:
    """Each device's DC among the subcarriers, as a share of what its gain lets it send."""
    profiles = shots.echoes.profiles
    return np.array(
        [profiles[radio].leak if radio in profiles else 0.0 for radio in shots.radio_of]
    )


def below_one_step(shots: Shots, shares: Array, trims: Array) -> Array:
    """Which devices' rms, given as a share of full power, is under one step of their converter."""
    powers = (shares / trims * shots.ofdm.full_power) ** 2
    return (shares > 0) & (powers < 6 * rounding_noise(shots))


def senders_noise(shots: Shots, shares: Array, gains: Array, trims: Array) -> float:
    """What the converters of the devices that send add at the server. Dither doubles it."""
    rounding = rounding_noise(shots) * (trims / shots.ofdm.full_power) ** 2
    rounding *= 1 + below_one_step(shots, shares, trims)
    return float(np.maximum(rounding - _DISTORTION * shares**2, 0) @ (gains**2 * (shares > 0)))


def _declared_noise(shots: Shots) -> float:
    return shots.job.experiment.link.noise_psd_w_per_hz * Scale.of(shots).per_sqrt_joule ** 2
