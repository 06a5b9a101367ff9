"""The fading 'rayleigh', 'rician' or 'none', as it suits the server and the devices' speed."""

from sim_backend.channels.array import ArrayChannel
from sim_backend.channels.doppler import MovingFade
from sim_backend.channels.fading import BlockFading
from testbed.core.channel import Channel, ChannelContext


def flat_fading(context: ChannelContext) -> Channel:
    if context.experiment.array:
        return ArrayChannel(context.experiment, context.carrier_hz, context.trial)
    if context.doppler_hz:
        return MovingFade(context)
    return BlockFading(context.experiment, context.trial)
