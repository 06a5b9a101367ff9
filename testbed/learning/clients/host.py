"""The clients of one node, or all of an ideal bench."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.reports import Evaluation, Fit, Holding
from testbed.core.units import Array
from testbed.learning.clients.answers import number, parts_of
from testbed.learning.clients.code import ClientCode, apart
from testbed.learning.clients.interface import SETTING, Arrays, Client
from testbed.learning.clients.layout import Layout, end_to_end

_TRAINING_LOSSES = ("train_loss", "loss")
_MOST_COUNTERS = 4096
"""Integers travel beside the air, which must not become a way around it."""


class _Fitted(NamedTuple):
    round: int
    vector: Array
    examples: int
    fit: Fit


class ClientHost:
    """A client may keep state, so it is made once, and asked once for each round's answers."""

    def __init__(self, experiment: Experiment) -> None:
        self._bound = experiment.learning.gradient_bound
        self._code = ClientCode(experiment)
        self._clients: dict[int, Client] = {}
        self._layout: Layout | None = None
        self._fitted: dict[int, _Fitted] = {}
        self._evaluated: tuple[int, tuple[Evaluation, ...]] = 0, ()

    @property
    def clients(self) -> "ClientHost":
        return self

    def fit(self, devices: Sequence[int], round_index: int, model: Array) -> tuple[Fit, ...]:
        with apart():
            for device in devices:
                if device not in self._fitted or self._fitted[device].round != round_index:
                    self._fitted[device] = self._fit(device, round_index, model)
        return tuple(self._fitted[device].fit for device in devices)

    def vector(self, device: int, round_index: int, model: Array) -> tuple[Array, float]:
        """After ``fit``: the model less the client's. Any loss is in its ``Fit``."""
        return self._fitted[device].vector, 0.0

    def holdings(self, devices: Sequence[int]) -> tuple[Holding, ...]:
        counts = [self._fitted[device].examples for device in devices]
        return (Holding(list(devices), counts, self._code.sha256),)

    def evaluate(
        self, devices: Sequence[int], round_index: int, model: Array
    ) -> tuple[Evaluation, ...]:
        if self._evaluated[0] != round_index:
            with apart():
                found = tuple(self._evaluate(device, round_index, model) for device in devices)
            self._evaluated = round_index, found
        return self._evaluated[1]

    def _fit(self, device: int, round_index: int, model: Array) -> _Fitted:
        client, layout, arrays = self._ready(device, model)
        what = f"device {device}'s fit"
        source = f"{SETTING}: {what} returned"
        # The client may write into the arrays, and their type may have rounded the model.
        before = end_to_end(arrays.values())
        with self._code.calling(what, "fit", round_index, device):
            answer = client.fit(arrays, self._code.config(round_index))
            trained, examples, metrics = parts_of(answer, "parameters", source)
            after = layout.flat(trained, source) if examples else before
        with np.errstate(over="ignore", invalid="ignore"):
            vector = (before - after).astype(np.float32, copy=False)
        changed = layout.whole[vector[layout.whole] != 0]
        if len(changed) > _MOST_COUNTERS:
            raise InputError(
                f"{source} {len(changed):,} changed integers, and only {_MOST_COUNTERS:,} can "
                "travel beside the air; give the arrays that it trains as floats"
            )
        counted = dict(zip(changed.tolist(), (-vector[changed]).tolist(), strict=True))
        vector[changed] *= 0
        if self._bound and self._bound < (norm := float(np.linalg.norm(vector))) < math.inf:
            vector *= self._bound / norm
        unsigned = [k for k, at in enumerate(layout.places) if after[at].min(initial=0) >= 0]
        loss = next((metrics[name] for name in _TRAINING_LOSSES if name in metrics), None)
        return _Fitted(round_index, vector, examples, Fit(device, loss, counted, unsigned))

    def _evaluate(self, device: int, round_index: int, model: Array) -> Evaluation:
        client, _, arrays = self._ready(device, model)
        what = f"device {device}'s evaluate"
        source = f"{SETTING}: {what} returned"
        with self._code.calling(what, "evaluate", round_index, device):
            answer = client.evaluate(arrays, self._code.config(round_index))
            loss, examples, metrics = parts_of(answer, "loss", source)
            if loss is not None and number(loss) is None:
                raise InputError(f"{source} {loss!r:.60} as its loss; return one number")
            return Evaluation(device, examples, number(loss), metrics)

    def _ready(self, device: int, model: Array) -> tuple[Client, Layout, Arrays]:
        if device not in self._clients:
            self._clients[device] = self._code.client(device)
        client = self._clients[device]
        layout = self._layout = self._layout or self._code.first_model(device, client)
        if len(model) != len(layout.first_model):
            raise InputError(
                f"{SETTING}: device {device} has {len(layout.first_model):,} parameters, and the "
                f"controller {len(model):,}; give every device the same model"
            )
        return client, layout, layout.arrays(model)
