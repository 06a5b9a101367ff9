"""Who sends how strongly in a data shot, given a sounding and a plan."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.core.errors import InfeasibleLink
from testbed.core.units import Array
from testbed.link import causes, levels
from testbed.link.access import AirAccess
from testbed.link.sounder import Sounder
from testbed.link.state import LinkState
from testbed.link.tracking import Sounding
from testbed.modem.checks import check_snrs, headroom, symbols_needed
from testbed.modem.equalizer import Equalizers, equalizers_for
from testbed.modem.sounding import Estimates
from testbed.net import messages as m


@dataclass(frozen=True)
class Layout:
    """Arrays have a value for each sender. Amplitudes and powers are a symbol's at the server."""

    sounding: Sounding
    devices: Array
    parts: list[m.Part]
    arriving: Array
    equalizers: Equalizers
    weights: Array
    """The equalisers, less the corrections that are switched off."""
    level: float
    noise: levels.Noise
    leak: float
    """The senders' DC, as ranging measured it."""
    check: float
    """The amplitude of all check pilots."""
    check_symbols: int
    check_snrs: Array
    """At one end of the shot."""
    unsure: Array
    """The squared error of each gain that the sounding's noise leaves."""
    spread: float
    """The most error that the plan's own factors for the subcarriers can leave."""

    @property
    def power(self) -> float:
        """Of all devices' parts, each on its own."""
        return float(self.arriving @ self.arriving)

    @property
    def shares(self) -> Array:
        if not self.power:
            return np.full(len(self.devices), 1 / len(self.devices))
        return self.arriving**2 / self.power


def lay_out(
    link: LinkState,
    sounder: Sounder,
    sounding: Sounding,
    amplitudes: Array,
    access: AirAccess,
    noise_gain: float,
    shapes: Array | None = None,
) -> Layout:
    """For a plan in which someone sends. Decoding multiplies the noise by ``noise_gain``."""
    estimates, devices = sounding.estimates, np.flatnonzero(amplitudes)
    arriving, trims = (amplitudes * access.rms)[devices], link.trims[devices]

    # Checks all arrive at one level, so that a strong device's distortion hides no weak one.
    root, reach = math.sqrt(len(devices)), sounding.reach[devices]
    loudest = max(levels.quiet_level(link), float(arriving.sum()))
    check = max(sounder.pilot_level, float(arriving.min()))
    check = min(check, min(link.ofdm.full_power, loudest) / root)
    most = reach * trims * headroom(link.ofdm, len(devices))
    check = min(check, float(most.min()))
    needed = np.maximum(arriving, check) / trims
    shapes = None if shapes is None else shapes[devices]
    equalizers = equalizers_for(
        estimates.responses[devices], needed, sounder.floors[devices], shapes
    )
    # A channel that moves may have come out of its fade by the time of the shot.
    gains = np.maximum(estimates.gains, sounder.mean_gains * sounder.motion.moves)
    boosts = gains[devices] / equalizers.reach
    check = min(check, loudest / float(np.linalg.norm(boosts)))
    level = max(float(arriving @ boosts), check * float(np.linalg.norm(boosts)))

    shares = np.zeros(len(amplitudes))
    shares[devices] = arriving / equalizers.reach
    senders = levels.senders_noise(link, shares, estimates.gains, link.trims)
    noise = levels.data_noise(link, estimates.noise_power, level, senders)
    if levels.refuses(link, noise_gain * noise.excess):
        raise InfeasibleLink(causes.of_noise(link, noise_gain * noise.excess))
    power = float(arriving @ arriving)
    if levels.in_dead_zone(link, estimates.noise_power, power) and levels.is_strict(link):
        raise InfeasibleLink(causes.TOO_FAINT)

    overlaid = link.wiring.channel == "overlay"
    fullest = np.full(len(devices), level / root) if overlaid else estimates.gains[devices] * trims
    leak = float(levels.leaks(link)[devices] @ fullest**2)
    disturbance = estimates.noise_power + senders + leak
    symbols = symbols_needed(link.ofdm, len(devices), check**2 / disturbance)
    # Energies add with the mean of |w H|^2, which is 1 + ripple.
    sent = amplitudes[devices] / np.sqrt(1 + equalizers.ripple * (not access.coherent))
    faint = levels.below_one_step(link, shares, link.trims)
    parts = [
        m.Part(device, slot, float(sent[slot]), check, bool(faint[device]))
        for slot, device in enumerate(devices.tolist())
    ]
    checks = np.full(len(devices), check)
    return Layout(
        sounding,
        devices,
        parts,
        arriving,
        equalizers,
        _weights(link, estimates, devices, equalizers, shapes),
        level,
        noise,
        leak,
        check,
        symbols,
        symbols * check_snrs(link.ofdm, checks, disturbance, equalizers.ripple),
        estimates.error_powers[devices] / equalizers.reach**2,
        0.0 if shapes is None else float(arriving @ shapes.std(axis=-1)) ** 2,
    )


def _weights(
    link: LinkState,
    estimates: Estimates,
    devices: Array,
    equalizers: Equalizers,
    shapes: Array | None,
) -> Array:
    weights, corrections = equalizers.weights, link.modem.corrections
    delays = link.ofdm.delay_ramp(estimates.delays_samples[devices])
    if "channel" not in corrections:
        weights = delays.conj() / equalizers.reach[:, None]
        if shapes is not None:
            weights *= shapes / np.sqrt(np.mean(shapes**2, axis=-1, keepdims=True))
    if "timing" not in corrections:
        weights = weights * delays
    return weights.astype(np.complex64)
