"""Measured channels, replayed a snapshot a round."""

from pathlib import Path

import numpy as np

from testbed.core.channel import ChannelContext, Moment
from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.records.channel_file import read_channels

_SAME_EDGE = 1e-3


class Measured:
    """A response becomes a tap for each sample of the transform, which is exact on the subcarriers.

    Between the band's edges it is faded from one to the other, so that the taps die away quickly.
    """

    doppler_hz = 0.0

    def __init__(self, context: ChannelContext) -> None:
        experiment, size = context.experiment, context.fft_size
        assert experiment.channel.file is not None
        self._path = Path(experiment.channel.file)
        stored = read_channels(self._path, experiment.devices, experiment.rounds)
        self._h, self.snapshots, self.surveyed = stored.h, len(stored.h), stored.surveyed
        count, wanted_hz = self._h.shape[-1], context.frequencies_hz
        given_hz = stored.frequencies_hz
        if given_hz is None:
            even_hz = np.linspace(wanted_hz[0], wanted_hz[-1], count)
            given_hz = wanted_hz if count == len(wanted_hz) else even_hz
        self.delays_s, self._to_taps = np.zeros(1), np.ones((1, 1))
        on_subcarriers = self._to_taps
        if count > 1:
            on_subcarriers = self._interpolation(given_hz, wanted_hz)
            self.delays_s = (np.arange(size) - size // 2) / context.sample_rate_hz
            self._to_taps = on_subcarriers @ _taps_of_subcarriers(size, len(wanted_hz))
        powers = (np.mean(np.abs(h @ on_subcarriers) ** 2, axis=-1) for h in self._h)
        self.path_gains: Array = sum(powers, np.zeros(experiment.devices)) / self.snapshots
        if self.surveyed:
            self.path_gains = np.where(self.path_gains > 0, self.path_gains, self.surveyed[0])
        if not self.path_gains.all():
            raise InputError(
                f"{self._path}: h is 0 for device {self.path_gains.argmin()} in every snapshot; "
                "leave that device out of the file"
            )

    def taps(self, moment: Moment) -> Array:
        if moment.round > self.snapshots:
            raise InputError(
                f"{self._path}: h has {self.snapshots} snapshots, and round {moment.round} needs "
                "another; repeat them in the file, or stop sooner"
            )
        return (self._h[max(moment.round, 1) - 1] @ self._to_taps)[:, None]

    def _interpolation(self, given_hz: Array, wanted_hz: Array) -> Array:
        """Linear, ``[given, wanted]``."""
        slack_hz = _SAME_EDGE * wanted_hz[-1]
        if given_hz[0] > wanted_hz[0] + slack_hz or given_hz[-1] < wanted_hz[-1] - slack_hz:
            raise InputError(
                f"{self._path}: frequencies_hz spans {given_hz[0]:.6g} to {given_hz[-1]:.6g}, and "
                f"the subcarriers span {wanted_hz[0]:.6g} to {wanted_hz[-1]:.6g}; give offsets "
                "from the carrier, or narrow the band with the bench's modem.subcarriers or "
                "modem.fft_size, as in the run that wrote it, or with link.bandwidth_hz"
            )
        return np.array([np.interp(wanted_hz, given_hz, row) for row in np.eye(len(given_hz))])


def _taps_of_subcarriers(size: int, width: int) -> Array:
    """``[subcarriers, taps]``."""
    half = width // 2
    bins = np.zeros((width, size))
    bins[np.arange(width), np.r_[-half:0, 1 : half + 1]] = 1
    bins[half - 1 : half + 1, 0] = 0.5
    fade = np.sin(np.linspace(0, np.pi / 2, size - width + 1)[1:-1]) ** 2
    bins[0, half + 1 : -half], bins[-1, half + 1 : -half] = fade, 1 - fade
    return np.fft.fftshift(np.fft.ifft(bins), axes=-1)
