"""From what was measured to its cause and remedy. Each is a finding, a semicolon and a remedy."""

from collections.abc import Collection
from typing import get_args

from testbed.core.config.bench import Correction
from testbed.core.units import db
from testbed.link.advice import calibrate_command, calibration_remedy
from testbed.link.state import LinkState

_EXPLAINED = 0.25
"""A flaw is blamed if it is at least this share of what the checks tolerate."""
_ACCEPT = "raise modem.check_tolerance to accept it"
_NON_COHERENT = "--scheme non-coherent, which `testbed link-test --non-coherent` checks"
LESS_DRIVE = (
    "lower the devices' tx_gain_db, or raise modem.backoff_db; if the compression is simulated, "
    "raise its compression_db"
)
TOO_FAINT = (
    "the server's converter rounds the sum away, as that and the noise are so faint; "
    "raise the server's rx_gain_db, or lower learning.gradient_bound"
)


def steering(link: LinkState) -> str | None:
    """If a radio says that it does not run from the clock that the bench shares."""
    if link.config.bench.clock == "shared" and link.declares_free:
        return (
            "a B200mini only steers its own crystal towards a shared clock, and hunts by some "
            "hertz around it"
        )
    return None


def drift_remedy(link: LinkState) -> str:
    reference = "a shared reference for all radios (clock = 'shared')"
    if link.config.bench.clock == "shared":
        reference = "a shared reference that really reaches every radio (check its cables)"
    ways = [f"a shorter loop ({loop_setting(link)})", reference, _NON_COHERENT]
    if link.config.experiment.link.values_per_symbol == 2:
        ways.insert(0, "one value a symbol (link.values_per_symbol, or --values-per-symbol)")
    if steered := steering(link):
        ways.remove(reference)
        return f"{steered}, so use {', or '.join(ways)}"
    return f"use {', or '.join(ways)}"


def loop_setting(link: LinkState) -> str:
    if link.wiring.channel == "simulated":
        return "simulation.loop_latency_s"
    return "a faster or idler computer, and no options.lead_s or kernel_buffers"


def of_motion(link: LinkState) -> str:
    return (
        "the channel changes between a sounding and its data; use a shorter loop "
        f"({loop_setting(link)}), or more modem.max_repeats, or one value a symbol, or "
        "--scheme non-coherent"
    )


def of_missing(link: LinkState, smeared: bool) -> str:
    """``smeared`` pilots are loud and match at no delay, though ranging has just found them."""
    if link.echoes.needed_prefix > link.ofdm.prefix:
        return _too_short_a_prefix(link)
    remedy = "check that radio's stream and clock, and that the link is not too weak"
    if smeared:
        symbol_us = 1e6 * link.ofdm.fft_size / link.sample_rate_hz
        remedy += f"; under a delay spread near {symbol_us:.0f} us, raise modem.fft_size"
    return remedy


def of_distortion(link: LinkState, leak: float) -> str:
    """``leak`` is the senders' DC, as a share of the signal."""
    if flaw := _flaw(link, leak, _EXPLAINED * link.modem.check_tolerance**2):
        return flaw
    if link.senders_noise:
        return (
            "some radios send noise of their own; lower their transmit gains and have them send "
            f"nearer full scale, as with a lower learning.gradient_bound, or {_ACCEPT}"
        )
    if link.echoes.needed_prefix > 1.5 * link.ofdm.fft_size:  # Its later paths cannot be seen.
        return _too_short_a_prefix(link)
    return (
        "ranging shows no echo, image or DC that explains it; look for another transmitter in the "
        f"band, and with `{calibrate_command(link, 'linearity,drift')}` for compression or phase "
        f"noise, or {_ACCEPT}"
    )


def of_faults(link: LinkState, kinds: Collection[str], leak: float) -> str:
    """``kinds`` are those of the check pilots' verdict."""
    if missing := [name for name in get_args(Correction) if name not in link.modem.corrections]:
        return f"modem.corrections lacks {' and '.join(map(repr, missing))}; put that back"
    if "absent" not in kinds and (flaw := _flaw(link, leak, link.modem.check_tolerance**2 / 2)):
        return flaw
    if "out of phase" in kinds:
        return f"the phase does not hold from sounding to data; {drift_remedy(link)}"
    if "off in gain" in kinds:
        return (
            "the gain does not hold from sounding to data; keep the room still, and look for "
            f"compression with `{calibrate_command(link, 'linearity')}`"
        )
    return (
        "its samples do not arrive when they should; check that radio's stream and cable, "
        "and lighten the computer's load"
    )


def of_interference(link: LinkState) -> str:
    remedy = "choose a quieter carrier_hz, or shield the radios or join them by cables"
    if link.config.experiment.interferer:
        remedy = "lower interferer.duty or interferer.over_noise_db"
    return (
        f"the band is too busy for pilots to pass between the bursts; {remedy}, "
        "or raise modem.max_repeats"
    )


def of_compression(distortion: float) -> str:
    return (
        f"an amplifier's compression distorts the signal by {db(distortion):.0f} dB; {LESS_DRIVE}"
    )


def of_clipping(link: LinkState, server: bool) -> str:
    if not server:
        return "its peaks pass its converter's full scale; raise modem.backoff_db"
    if link.wiring.spare_gains_db is not None:
        return "more arrives than its converter takes; raise simulation.converter_bits"
    return "more arrives than its converter takes; lower the server's rx_gain_db, or attenuate"


def of_noise(link: LinkState, excess: float) -> str:
    """Why the sum would have ``excess`` times the experiment's noise."""
    finding = f"the noise would be {db(excess):.1f} dB above the experiment's"
    quieter = "lower link.tx_power_dbm or raise link.noise_psd_dbm_per_hz"
    if link.config.asked_snr_db is not None:
        quieter = "lower link.snr_db"
    if link.wiring.channel == "overlay":
        return (
            f"{finding}, which asks for a higher SNR than the radios' own link has; raise their "
            f"tx_gain_db or lessen the attenuation, or {quieter}; --force runs it anyway"
        )
    bits = link.config.bench.simulation.converter_bits
    return (
        f"{finding}, as converters of {bits} bits cannot span the range from that noise to the "
        f"signal; raise simulation.converter_bits, or {quieter}; --force runs it anyway"
    )


def _flaw(link: LinkState, leak: float, least: float) -> str | None:
    """A folded band, or the largest of interference, image and leak, if it reaches ``least``."""
    echoes, spilled = link.echoes, link.echoes.interference
    if echoes.folded > least / 2:
        return (
            f"a radio's carrier is so far off that {echoes.folded:.0%} of its band lies past half "
            "the sample rate; give Plutos the options.xo_correction_hz that `testbed calibrate` "
            "finds, or raise the sample rate, or lower modem.subcarriers"
        )
    image = sum(one.image for one in echoes.profiles.values()) / max(len(echoes.profiles), 1)
    if max(spilled, image, leak) < least:
        return None
    if max(image, leak) > spilled:
        finding = f"the radios' IQ imbalance leaves images at {db(image):.0f} dBc"
        if leak > image:
            finding = f"the senders' DC lands among the subcarriers, at {db(leak):.0f} dBc"
        return f"{finding}; {calibration_remedy(link)}, or {_ACCEPT}"
    return _too_short_a_prefix(link)


def _too_short_a_prefix(link: LinkState) -> str:
    echoes = link.echoes
    fits = echoes.needed_prefix <= link.ofdm.fft_size
    longer = "modem.max_cyclic_prefix" if fits else "modem.fft_size, or lower the sample rate"
    return (
        f"the echoes' delay spread of {1e6 * echoes.spread_samples / link.sample_rate_hz:.0f} us "
        f"needs a cyclic prefix of {echoes.needed_prefix} samples, not {link.ofdm.prefix}; "
        f"raise {longer}"
    )
