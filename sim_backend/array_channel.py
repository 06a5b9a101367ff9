"""The experiment's channel at an array: it depends on where the antennas stand."""

import math

import numpy as np

from testbed.core import deployment
from testbed.core.config.array import wavelength_m
from testbed.core.config.experiment import Experiment
from testbed.core.seeds import complex_normal, generator
from testbed.core.units import Array


class ArrayChannel:
    """h_u(x) = sum over paths l of beta_ul f_ul exp(j 2 pi x cos(theta_ul) / lambda).

    theta is uniform over a half turn. beta is CN(0, path gain / paths), or for a single path has
    exactly the path gain. The fade f = sqrt(K / (K + 1)) + sqrt(1 / (K + 1)) w has w from CN(0, 1)
    in every round, turning from one independent draw to the next in ``coherence_rounds``.

    ``carrier_hz`` is the bench's, where that replaces the experiment's.
    """

    def __init__(self, experiment: Experiment, carrier_hz: float | None = None) -> None:
        assert experiment.array is not None
        self._seed, self._coherence_rounds = experiment.seed, experiment.array.coherence_rounds
        self._scattered = 1 / (experiment.channel.rician_k + 1)
        self._wavenumber = math.tau / wavelength_m(carrier_hz or experiment.link.carrier_hz)
        self.path_gains = deployment.path_gains(experiment)
        shape = (experiment.devices, experiment.array.paths)
        self.cosines = np.cos(np.pi * generator(self._seed, "angles of arrival").random(shape))
        draws = self._normal("paths")
        shares = draws / (np.abs(draws) if shape[1] == 1 else math.sqrt(shape[1]))
        self._unfaded = np.sqrt(self.path_gains)[:, None] * shares
        self._latest: tuple[int | None, Array] = (None, self._unfaded)

    def coefficients(self, round_index: int | None, positions_m: Array) -> Array:
        """h, complex ``[devices, antennas]``; ``None`` switches the fading off."""
        phases = self._wavenumber * self.cosines[..., None] * np.asarray(positions_m)
        return np.einsum("ul,uln->un", self.amplitudes(round_index), np.exp(1j * phases))

    def amplitudes(self, round_index: int | None) -> Array:
        """beta f, complex ``[devices, paths]``."""
        if round_index is None or not self._scattered:
            return self._unfaded
        latest = self._latest
        if latest[0] != round_index:
            draw, since = divmod(round_index, self._coherence_rounds)
            turn = math.pi / 2 * since / self._coherence_rounds
            scatter = math.cos(turn) * self._normal("path fading", draw)
            scatter += math.sin(turn) * self._normal("path fading", draw + 1)
            fades = math.sqrt(1 - self._scattered) + math.sqrt(self._scattered) * scatter
            latest = self._latest = (round_index, self._unfaded * fades)
        return latest[1]

    def _normal(self, purpose: str, *indices: int) -> Array:
        draws = complex_normal(generator(self._seed, purpose, *indices), self.cosines.size)
        return draws.reshape(self.cosines.shape).astype(complex)
