"""What the controller takes from the experiment's channel before any bench is opened."""

import math
from dataclasses import replace

from testbed.channels.guarded import GuardedChannel
from testbed.channels.law import law_of
from testbed.core.config.experiment import NOISES_DBM_PER_HZ
from testbed.core.errors import InfeasibleSettings
from testbed.core.run_config import RunConfig


def with_channel_law(config: RunConfig) -> RunConfig:
    """A channel that cannot be opened is refused here, before a process or a radio starts.

    Any ``link.snr_db`` becomes a noise density, which is all that benches and nodes know.
    """
    config = _with_noise_for_snr(config)
    if config.in_a_room or config.experiment.channel.in_blocks:
        return config
    channel = _channel_of(config)
    if config.experiment.channel.by_formula:
        return config
    return replace(config, drawn_channel=(channel.path_gains, law_of(channel).rician_k))


def _with_noise_for_snr(config: RunConfig) -> RunConfig:
    link = config.experiment.link
    if (asked_db := link.snr_db) is None:
        return config
    if config.in_a_room:
        raise InfeasibleSettings(
            "link.snr_db cannot hold on a bench whose channel is 'physical', where the noise is "
            "the room's; remove it, or set the bench's channel = 'overlay'"
        )
    plain = _with_noise(config, link.noise_psd_dbm_per_hz)
    if not plain.experiment.channel.by_formula:
        plain = replace(plain, drawn_channel=(_channel_of(plain).path_gains, 0.0))
    assert plain.snr_db is not None
    noise = link.noise_psd_dbm_per_hz + plain.snr_db - asked_db
    least, most = NOISES_DBM_PER_HZ
    if not least <= noise <= most:
        verb, by_db = ("raise", least - noise) if noise < least else ("lower", noise - most)
        raise InfeasibleSettings(
            f"link.snr_db = {asked_db:g} takes a noise of {noise:.0f} dBm/Hz, which is outside "
            f"{least} to {most}; {verb} link.tx_power_dbm by {math.ceil(by_db)} dB or more, "
            "and the noise follows it at the same SNR"
        )
    return replace(_with_noise(config, noise), asked_snr_db=asked_db)


def _with_noise(config: RunConfig, dbm_per_hz: float) -> RunConfig:
    experiment = config.experiment
    link = experiment.link.model_copy(update={"snr_db": None, "noise_psd_dbm_per_hz": dbm_per_hz})
    return replace(config, experiment=experiment.model_copy(update={"link": link}))


def _channel_of(config: RunConfig) -> GuardedChannel:
    return GuardedChannel.of(replace(config.channel_context, trial=0))
