"""The experiment's channel at an array: it depends on where the antennas stand."""

import math

import numpy as np

from testbed.core.channel import Moment
from testbed.core.config import deployment
from testbed.core.config.array import wavelength_m
from testbed.core.config.experiment import Experiment
from testbed.core.scheme import Trials
from testbed.core.seeds import complex_normal, generator
from testbed.core.units import Array


class ArrayChannel:
    """h_u(x) = sum over paths l of beta_ul f_ul exp(j 2 pi x cos(theta_ul) / lambda).

    theta is uniform over a half turn. beta is CN(0, path gain / paths), or for a single path has
    exactly the path gain. The fade f = sqrt(K / (K + 1)) + sqrt(1 / (K + 1)) w has w from CN(0, 1)
    at any time, turning from one independent draw to the next in ``coherence_rounds``. Time is in
    rounds: the round's number, plus the age that the stage's travel has added.

    ``carrier_hz`` is the bench's, where that replaces the experiment's.
    """

    delays_s, doppler_hz = np.zeros(1), 0.0

    def __init__(
        self, experiment: Experiment, carrier_hz: float | None = None, trial: int = 0
    ) -> None:
        assert experiment.array is not None
        self._seed, self._coherence_rounds = experiment.seed, experiment.array.coherence_rounds
        self._trials = Trials.up_to(trial)
        self._scattered = 1 / (experiment.channel.rician_k + 1)
        self._wavenumber = math.tau / wavelength_m(carrier_hz or experiment.link.carrier_hz)
        self.path_gains = deployment.path_gains(experiment)
        shape, placed_by = (experiment.devices, experiment.array.paths), experiment.deployment_seed
        self.cosines = np.cos(np.pi * generator(placed_by, "angles of arrival").random(shape))
        draws = self._normal(generator(placed_by, "paths"), 1)[0]
        shares = draws / (np.abs(draws) if shape[1] == 1 else math.sqrt(shape[1]))
        self._unfaded = np.sqrt(self.path_gains)[:, None] * shares
        self._latest: tuple[float | None, Array] = (None, self._unfaded)

    def taps(self, moment: Moment) -> Array:
        return self.coefficients(moment.round + moment.travel_rounds, moment.positions_m)[..., None]

    def coefficients(self, time: float | None, positions_m: Array) -> Array:
        """h, complex ``[devices, antennas]``; ``None`` switches the fading off."""
        return np.einsum("ul,uln->un", self.amplitudes(time), self.responses(positions_m))

    def amplitudes(self, time: float | None) -> Array:
        """beta f, complex ``[devices, paths]``."""
        if time is None or not self._scattered:
            return self._unfaded
        latest = self._latest
        if latest[0] != time:
            latest = self._latest = (time, self.of_trials(time, self._trials)[-1])
        return latest[1]

    def of_trials(self, time: float, trials: Trials) -> Array:
        """beta f, complex ``[trials, devices, paths]``."""
        draw, since = divmod(time, self._coherence_rounds)
        turn = math.pi / 2 * since / self._coherence_rounds
        last, coming = (
            self._normal(trials.generator(self._seed, "path fading", index), trials.count)
            for index in (int(draw), int(draw) + 1)
        )
        scatter = math.cos(turn) * last + math.sin(turn) * coming
        steady = math.sqrt(1 - self._scattered)
        return self._unfaded * (steady + math.sqrt(self._scattered) * scatter)

    def responses(self, positions_m: Array) -> Array:
        """Each path's phase factor, ``[devices, paths, antennas]``."""
        return np.exp(1j * self._wavenumber * self.cosines[..., None] * np.asarray(positions_m))

    def _normal(self, rng: np.random.Generator, count: int) -> Array:
        draws = complex_normal(rng, count * self.cosines.size)
        return draws.reshape(count, *self.cosines.shape).astype(complex)
