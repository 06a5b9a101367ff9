"""What the controller takes from the experiment's channel before any bench is opened."""

from dataclasses import replace

from testbed.channels.guarded import GuardedChannel
from testbed.channels.law import law_of
from testbed.core.run_config import RunConfig


def with_channel_law(config: RunConfig) -> RunConfig:
    """A channel that cannot be opened is refused here, before a process or a radio starts."""
    if config.in_a_room or config.experiment.channel.in_blocks:
        return config
    channel = GuardedChannel.of(replace(config.channel_context, trial=0))
    if config.experiment.channel.by_formula:
        return config
    return replace(config, drawn_channel=(channel.path_gains, law_of(channel).rician_k))
