"""Where the devices' vectors come from."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from testbed.core.reports import Evaluation, Fit, Holding
from testbed.core.run_config import RunConfig
from testbed.core.seeds import generator
from testbed.core.units import Array, energy


class Clients(Protocol):
    """What a user's clients tell beside their vectors."""

    def fit(self, devices: Sequence[int], round_index: int, model: Array) -> tuple[Fit, ...]:
        """It comes before their vectors are asked for."""

    def evaluate(
        self, devices: Sequence[int], round_index: int, model: Array
    ) -> tuple[Evaluation, ...]: ...


class Workload(Protocol):
    @property
    def clients(self) -> Clients | None: ...

    def vector(self, device: int, round_index: int, model: Array) -> tuple[Array, float]:
        """float32 ``[dimension]``, and the device's loss."""

    def holdings(self, devices: Sequence[int]) -> tuple[Holding, ...]:
        """What these devices learn from, if they learn."""


class GaussianVectors:
    """Independent N(0, 1) values, for measuring a link."""

    clients = None

    def __init__(self, config: RunConfig) -> None:
        self._config = config

    def vector(self, device: int, round_index: int, model: Array) -> tuple[Array, float]:
        rng = generator(self._config.experiment.seed, "test vector", round_index, device)
        return rng.standard_normal(self._config.dimension, dtype=np.float32), 0.0

    def holdings(self, devices: Sequence[int]) -> tuple[Holding, ...]:
        return ()


class GivenVectors:
    """In place of a model come the vectors: those of the ``hosted`` devices, or else of all."""

    def __init__(self, hosted: Sequence[int] = ()) -> None:
        self._rows = {device: row for row, device in enumerate(hosted)}

    def vector(self, device: int, round_index: int, model: Array) -> tuple[Array, float]:
        return model[self._rows[device] if self._rows else device], 0.0

    @property
    def clients(self) -> None:
        return None

    def holdings(self, devices: Sequence[int]) -> tuple[Holding, ...]:
        """No samples, but the controller learns from it who has encoded."""
        return (Holding(list(devices), [0] * len(devices), {}),)


def workload_for(config: RunConfig) -> Workload:
    if config.payload == "given":
        return GivenVectors()
    if config.payload == "gaussian":
        return GaussianVectors(config)
    if config.experiment.learning.client:
        from testbed.learning.clients.host import ClientHost

        return ClientHost(config.experiment)
    from testbed.learning.learner import Learner

    return Learner(config.experiment, on_device=True)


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
