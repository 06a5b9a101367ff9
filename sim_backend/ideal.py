"""The ``ideal`` bench: the papers' equations, with perfect channel knowledge and no pilots."""

import math
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from sim_backend.fading import BlockFading
from testbed.core.scheme import ChannelKnowledge, Scheme, Trials, round_draws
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
        channel, noise = self.realize(round_index, Trials())
        plan = scheme.plan(
            ChannelKnowledge(round_index, channel.gains[0], channel.draw.reshape(()))
        )
        signal = np.einsum("m,md->d", plan.weights.astype(np.float32), self._vectors)
        return Sum(signal + noise[0] * float(1 / plan.postscaler), plan, self.round_airtime_s)

    def realize(self, round_index: int, trials: Trials) -> tuple[ChannelKnowledge, Array]:
        seed, link = self._job.experiment.seed, self._job.experiment.link
        gains = np.abs(self._fading.of_trials(round_index, trials))
        knowledge = ChannelKnowledge(round_index, gains, round_draws(seed, round_index, trials))
        rms = math.sqrt(link.noise_psd_w_per_hz * link.values_per_symbol / 2)
        rng = trials.generator(seed, "ideal noise", round_index)
        return knowledge, _gaussian_rows(rng, trials.count, self._job.dimension, rms)

    @cached_property
    def _workload(self) -> Workload:
        return workload_for(self._job)


def _gaussian_rows(rng: np.random.Generator, rows: int, columns: int, rms: float) -> Array:
    """float32 noise from torch, whose sampler is three times as fast as NumPy's."""
    import torch

    values, source = torch.empty(rows, columns), torch.Generator()
    for row, seed in zip(values, rng.integers(2**63, size=rows).tolist(), strict=True):
        row.normal_(std=rms, generator=source.manual_seed(seed))
    return values.numpy()


class _IdealBackend:
    batched = True

    def __call__(self, job: Job) -> AbstractContextManager[IdealUplink]:
        return nullcontext(IdealUplink(job))


open_ideal = _IdealBackend()
