"""A model, its data and its loss, seen as flat float32 vectors."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch
from torch import nn
from torch.nn.utils import vector_to_parameters

from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.imports import blamed, fingerprints
from testbed.core.seeds import generator
from testbed.core.units import Array
from testbed.core.uplink import Holding
from testbed.learning import models
from testbed.learning.datasets import Dataset
from testbed.learning.optimizer import ServerOptimizer
from testbed.learning.partition import local_share, partition, sample_counts
from testbed.learning.splits import Split

MAX_VALUES_A_ROUND = 200_000_000
"""Devices times parameters: a round holds every device's vector."""
_TESTED_AT_ONCE = 500

Batch = tuple[torch.Tensor, torch.Tensor]


class Task:
    """Device m minimises f_m(w) = mean cross-entropy + (mu / 2) |w|^2 on its own samples.

    A device's vector depends on the seed, the device, the round and the model, and on nothing that
    was computed before. With ``on_device`` the test data is never read. Without it the training
    data is checked if it is on this computer, and not missed if it is not.
    """

    def __init__(self, experiment: Experiment, on_device: bool = False) -> None:
        torch.set_num_threads(experiment.learning.threads)
        self.experiment = experiment
        self.torch_device = _usable_device(experiment.learning.torch_device)
        self.sample_counts = sample_counts(experiment)
        self.dataset = Dataset(experiment.data)
        self._batches: dict[int | None, Batch] = {}
        shape = (self.dataset.train if on_device else self.dataset.test).input_shape
        if self.dataset.has_train:
            self._check_training_data(shape)
        with self._seeded("model"):
            self._module = models.build(experiment.learning, shape, experiment.data.classes)
        self._module.to(self.torch_device).train()
        self._parameters = [value for value in self._module.parameters() if value.requires_grad]
        self._buffers = {name: value.clone() for name, value in self._module.named_buffers()}
        self.code = fingerprints(
            {"learning.model": experiment.learning.model, "data.source": experiment.data.source}
        )
        """SHA-256 of the user's own code that was loaded, by setting."""
        self.initial_model = _array(_flat(self._parameters))
        if experiment.devices * len(self.initial_model) > MAX_VALUES_A_ROUND:
            raise InputError(
                f"learning.model: {experiment.devices} devices with {len(self.initial_model):,} "
                f"parameters each exceed {MAX_VALUES_A_ROUND:,} values a round; lower either"
            )

    @cached_property
    def shares(self) -> list[Array]:
        """Each device's indices into the training set."""
        if self.experiment.data.partition == "local":
            return [self._share(device) for device in range(self.experiment.devices)]
        return partition(self.experiment, self.dataset.train.labels)

    def vector(self, device: int, round_index: int, model: Array) -> tuple[Array, float]:
        """The mean gradient of a device's local steps, clipped to the bound, and its loss at
        ``model`` on the first step's batch."""
        learning = self.experiment.learning
        weights = self._load(model)
        batches = self._minibatches(device, round_index)
        with self._seeded("gradient", round_index, device), blamed("learning.model: training it"):
            mean, loss = self._gradient(weights, next(batches))
            gradient = mean
            for _ in range(1, learning.local_steps):
                # The module's parameters are views of this vector.
                weights.sub_(gradient, alpha=learning.local_step_size)
                gradient, _ = self._gradient(weights, next(batches))
                mean += gradient
        if learning.local_steps > 1:
            mean /= learning.local_steps
        norm = float(mean.norm())
        if learning.gradient_bound and norm > learning.gradient_bound:
            mean *= learning.gradient_bound / norm
        return mean.cpu().numpy(), loss

    def holdings(self, devices: Sequence[int]) -> tuple[Holding, ...]:
        counts = [len(self._share(device)) for device in devices]
        return (Holding(list(devices), counts, self.dataset.train.digests | self.code),)

    def server_optimizer(self) -> ServerOptimizer:
        return ServerOptimizer(self.experiment.learning, len(self.initial_model))

    def adopted(self, model: Array) -> Array:
        """A checkpoint's model."""
        if model.shape != self.initial_model.shape:
            raise InputError(
                "the checkpoint is of another model; undo the changes to the run's experiment.toml"
            )
        return model

    def accuracy_due(self, round_index: int) -> bool:
        every = self.experiment.learning.accuracy_every
        return round_index % every == 0 or round_index == self.experiment.rounds

    def accuracy(self, model: Array) -> float:
        self._load(model)
        images, labels = self.batch(None)
        chunks = images.tensor_split(-(-len(labels) // _TESTED_AT_ONCE))
        self._module.eval()
        with self._seeded("test"), blamed("learning.model: testing it"), torch.no_grad():
            guesses = torch.cat([self._module(chunk).argmax(dim=1) for chunk in chunks])
        self._module.train()
        return int((guesses == labels).sum()) / len(labels)

    def named_parameters(self, model: Array) -> dict[str, Array]:
        self._load(model)
        return {name: _array(value) for name, value in self._module.state_dict().items()}

    def batch(self, device: int | None) -> Batch:
        """All of a device's inputs and labels. ``None`` gives the test set, shuffled so that
        batch normalisation sees every label in each chunk."""
        if device not in self._batches:
            if device is None:
                split = self.dataset.test
                chosen = generator(0, "test order").permutation(len(split.labels))
            else:
                split, chosen = self.dataset.train, self._share(device)
            self._batches[device] = self._tensors(split, chosen)
        inputs, labels = self._batches[device]
        # A user's model may change its input in place.
        return inputs.clone() if self.experiment.learning.references() else inputs, labels

    def require_plain(self, what: str, alternative: str) -> None:
        """Refuse anything but gradient descent on softmax regression."""
        if changes := self.experiment.learning.departures():
            wanted = ", ".join(f"learning.{key} = {value!r}" for key, value in changes.items())
            raise InputError(
                f"{what} only for softmax regression with full batches and plain steps; "
                f"set {wanted}, or {alternative}"
            )

    def design_matrices(self) -> tuple[Array, Array]:
        """Features ``[devices, samples, pixels + 1]`` and labels ``[devices, samples]``.

        A smaller device is padded with features of 0 and labels of -1.
        """
        train, size = self.dataset.train, (len(self.shares), self.sample_counts.max())
        features = np.zeros((*size, train.images[0].size + 1), np.float32)
        labels = np.full(size, -1)
        for device, share in enumerate(self.shares):
            features[device, : len(share)] = with_constant(train.inputs(share))
            labels[device, : len(share)] = train.labels[share]
        return features, labels

    def as_matrix(self, models: Array) -> Array:
        """Flat ``[..., dimension]`` as ``[..., classes, pixels + 1]``, with the biases last."""
        classes = self.experiment.data.classes
        weights = models[..., :-classes].reshape(*models.shape[:-1], classes, -1)
        return np.concatenate([weights, models[..., -classes:, None]], axis=-1)

    @staticmethod
    def as_flat(matrices: Array) -> Array:
        weights = matrices[..., :-1].reshape(*matrices.shape[:-2], -1)
        return np.concatenate([weights, matrices[..., -1]], axis=-1)

    def _check_training_data(self, shape: tuple[int, ...]) -> None:
        if self.dataset.train.input_shape != shape:
            raise InputError(
                f"data.source: training samples are {list(self.dataset.train.input_shape)} but "
                f"test samples {list(shape)}; give both the same shape"
            )
        if self.experiment.data.partition != "local":
            self._share(0)

    def _share(self, device: int) -> Array:
        if self.experiment.data.partition == "local":
            return local_share(self.experiment, device, len(self.dataset.train.labels))
        return self.shares[device]

    def _minibatches(self, device: int, round_index: int) -> Iterator[Batch]:
        """Without end. Within a round no sample recurs until too few are left for a batch."""
        size = self.experiment.learning.batch_size
        while not 0 < size < self.sample_counts[device]:
            yield self.batch(device)
        rng = generator(self.experiment.seed, "batches", round_index, device)
        while True:
            order = rng.permutation(self._share(device))
            for end in range(size, len(order) + 1, size):
                yield self._tensors(self.dataset.train, order[end - size : end])

    def _tensors(self, split: Split, chosen: Array) -> Batch:
        inputs = torch.tensor(split.inputs(chosen), device=self.torch_device)
        return inputs, torch.tensor(split.labels[chosen], device=self.torch_device)

    def _gradient(self, weights: torch.Tensor, batch: Batch) -> tuple[torch.Tensor, float]:
        mu = self.experiment.learning.regularization
        loss = nn.functional.cross_entropy(self._module(batch[0]), batch[1])
        gradient = _flat(torch.autograd.grad(loss, self._parameters, materialize_grads=True))
        return gradient.add_(weights, alpha=mu), loss.item() + mu / 2 * float(weights @ weights)

    def _load(self, model: Array) -> torch.Tensor:
        """Set the parameters, and put the buffers back as they were built."""
        if len(model) != len(self.initial_model):
            raise InputError(
                f"learning.model has {len(self.initial_model):,} parameters here and "
                f"{len(model):,} on the controller; give both the same code and shape of data"
            )
        weights = torch.tensor(model, dtype=torch.float32, device=self.torch_device)
        vector_to_parameters(weights, self._parameters)
        for name, value in self._buffers.items():
            owner, _, key = name.rpartition(".")
            setattr(self._module.get_submodule(owner), key, value.clone())
        return weights

    @contextmanager
    def _seeded(self, purpose: str, *indices: int) -> Iterator[None]:
        """A torch generator that does not depend on what else this process has computed."""
        on_cpu = self.torch_device.type == "cpu"
        reseed = torch.default_generator.manual_seed if on_cpu else torch.manual_seed
        with torch.random.fork_rng(devices=[]):
            reseed(int(generator(self.experiment.seed, purpose, *indices).integers(2**63)))
            yield


def with_constant(inputs: Array) -> Array:
    """``[samples, pixels + 1]``: each sample as a row, and a 1 for the bias."""
    rows = inputs.reshape(len(inputs), -1)
    return np.concatenate([rows, np.ones_like(rows[:, :1])], axis=1)


def _flat(tensors: Iterable[torch.Tensor]) -> torch.Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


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
