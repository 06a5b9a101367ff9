"""Where the devices' vectors come from."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from testbed.core.reports import Holding
from testbed.core.seeds import generator
from testbed.core.units import Array, energy
from testbed.core.uplink import Job


class Workload(Protocol):
    def vector(self, device: int, round_index: int, model: Array) -> tuple[Array, float]:
        """float32 ``[dimension]``, and the device's loss."""

    def holdings(self, devices: Sequence[int]) -> tuple[Holding, ...]:
        """What these devices learn from, if they learn."""


class GaussianVectors:
    """Independent N(0, 1) values, for measuring a link."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def vector(self, device: int, round_index: int, model: Array) -> tuple[Array, float]:
        rng = generator(self._job.experiment.seed, "test vector", round_index, device)
        return rng.standard_normal(self._job.dimension, dtype=np.float32), 0.0

    def holdings(self, devices: Sequence[int]) -> tuple[Holding, ...]:
        return ()


class GivenVectors:
    def vector(self, device: int, round_index: int, model: Array) -> tuple[Array, float]:
        return model[device], 0.0

    def holdings(self, devices: Sequence[int]) -> tuple[Holding, ...]:
        return ()


def workload_for(job: Job) -> Workload:
    if job.payload == "given":
        return GivenVectors()
    if job.payload == "gaussian":
        return GaussianVectors(job)
    from testbed.learning.task import Task

    return Task(job.experiment, on_device=True)


def make_vectors(
    workload: Workload, devices: Sequence[int], round_index: int, model: Array
) -> tuple[Array, Array, Array]:
    """The vectors, ``[devices, dimension]``, with their losses and norms."""
    vectors: Array = np.empty((0, 0), np.float32)
    losses = np.empty(len(devices))
    for row, device in enumerate(devices):
        vector, losses[row] = workload.vector(device, round_index, model)
        if not row:
            vectors = np.empty((len(devices), len(vector)), vector.dtype)
        vectors[row] = vector
    norms = np.sqrt([energy(vector) for vector in vectors])
    vectors[~np.isfinite(norms)] = 0  # Its norm tells on it, and it cannot spoil a sum.
    return vectors, losses, norms
