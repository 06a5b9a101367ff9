"""A channel of your own: a steady direct path, and one reflection that fades in each round.

testbed run biased-ota --set channel.fading=two_rays.py:TwoRays --set channel.options.delay_s=4e-6
"""

import numpy as np

from testbed import ChannelContext, Moment


class TwoRays:
    doppler_hz = 0.0

    def __init__(self, context: ChannelContext, delay_s: float = 2e-6, share: float = 0.3) -> None:
        self.context, self.share = context, share
        self.delays_s = np.array([0.0, delay_s])
        self.path_gains = context.path_gains

    def taps(self, moment: Moment) -> np.ndarray:
        shape = len(self.path_gains), self.context.antennas
        real, imaginary = self.context.generator("reflection", moment.round).normal(
            size=(2, *shape)
        )
        direct = np.full(shape, np.sqrt(1 - self.share))
        reflected = np.sqrt(self.share / 2) * (real + 1j * imaginary)
        return np.sqrt(self.path_gains)[:, None, None] * np.stack([direct, reflected], axis=-1)
