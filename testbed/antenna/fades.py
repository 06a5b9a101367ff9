"""The statistics of a fading channel at antennas that cannot scan, from many fades in one place."""

from dataclasses import dataclass

import numpy as np

from testbed.antenna.problem import beam_gains
from testbed.core.array_rig import ArrayRig, ArraySounding
from testbed.core.units import Array

_FADES = 256
"""An average gain is then known within 1 / sqrt(256), or 0.3 dB."""


@dataclass(frozen=True)
class Fades:
    channels: Array
    """complex ``[devices, fades, antennas]``."""
    error_powers: Array
    """``[devices]``."""

    @classmethod
    def still(cls, sounding: ArraySounding) -> "Fades":
        return cls(sounding.channels[:, None], sounding.error_powers)

    @property
    def modes(self) -> Array:
        """``[devices, modes, antennas]``, of the covariance E h h^H less the pilots' noise."""
        covariance = self.channels.mT @ self.channels.conj() / self.channels.shape[1]
        powers, directions = np.linalg.eigh(covariance)
        powers = np.maximum(powers - self.error_powers[:, None], powers / _FADES)
        return np.sqrt(np.abs(powers))[..., None] * directions.mT

    def scattered(self, beam: Array, steady: Array) -> Array:
        """The scattered power s through the beam, ``[devices]``, beside the steady power m.

        The gain has the variance s^2 + 2 s m, which shows a small s better than its mean does.
        """
        gains = beam_gains(self.channels[:, :, None], beam)
        return np.sqrt(steady**2 + gains.var(axis=1)) - steady

    def rician_k(self, beam: Array, unfaded: ArraySounding, of_one_antenna: float) -> float:
        """Through the beam."""
        steady = beam_gains(unfaded.channels[:, None], beam) * of_one_antenna / (of_one_antenna + 1)
        return common_k(steady, self.scattered(beam, steady))


def common_k(steady: Array, scattered: Array) -> float:
    """A beam weighs steady and scattered power differently for each device; schemes take one K."""
    return float(np.median(steady / (scattered + 1e-30)))


def sound_fades(rig: ArrayRig) -> Fades:
    soundings = [rig.sound_fade(index) for index in range(_FADES)]
    return Fades(
        np.stack([one.channels for one in soundings], axis=1).astype(complex),
        np.mean([one.error_powers for one in soundings], axis=0),
    )
