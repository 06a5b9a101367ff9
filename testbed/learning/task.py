"""A PyTorch model, its data and its loss, seen as flat float32 vectors."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from testbed.core.config.experiment import Experiment
from testbed.core.seeds import generator
from testbed.core.units import Array
from testbed.learning import mnist
from testbed.learning.partition import partition


class Task:
    """Device m minimises f_m(w) = mean cross-entropy + (mu / 2) |w|^2 on its own images."""

    def __init__(self, experiment: Experiment) -> None:
        torch.set_num_threads(experiment.learning.threads)
        self._experiment = experiment
        self.dataset = mnist.load(experiment.data)
        self.shares = partition(experiment, self.dataset.train.labels)
        self._batches: dict[int | None, tuple[torch.Tensor, torch.Tensor]] = {}
        with self._seeded("model"):
            self._module = _softmax_regression(self.dataset.train.images.shape[1:])
        self._parameters = list(self._module.parameters())
        self.initial_model: Array = parameters_to_vector(self._parameters).detach().numpy().copy()

    def vector(self, device: int, round_index: int, model: Array) -> tuple[Array, float]:
        """A device's gradient, clipped to the bound, and its loss."""
        learning = self._experiment.learning
        weights = self._load(model)
        images, labels = self.batch(device)
        with self._seeded("gradient", round_index, device):
            loss = nn.functional.cross_entropy(self._module(images), labels)
            gradient = parameters_to_vector(torch.autograd.grad(loss, self._parameters))
        gradient.add_(weights, alpha=learning.regularization)
        norm = float(gradient.norm())
        if norm > learning.gradient_bound:
            gradient *= learning.gradient_bound / norm
        penalty = learning.regularization / 2 * float(weights @ weights)
        return gradient.numpy(), loss.item() + penalty

    def accuracy(self, model: Array) -> float:
        self._load(model)
        images, labels = self.batch(None)
        with torch.no_grad():
            return int((self._module(images).argmax(dim=1) == labels).sum()) / len(labels)

    def named_parameters(self, model: Array) -> dict[str, Array]:
        self._load(model)
        return {name: value.numpy().copy() for name, value in self._module.state_dict().items()}

    def batch(self, device: int | None) -> tuple[torch.Tensor, torch.Tensor]:
        """A device's images, with pixels from 0 to 1, and labels; ``None`` gives the test set."""
        if device not in self._batches:
            split = self.dataset.test if device is None else self.dataset.train
            chosen = slice(None) if device is None else self.shares[device]
            images = torch.from_numpy(split.images[chosen].astype(np.float32) / 255)
            self._batches[device] = images, torch.from_numpy(split.labels[chosen].astype(np.int64))
        return self._batches[device]

    def _load(self, model: Array) -> torch.Tensor:
        weights = torch.tensor(model)
        vector_to_parameters(weights, self._parameters)
        return weights

    @contextmanager
    def _seeded(self, purpose: str, *indices: int) -> Iterator[None]:
        """A torch generator that does not depend on what else this process has computed."""
        with torch.random.fork_rng(devices=[]):
            seed = generator(self._experiment.seed, purpose, *indices).integers(2**63)
            torch.default_generator.manual_seed(int(seed))
            yield


def _softmax_regression(image_shape: tuple[int, ...]) -> nn.Module:
    linear = nn.Linear(math.prod(image_shape), mnist.CLASSES)
    nn.init.zeros_(linear.weight)
    nn.init.zeros_(linear.bias)
    return nn.Sequential(nn.Flatten(), linear)
