"""One device's round on the loaded model: its batches, and its steps or the task's own training."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.seeds import generator
from testbed.core.task import Batch
from testbed.core.units import Array
from testbed.learning.batches import Batches
from testbed.learning.guarded_task import GuardedTask
from testbed.learning.network import Network, flat
from testbed.learning.splits import Split

Pieces = Iterable[tuple[Batch, float]]
"""A batch in parts, each with its share of the samples."""


class Objective(NamedTuple):
    """The task's loss of the network as it is loaded, plus (mu / 2) |w|^2."""

    task: GuardedTask
    network: Network
    mu: float

    def gradient(self, weights: torch.Tensor, batch: Pieces) -> tuple[torch.Tensor, float]:
        network, gradient, loss = self.network, torch.zeros_like(weights), 0.0
        for (inputs, targets), share in batch:
            part = self.task.loss(network.module(inputs), targets) * share
            gradient += flat(torch.autograd.grad(part, network.parameters, materialize_grads=True))
            loss += part.item()
            del inputs
        return gradient.add_(weights, alpha=self.mu), loss + self.mu / 2 * float(weights @ weights)

    def loss(self, batch: Batch) -> torch.Tensor:
        loss = self.task.loss(self.network.module(batch[0]), batch[1])
        return loss + self.mu / 2 * flat(self.network.parameters).square().sum()


class Samples(NamedTuple):
    """One device's."""

    batches: Batches
    split: Split
    share: Array
    at_once: int | None
    """The most in one pass. None gives the whole batch, to code that may mix the samples."""


class Trained(NamedTuple):
    gradient: torch.Tensor
    """The mean over the local steps."""
    loss: float
    """Before the first."""
    statistics: dict[str, Array]
    seen: dict[str, list[int]]


class LocalRound:
    """It is also the ``LocalTraining`` that a task's ``train`` gets."""

    def __init__(
        self,
        experiment: Experiment,
        objective: Objective,
        samples: Samples,
        device: int,
        round_index: int,
    ) -> None:
        self._seed, self._learning = experiment.seed, experiment.learning
        self._rounds = experiment.rounds
        self._objective, self._samples = objective, samples
        self._chosen = self._draws()
        self.model: nn.Module = objective.network.module
        self.device, self.round = device, round_index
        self.step_size = experiment.learning.local_step_size

    def run(self, model: Array, as_tested: bool) -> Trained:
        """``as_tested`` has batch norms normalise by the server's statistics."""
        network, loss = self._objective.network, 0.0
        if own := self._objective.task.trains:
            with network.loaded(model, training=True), network.measuring(as_tested):
                first = next(self._draws(self._new_generator()))
                loss = self.loss(self._whole(first)).item()
        with network.loaded(model, training=True) as weights:
            with network.measuring(as_tested) as seen:
                mean, loss = (self._trained(weights), loss) if own else self._mean_gradient(weights)
            return Trained(mean, loss, network.trained_statistics(), seen)

    def batches(self) -> Iterator[Batch]:
        for _ in range(self._learning.local_steps):
            yield self._whole(next(self._chosen))

    def epoch(self) -> Iterator[Batch]:
        """A last sample joins the batch before it, as a batch norm cannot take one alone."""
        order = self._generator.permutation(self._samples.share)
        size = self._learning.batch_size or len(order)
        for chosen in np.split(order, range(size, len(order) - (size > 1), size)):
            yield self._whole(chosen)

    def loss(self, batch: Batch) -> torch.Tensor:
        return self._objective.loss(batch)

    def _mean_gradient(self, weights: torch.Tensor) -> tuple[torch.Tensor, float]:
        steps = self._learning.local_steps
        mean, loss = self._objective.gradient(weights, self._pieces(next(self._chosen)))
        gradient = mean
        for _ in range(1, steps):
            weights.sub_(gradient, alpha=self.step_size)
            gradient, _ = self._objective.gradient(weights, self._pieces(next(self._chosen)))
            mean += gradient
        if steps > 1:
            mean /= steps
        return mean, loss

    def _trained(self, weights: torch.Tensor) -> torch.Tensor:
        """The mean gradient with which the local steps would go as far as the task's training."""
        start, network = weights.clone(), self._objective.network
        if self.round > self._rounds:  # Only its loss is wanted.
            return torch.zeros_like(start)
        try:
            self._objective.task.train(self)
        finally:
            self.model.zero_grad()
        if not network.has_its_parameters():
            raise InputError(
                "learning.task: its training replaces, adds or removes parameters of local.model; "
                "change their values in place, as load_state_dict does without assign=True"
            )
        moved = start - flat(network.parameters).detach()
        return moved / (self._learning.local_steps * self.step_size)

    @cached_property
    def _generator(self) -> np.random.Generator:
        return self._new_generator()

    def _new_generator(self) -> np.random.Generator:
        return generator(self._seed, "batches", self.round, self.device)

    def _whole(self, chosen: Array) -> Batch:
        [(batch, _)] = self._pieces(chosen)
        return batch

    def _draws(self, rng: np.random.Generator | None = None) -> Iterator[Array]:
        """Without end. Within a round no sample recurs until too few are left for a batch."""
        share, size = self._samples.share, self._learning.batch_size
        while not 0 < size < len(share):
            yield share
        while True:
            order = (rng or self._generator).permutation(share)
            for end in range(size, len(order) + 1, size):
                yield order[end - size : end]

    def _pieces(self, chosen: Array) -> Pieces:
        batches, split, share, at_once = self._samples
        for start in range(0, len(chosen), step := at_once or len(chosen)):
            part, key = chosen[start : start + step], (self.device, start)
            yield (
                batches.get(split, part, key if chosen is share else None),
                len(part) / len(chosen),
            )
