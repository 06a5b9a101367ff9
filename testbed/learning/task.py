"""A PyTorch model, its data and its loss, seen as flat float32 vectors."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.seeds import generator
from testbed.core.units import Array
from testbed.learning import mnist
from testbed.learning.partition import partition


class Task:
    """Device m minimises f_m(w) = mean cross-entropy + (mu / 2) |w|^2 on its own images."""

    def __init__(self, experiment: Experiment) -> None:
        torch.set_num_threads(experiment.learning.threads)
        self.experiment = experiment
        self.torch_device = _usable_device(experiment.learning.torch_device)
        self.dataset = mnist.load(experiment.data)
        self.shares = partition(experiment, self.dataset.train.labels)
        self._batches: dict[int | None, tuple[torch.Tensor, torch.Tensor]] = {}
        with self._seeded("model"):
            self._module = _softmax_regression(self.dataset.train.images.shape[1:])
        self._parameters = list(self._module.to(self.torch_device).parameters())
        self.initial_model = _array(parameters_to_vector(self._parameters))

    def vector(self, device: int, round_index: int, model: Array) -> tuple[Array, float]:
        """A device's gradient, clipped to the bound, and its loss."""
        learning = self.experiment.learning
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
        return gradient.cpu().numpy(), loss.item() + penalty

    def accuracy(self, model: Array) -> float:
        self._load(model)
        images, labels = self.batch(None)
        with torch.no_grad():
            return int((self._module(images).argmax(dim=1) == labels).sum()) / len(labels)

    def named_parameters(self, model: Array) -> dict[str, Array]:
        self._load(model)
        return {name: _array(value) for name, value in self._module.state_dict().items()}

    def batch(self, device: int | None) -> tuple[torch.Tensor, torch.Tensor]:
        """A device's images, with pixels from 0 to 1, and labels; ``None`` gives the test set."""
        if device not in self._batches:
            split = self.dataset.test if device is None else self.dataset.train
            chosen = slice(None) if device is None else self.shares[device]
            images = torch.from_numpy(split.images[chosen].astype(np.float32) / 255)
            labels = torch.from_numpy(split.labels[chosen].astype(np.int64))
            self._batches[device] = images.to(self.torch_device), labels.to(self.torch_device)
        return self._batches[device]

    def design_matrices(self) -> tuple[Array, Array]:
        """Features ``[devices, samples, pixels + 1]`` and labels ``[devices, samples]``."""
        train, shares = self.dataset.train, np.array(self.shares)
        return with_constant(train.images[shares]), train.labels[shares]

    @staticmethod
    def as_matrix(models: Array) -> Array:
        """Flat ``[..., dimension]`` as ``[..., classes, pixels + 1]``, with the biases last."""
        weights = models[..., : -mnist.CLASSES].reshape(*models.shape[:-1], mnist.CLASSES, -1)
        return np.concatenate([weights, models[..., -mnist.CLASSES :, None]], axis=-1)

    @staticmethod
    def as_flat(matrices: Array) -> Array:
        weights = matrices[..., :-1].reshape(*matrices.shape[:-2], -1)
        return np.concatenate([weights, matrices[..., -1]], axis=-1)

    def _load(self, model: Array) -> torch.Tensor:
        weights = torch.tensor(model, device=self.torch_device)
        vector_to_parameters(weights, self._parameters)
        return weights

    @contextmanager
    def _seeded(self, purpose: str, *indices: int) -> Iterator[None]:
        """A torch generator that does not depend on what else this process has computed."""
        with torch.random.fork_rng(devices=[]):
            seed = generator(self.experiment.seed, purpose, *indices).integers(2**63)
            torch.default_generator.manual_seed(int(seed))
            yield


def with_constant(images: Array) -> Array:
    """float32 ``[..., pixels + 1]``: pixels from 0 to 1, and a 1 for the bias."""
    pixels = images.reshape(*images.shape[:-2], -1).astype(np.float32) / 255
    return np.concatenate([pixels, np.ones_like(pixels[..., :1])], axis=-1)


def _array(tensor: torch.Tensor) -> Array:
    return tensor.detach().cpu().numpy().copy()


def _usable_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"learning.torch_device: torch {torch.__version__} finds no '{name}' on this "
            "computer; use 'cpu', or install a build of torch for that device"
        ) from error
    return torch.device(name)


def _softmax_regression(image_shape: tuple[int, ...]) -> nn.Module:
    linear = nn.Linear(math.prod(image_shape), mnist.CLASSES)
    nn.init.zeros_(linear.weight)
    nn.init.zeros_(linear.bias)
    return nn.Sequential(nn.Flatten(), linear)
