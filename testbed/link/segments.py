"""One data shot: set its levels, send it pre-equalised, and judge its check pilots."""

import math
from dataclasses import dataclass, field

import numpy as np

from testbed.core.errors import BenchError
from testbed.core.units import Array, energy
from testbed.link import causes, levels
from testbed.link.access import AirAccess
from testbed.link.rephasing import rephase, rephases
from testbed.link.shots import LATE_REMEDY, SERVER_LABEL, Shots
from testbed.link.sounder import Sounder
from testbed.link.state import LinkState
from testbed.link.tracking import Sounding, tracks_frequency
from testbed.modem.checks import headroom, judge, symbols_needed
from testbed.modem.equalizer import Equalizers, equalizers_for
from testbed.modem.sounding import Estimates
from testbed.net import messages as m

TRACKING_GAIN = 0.3


@dataclass(frozen=True)
class Segment:
    """Powers are those of one symbol at the server."""

    received: float
    noise: levels.Noise
    problems: list[str] = field(default_factory=list)
    remedy: str = ""
    overdriven: bool = False
    """The server clipped."""
    misalignment: float = 0.0
    power: float = 0.0
    """Of all devices' parts, each on its own."""
    foreseen: float = 0.0
    """The error that the channels' nulls and the estimates' noise should leave."""
    leak: float = 0.0
    """The senders' DC, as ranging measured it."""
    below_one_step: list[int] = field(default_factory=list)


def send_segment(
    shots: Shots,
    sounder: Sounder,
    round_index: int,
    span: range,
    sounding: Sounding,
    amplitudes: Array,
    access: AirAccess,
    noise_gain: float,
) -> tuple[Array, Segment]:
    """The payload as it arrived, and what is known of it.

    ``noise_gain`` is what decoding will multiply this shot's noise power by.
    """
    link = shots.link
    estimates, devices = sounding.estimates, np.flatnonzero(amplitudes)
    if not len(devices):
        noise = levels.data_noise(link, estimates.noise_power, 0.0, 0.0)
        return np.zeros((len(span), link.ofdm.width)), Segment(0.0, noise)
    if not access.coherent:  # No phase is at stake, so this sounding's news is used at once.
        sounder.tracker.follow(frequency_only=True)
    arriving, trims = (amplitudes * access.rms)[devices], link.trims[devices]

    # Checks all arrive at one level, so that a strong device's distortion hides no weak one.
    root, reach = math.sqrt(len(devices)), sounding.reach[devices]
    loudest = max(levels.quiet_level(link), float(arriving.sum()))
    check = max(sounder.pilot_level, float(arriving.min()))
    check = min(check, min(link.ofdm.full_power, loudest) / root)
    most = reach * trims * headroom(link.ofdm, len(devices))
    check = min(check, float(most.min()))
    needed = np.maximum(arriving, check) / trims
    equalizers = equalizers_for(estimates.responses[devices], needed, sounder.floors[devices])
    boosts = estimates.gains[devices] / equalizers.reach
    check = min(check, loudest / float(np.linalg.norm(boosts)))
    level = max(float(arriving @ boosts), check * float(np.linalg.norm(boosts)))

    shares = np.zeros(len(amplitudes))
    shares[devices] = arriving / equalizers.reach
    senders = levels.senders_noise(link, shares, estimates.gains, link.trims)
    noise = levels.data_noise(link, estimates.noise_power, level, senders)
    if levels.refuses(link, noise_gain * noise.excess):
        raise BenchError(causes.of_noise(link, noise_gain * noise.excess))
    power = float(arriving @ arriving)
    if levels.in_dead_zone(link, estimates.noise_power, power) and levels.is_strict(link):
        raise BenchError(causes.TOO_FAINT)

    overlaid = link.wiring.channel == "overlay"
    fullest = np.full(len(devices), level / root) if overlaid else estimates.gains[devices] * trims
    leak = float(levels.leaks(link)[devices] @ fullest**2)
    check_snr = check**2 / (estimates.noise_power + senders + leak)
    symbols = symbols_needed(link.ofdm, len(devices), check_snr)
    frame = m.DataFrame(len(devices), symbols, span.start, len(span), access.coherent)
    weights = _weights(link, estimates, devices, equalizers)
    # Energies add with the mean of |w H|^2, which is 1 + ripple.
    sent = amplitudes[devices] / np.sqrt(1 + equalizers.ripple * (not access.coherent))
    faint = levels.below_one_step(link, shares, link.trims)
    parts = [
        m.Part(device, slot, float(sent[slot]), check, bool(faint[device]))
        for slot, device in enumerate(devices.tolist())
    ]
    sounded_at = sounding.ticks[devices]
    if access.coherent and rephases(link):
        # A device that counts for more in the sum has its phase measured better.
        pilots = np.clip(arriving, check, most)
        fired, fresh = rephase(shots, round_index, level, frame, parts, pilots, weights)
        if not (fired.trouble or fired.clipped):  # Else the checks tell if the old phases will do.
            weights, sounded_at = fresh, np.full(len(devices), fired.tick)
    fired = shots.fire("data", round_index, level, frame, shots.aligned_bursts(parts), weights)

    checks = (fired.heard.checks if access.coherent else abs(fired.heard.checks)) / check
    unsure = estimates.error_powers[devices] / equalizers.reach**2
    scatter = 1 / check_snr + len(devices) * equalizers.ripple
    error_powers = unsure + scatter / (symbols * link.ofdm.width)
    verdict = judge(checks, error_powers, link.modem.check_tolerance)
    problems = [f"device {devices[slot]} was {what}" for slot, what in verdict.faults.items()]
    kinds = set(verdict.faults.values())
    remedy = causes.of_faults(link, kinds, leak / (root * check) ** 2) if kinds else ""
    if fired.trouble:
        problems, remedy = fired.trouble, LATE_REMEDY
    elif fired.clipped:
        problems = [f"{who} clipped" for who in fired.clipped]
        remedy = causes.of_clipping(link, SERVER_LABEL in fired.clipped)
    elif not problems and access.coherent and tracks_frequency(link):
        _track(link, devices, checks[0], fired.tick - sounded_at, fired.tick)
    return fired.heard.grid, Segment(
        energy(fired.heard.grid) / fired.heard.grid.size,
        noise,
        problems,
        remedy,
        overdriven=SERVER_LABEL in fired.clipped,
        misalignment=verdict.misalignment,
        power=power,
        foreseen=float(arriving**2 @ (equalizers.ripple + unsure)),
        leak=leak,
        below_one_step=np.flatnonzero(faint).tolist(),
    )


def _weights(
    link: LinkState, estimates: Estimates, devices: Array, equalizers: Equalizers
) -> Array:
    """The equalisers, less the corrections that are switched off."""
    weights, corrections = equalizers.weights, link.modem.corrections
    delays = link.ofdm.delay_ramp(estimates.delays_samples[devices])
    if "channel" not in corrections:
        weights = delays.conj() / equalizers.reach[:, None]
    if "timing" not in corrections:
        weights = weights * delays
    return weights.astype(np.complex64)


def _track(link: LinkState, devices: Array, checks: Array, elapsed: Array, tick: int) -> None:
    """The phase that a device gained since its sounding is its remaining frequency offset."""
    radios = np.array(link.radio_of)[devices]
    slopes = np.angle(checks) / math.tau / elapsed
    for radio in np.unique(radios):
        turns = TRACKING_GAIN * float(slopes[radios == radio].mean())
        link.adjust(radio, tick, turns=turns)
