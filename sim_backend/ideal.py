"""The ``ideal`` bench: the papers' equations, with perfect channel knowledge and no pilots."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from sim_backend.fading import BlockFading
from testbed.core.scheme import ChannelKnowledge, Scheme
from testbed.core.seeds import generator
from testbed.core.units import Array, db
from testbed.core.uplink import Job, Reports, Sum
from testbed.learning.workloads import make_vectors, workload_for


class IdealUplink:
    """y = sum of gamma_m g_m + z, with z from CN(0, N0) for each symbol.

    A receiver of one value a symbol keeps the real part, and sees N0 / 2 on each. Two values share
    a symbol's energy, and each sees N0.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._fading = BlockFading(job.experiment)
        self._workload = workload_for(job)
        self._vectors = np.zeros((job.experiment.devices, job.dimension), np.float32)
        self.statistics = job.statistics(self._fading.path_gains, job.experiment.channel.rician_k)

    def describe(self) -> dict[str, Any]:
        return {
            "channel": "ideal",
            "overlapping_radios": 0,
            "true_path_gains_db": [db(gain) for gain in self._fading.path_gains],
        }

    def prepare(self, round_index: int, model: Array, collect: bool) -> Reports:
        devices = range(self._job.experiment.devices)
        self._vectors, reports = make_vectors(self._workload, devices, round_index, model, collect)
        return reports

    def carry(self, round_index: int, scheme: Scheme) -> Sum:
        job, link = self._job, self._job.experiment.link
        gains = np.abs(self._fading.coefficients(round_index))
        plan = scheme.plan(ChannelKnowledge(round_index, gains))
        noise_rms = math.sqrt(link.noise_psd_w_per_hz * link.values_per_symbol / 2)
        rng = generator(job.experiment.seed, "ideal noise", round_index)
        noise = rng.standard_normal(job.dimension, np.float32) * float(noise_rms / plan.postscaler)
        estimate = np.einsum("m,md->d", plan.weights.astype(np.float32), self._vectors) + noise
        return Sum(estimate, plan, job.symbols / link.bandwidth_hz)


def open_ideal(job: Job) -> AbstractContextManager[IdealUplink]:
    return nullcontext(IdealUplink(job))
