"""The tapped delay lines A to E of 3GPP TR 38.901, drawn by Sionna."""

import numpy as np

from testbed.core.channel import ChannelContext, Moment
from testbed.core.errors import InputError
from testbed.core.units import Array


class Tdl:
    """Without a speed each round has a draw of its own. With one, a single draw runs on in time.

    Antennas fade independently, wherever they stand. Sionna draws from one generator for the whole
    process, so that is seeded for each draw and then put back as it was. Sionna is imported only
    here, and PyTorch's generator is left as it was too.
    """

    def __init__(self, context: ChannelContext) -> None:
        import torch

        settings = context.experiment.channel
        with torch.random.fork_rng(devices=[]):  # Importing Sionna seeds PyTorch at random.
            try:
                from sionna.phy.channel.tr38901 import TDL
            except ModuleNotFoundError as error:
                raise InputError(
                    f"channel.fading: '{settings.fading}' needs Sionna; "
                    "in a clone, pip install '.[3gpp]'"
                ) from error
        self._model = TDL(
            settings.fading[-1].upper(),
            settings.delay_spread_s,
            context.carrier_hz,
            min_speed=settings.speed_m_per_s,
            num_rx_ant=context.antennas,
            precision="double",
            device="cpu",
        )
        self._context = context
        self.delays_s: Array = self._model.delays.numpy()
        self.path_gains, self.doppler_hz = context.path_gains, context.doppler_hz

    def taps(self, moment: Moment) -> Array:
        draw = 0 if self.doppler_hz else moment.round
        # The model samples from time 0 at a steady rate, so the second sample is the one wanted.
        rate_hz = 1 / moment.time_s if self.doppler_hz and moment.time_s else np.inf
        shared = self._model.torch_rng
        before = shared.get_state()
        try:
            shared.manual_seed(int(self._context.generator("tdl", draw).integers(2**63)))
            gains, _ = self._model(len(self.path_gains), 2, rate_hz)
        finally:
            shared.set_state(before)
        return np.sqrt(self.path_gains)[:, None, None] * gains[:, 0, :, 0, 0, :, 1].numpy()
