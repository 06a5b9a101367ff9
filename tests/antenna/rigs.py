"""Problems and rigs for the array's tests."""

import json
from pathlib import Path

import numpy as np

from sim_backend.ideal_array import IdealRig
from testbed.antenna.problem import DesignCost, Field, movable
from testbed.core.array_rig import ArraySounding
from testbed.core.run_config import RunConfig
from testbed.core.seeds import complex_normal, generator
from testbed.core.stage import Rail
from tests.support import bench, experiment

INSTANCES = Path(__file__).parents[1] / "reference" / "array"
WAVELENGTH_M = 0.125


def array_config(*settings, on="ideal"):
    return RunConfig(experiment(*settings, base="movable-antenna"), bench(base=on), 7850)


def random_problem(seed, users=12, antennas=3, paths=3, noise=1e-10, equal=False):
    """Users from 10 to 100 m away under COST Hata, on a rail of a wavelength an antenna."""
    rng = np.random.default_rng(seed)
    gains = 10 ** (-(139.1 + 35.22 * np.log10(rng.uniform(0.01, 0.1, users))) / 10)
    draws = complex_normal(rng, users * paths).reshape(users, 1, paths)
    cosines = np.cos(rng.uniform(0, np.pi, (users, paths)))
    field = Field(draws * np.sqrt(gains / paths)[:, None, None], cosines, WAVELENGTH_M)
    counts = np.full(users, 270.0) if equal else rng.integers(50, 600, users).astype(float)
    rail = Rail(antennas, antennas * WAVELENGTH_M, WAVELENGTH_M / 2)
    return movable(DesignCost(counts, noise / 1e-3), rail, field)


def score(path, design):
    """r of a printed design, by plain loops over the file. It must be feasible."""
    case = json.loads(Path(path).read_text(encoding="utf-8-sig"))
    positions_m, users = design["positions_m"], case["users"]
    beam = [complex(*weight) for weight in design["beamformer"]]
    assert len(positions_m) == len(beam) == case["antennas"]
    assert case["region_m"][0] - 1e-9 <= positions_m[0] <= positions_m[-1]
    assert positions_m[-1] <= case["region_m"][1] + 1e-9
    assert (np.diff(positions_m) >= case["min_spacing_m"] - 1e-9).all()
    assert abs(np.linalg.norm(beam) - 1) < 1e-9
    worst = kept = 0
    for user in (users[index] for index in design["selected"]):
        heard = 0
        for weight, x in zip(beam, positions_m, strict=True):
            for one in user["paths"]:
                turns = x * np.cos(one["aoa_rad"]) / case["wavelength_m"]
                heard += weight.conjugate() * complex(*one["gain"]) * np.exp(2j * np.pi * turns)
        worst, kept = max(worst, user["samples"] ** 2 / abs(heard) ** 2), kept + user["samples"]
    bias = 4 * (1 - kept / sum(user["samples"] for user in users)) ** 2
    return bias + case["noise_power_w"] / case["max_power_w"] * worst / kept**2


class DriftingRig(IdealRig):
    """Soundings as radios give them: noisy, each device turned by its drift, through unequal
    receive chains. The noise is that of 768 pilots at full power."""

    def __init__(self, config):
        super().__init__(config)
        experiment = config.experiment
        self._rng = rng = generator(experiment.seed, "drifting rig")
        count, link = experiment.array.antennas, experiment.link
        self.chains = rng.uniform(0.8, 1.25, count) * np.exp(2j * np.pi * rng.random(count))
        self._errors = np.full(experiment.devices, link.noise_psd_w_per_hz / link.symbol_energy_j)
        self._errors /= 768

    def sound(self, round_index):
        return self._heard(super().sound(round_index).channels)

    def sound_fade(self, index):
        return self._heard(super().sound_fade(index).channels)

    def _heard(self, true):
        drift = np.exp(2j * np.pi * self._rng.random((len(true), 1)))
        noise = complex_normal(self._rng, true.size).reshape(true.shape)
        heard = true * drift * self.chains + noise * np.sqrt(self._errors)[:, None]
        return ArraySounding(heard, self._errors)

    def true_gains(self, beam, round_index):
        return np.abs((super().sound(round_index).channels * self.chains) @ beam.conj()) ** 2
