"""Between the experiment's physical units and the radios' full scale."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.core.units import Array, from_db, watts
from testbed.link.state import LinkState
from testbed.net.messages import SERVER_RADIO
from testbed.node.receiver import step_of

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
    def of(cls, link: LinkState) -> "Scale":
        server = link.states[SERVER_RADIO]
        full_scale_w = watts(server.capabilities.rx_full_scale_dbm - server.settings.rx_gain_db)
        per_sqrt_joule = math.sqrt(link.sample_rate_hz / full_scale_w)
        energy_j = link.config.experiment.link.symbol_energy_j
        return cls(per_sqrt_joule, per_sqrt_joule * math.sqrt(energy_j))

    def noise_psd_w_per_hz(self, noise_power: float) -> float:
        return noise_power / self.per_sqrt_joule**2


@dataclass(frozen=True)
class Noise:
    power: float
    """In one symbol at the server."""
    excess: float
    """Its ratio to the noise that the experiment has."""


def data_noise(link: LinkState, sounded: float, level: float, senders: float) -> Noise:
    """The noise in a data shot of this level, given a sounding's and the senders' own.

    The overlay lifts each shot by a gain of its own, so there a sounding's noise says nothing about
    it: it is the experiment's, unless the radio's own, as ranging measured it, is more. Without an
    overlay the experiment's is what the server hears, in simulation less its converter's rounding.
    """
    if link.wiring.channel == "overlay":
        excess = max((level / quiet_level(link)) ** 2, 1.0)
        return Noise(excess * _declared_noise(link), excess)
    asked = sounded
    if link.wiring.channel == "simulated":
        rounding = link.states[SERVER_RADIO].capabilities.rounding_power
        asked = sounded - rounding if sounded > 2 * rounding else _declared_noise(link)
    return Noise(sounded + senders, (sounded + senders) / asked)


def quiet_level(link: LinkState) -> float:
    """The highest level at which an overlay still hides its radios' own noise."""
    if (server := link.overlay_levels) is None:
        return math.inf
    headroom = server.headroom(link.ofdm.full_power)
    return headroom * math.sqrt(_declared_noise(link) / max(server.noise_power, 1e-30))


def refuses(link: LinkState, excess: float) -> bool:
    """A room's noise is whatever it is."""
    return link.wiring.channel != "physical" and excess > _MOST_EXCESS and is_strict(link)


def is_strict(link: LinkState) -> bool:
    """A forced run goes on, and a measurement of the link shows what it finds."""
    return not (link.config.force or link.config.keep_failed_shots)


def in_dead_zone(link: LinkState, noise_power: float, power: float, steps: float = 1.0) -> bool:
    """Whether a sum is under this many steps of the server's converter, and its noise is too
    faint to dither it. Only in a room does nobody else set the level."""
    step = link.states[SERVER_RADIO].capabilities.converter_step
    undithered = link.wiring.channel == "physical" and noise_power < step**2 / 3
    return undithered and 0 < power < 2 * (steps * step) ** 2


def rounding_noise(link: LinkState) -> Array:
    """Of each device's converter, as a share of its full scale."""
    overlaid = link.wiring.channel == "overlay"
    steps = [step_of(link.states[radio].capabilities, overlaid) for radio in link.radio_of]
    return np.array(steps) ** 2 / 6


def leaks(link: LinkState) -> Array:
    """Each device's DC among the subcarriers, as a share of what its gain lets it send."""
    profiles = link.echoes.profiles
    return np.array([profiles[radio].leak if radio in profiles else 0.0 for radio in link.radio_of])


def below_one_step(link: LinkState, shares: Array, trims: Array) -> Array:
    """Which devices' rms, given as a share of full power, is under one step of their converter."""
    powers = (shares / trims * link.ofdm.full_power) ** 2
    return (shares > 0) & (powers < 6 * rounding_noise(link))


def senders_noise(link: LinkState, shares: Array, gains: Array, trims: Array) -> float:
    """What the converters of the devices that send add at the server. Dither doubles it."""
    rounding = rounding_noise(link) * (trims / link.ofdm.full_power) ** 2
    rounding *= 1 + below_one_step(link, shares, trims)
    return float(np.maximum(rounding - _DISTORTION * shares**2, 0) @ (gains**2 * (shares > 0)))


def _declared_noise(link: LinkState) -> float:
    return link.config.experiment.link.noise_psd_w_per_hz * Scale.of(link).per_sqrt_joule ** 2
