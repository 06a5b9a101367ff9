"""The ``ideal`` bench: the papers' equations, with perfect channel knowledge and no pilots."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sim_backend.fading import BlockFading
from sim_backend.ideal_array import IdealRig
from sim_backend.ideal_energy import energy_sum
from sim_backend.noise import gaussian_rows
from testbed.antenna.steering import Steering
from testbed.core.scheme import ChannelKnowledge, Scheme, Trials, round_draw, round_draws
from testbed.core.units import Array, db
from testbed.core.uplink import Job, Reports, Sum
from testbed.learning.workloads import Workload, make_vectors, workload_for


class IdealUplink:
    """y = sum of gamma_m g_m + z, with z from CN(0, N0) for each symbol.

    A receiver of one value a symbol keeps the real part, and sees N0 / 2 on each. Two values share
    a symbol's energy, and each sees N0.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._fading = BlockFading(job.experiment)
        self.round_airtime_s = job.symbols / job.experiment.link.bandwidth_hz
        self._vectors = np.zeros((job.experiment.devices, job.dimension), np.float32)
        self._norms: Array | None = None
        self._airtime_s: float | None = 0.0
        """Unknown after a checkpoint that lacks it, until a round shows what each one takes."""
        self._rig = IdealRig(job) if job.experiment.array else None
        self.steering = self._rig and Steering(job, self._rig, known=self._rig.field)
        unsteered = (self._fading.path_gains, job.experiment.channel.rician_k)
        self.statistics = job.statistics(*(self.steering.start() if self.steering else unsteered))

    @property
    def elapsed_s(self) -> float:
        """Airtime and travel: the equations take no time to sound, scan or compute."""
        return (self._airtime_s or 0.0) + self.travel_s

    @property
    def travel_s(self) -> float:
        return self._rig.travelled_s if self._rig else 0.0

    def describe(self) -> dict[str, Any]:
        return {
            "channel": "ideal",
            "overlapping_radios": 0,
            "true_path_gains_db": [db(gain) for gain in self._fading.path_gains],
        }

    def prepare(self, round_index: int, model: Array, collect: bool) -> Reports:
        devices = range(self._job.experiment.devices)
        self._vectors, reports = make_vectors(self._workload, devices, round_index, model, collect)
        self._norms = reports.norms
        return reports

    def carry(self, round_index: int, scheme: Scheme) -> Sum:
        details: dict[str, Any] = {}
        if self.steering:
            aim = self.steering.aim(round_index, scheme)
            scheme, details = aim.scheme, aim.details
        result = self._sum(round_index, scheme)
        if self._airtime_s is None:
            self._airtime_s = (round_index - 1) * result.airtime_s
        self._airtime_s += result.airtime_s
        return replace(result, details=result.details | details)

    def realize(self, round_index: int, trials: Trials) -> tuple[ChannelKnowledge, Array]:
        gains = np.abs(self._coefficients(round_index, trials))
        draws = round_draws(self._job.experiment.seed, round_index, trials)
        return ChannelKnowledge(round_index, gains, draws), self._noise(round_index, trials)

    def state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"airtime_s": self._airtime_s}
        if self._rig and self.steering:
            state |= {"stage": self._rig.state(), "steering": self.steering.state()}
        return state

    def restore(self, state: dict[str, Any]) -> None:
        self._airtime_s = state.get("airtime_s")
        if self._rig and self.steering:
            self._rig.restore(state["stage"])
            self.steering.restore(state["steering"])

    def _sum(self, round_index: int, scheme: Scheme) -> Sum:
        coefficients = self._coefficients(round_index, Trials())[0]
        if scheme.transport == "non-coherent":
            return energy_sum(self._job, round_index, scheme, self._vectors, coefficients)
        draw = round_draw(self._job.experiment.seed, round_index)
        plan = scheme.plan(ChannelKnowledge(round_index, np.abs(coefficients), draw, self._norms))
        signal = np.einsum("m,md->d", plan.weights.astype(np.float32), self._vectors)
        noise = self._noise(round_index, Trials())[0]
        return Sum(signal + noise * float(1 / plan.postscaler), plan, self.round_airtime_s)

    def _coefficients(self, round_index: int, trials: Trials) -> Array:
        """h, or behind an array q^H h: complex ``[trials, devices]``."""
        if self._rig and self.steering:
            return self._rig.through(self.steering.beam, round_index, trials)
        return self._fading.of_trials(round_index, trials)

    def _noise(self, round_index: int, trials: Trials) -> Array:
        link = self._job.experiment.link
        rms = math.sqrt(link.noise_psd_w_per_hz * link.values_per_symbol / 2)
        rng = trials.generator(self._job.experiment.seed, "ideal noise", round_index)
        return gaussian_rows(rng, trials.count, self._job.dimension, rms)

    @cached_property
    def _workload(self) -> Workload:
        return workload_for(self._job)


class _IdealBackend:
    batched = True

    def __call__(self, job: Job) -> AbstractContextManager[IdealUplink]:
        return nullcontext(IdealUplink(job))


open_ideal = _IdealBackend()
