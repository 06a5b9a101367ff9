"""A model, its data and its loss, seen as flat float32 vectors."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property

import numpy as np
import torch
from torch import nn

from testbed.core.config.experiment import Experiment
from testbed.core.config.learning import Learning
from testbed.core.errors import InputError
from testbed.core.reports import Holding
from testbed.core.seeds import generator
from testbed.core.units import Array, energy
from testbed.learning import models
from testbed.learning.batches import VALUES_AT_ONCE, Batch, Batches
from testbed.learning.datasets import Dataset
from testbed.learning.input_kind import doubt, input_kind
from testbed.learning.network import Network, array, flat
from testbed.learning.optimizer import ServerOptimizer
from testbed.learning.partition import (
    local_shares,
    partition,
    require_room_for_labels,
    stated_counts,
    too_few,
)
from testbed.learning.seeding import seeded_python, seeded_torch
from testbed.learning.splits import Split
from testbed.plugins.imports import blamed, fingerprints

MAX_VALUES_A_ROUND = 200_000_000
"""Devices times parameters: a round holds every device's vector."""
_TESTED_AT_ONCE = 500
_TYPICAL_BATCH = 64
_STATISTICS_SHARE = 0.5
"""Of a typical gradient's norm, or of the bound: the most that running statistics take."""

Pieces = Iterable[tuple[Batch, float]]
"""A batch in parts, each with its share of the samples."""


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
        self._stated_counts = stated_counts(experiment)
        self.dataset = Dataset(experiment.data)
        self._split = self.dataset.train if on_device else self.dataset.test
        self.input_kind = input_kind(experiment, self._split)
        if self.dataset.has_train:
            self._check_training_data()
        if not on_device:
            require_room_for_labels(experiment)
        self._network = self._build()
        module, is_own = self._network.module, bool(experiment.learning.references())
        self._batches = Batches(
            self.input_kind, models.is_double(module), self.torch_device, is_own
        )
        self.code = fingerprints(
            {"learning.model": experiment.learning.model, "data.source": experiment.data.source}
        )
        """SHA-256 of the user's own code that was loaded, by setting."""
        if experiment.devices * self._network.dimension > MAX_VALUES_A_ROUND:
            raise InputError(
                f"learning.model: {experiment.devices} devices with {self._network.dimension:,} "
                f"parameters each exceed {MAX_VALUES_A_ROUND:,} values a round; lower either"
            )

    @cached_property
    def initial_model(self) -> Array:
        """The trained parameters, and after them any running statistics."""
        network = self._network
        if not network.statistics.size:
            return network.first_parameters
        values = network.statistics.packed(network.first_statistics(), self._statistics_room)
        return np.concatenate([network.first_parameters, values])

    @cached_property
    def sample_counts(self) -> Array:
        """``[devices]``, by the settings or by this computer's data. Nodes give ``holdings``."""
        if self._stated_counts is not None:
            return self._stated_counts
        if not self.dataset.has_train:
            raise InputError(
                "data.sample_counts: this needs the devices' sizes, and their training data are "
                "not on this computer; list the sizes there, or bring the training split here"
            )
        return np.array([len(share) for share in self.shares])

    @cached_property
    def shares(self) -> list[Array]:
        """Each device's indices into the training set."""
        share = local_shares if self.experiment.data.partition == "local" else partition
        return share(self.experiment, self.dataset.train.labels)

    def share(self, device: int) -> Array:
        share, stated = self.shares[device], self._stated_counts
        if stated is not None and len(share) < stated[device]:
            raise too_few(self.experiment.data, f"device {device}'s {stated[device]:,} samples")
        return share

    def labels_left_out(self) -> list[int]:
        """Those of the training split that no device holds."""
        labels = self.dataset.train.labels
        left_out = np.bincount(labels) > 0
        for share in self.shares:
            if left_out.any():
                left_out[labels[share]] = False
        return np.flatnonzero(left_out).tolist()

    def vector(self, device: int, round_index: int, model: Array) -> tuple[Array, float]:
        """The mean gradient of a device's local steps and the change of any running statistics,
        together within the bound, and its loss at ``model`` on the first step's batch."""
        network, bound = self._network, self.experiment.learning.gradient_bound
        # On a device with one label, a batch's mean is what tells that label from the others.
        one_label = np.ptp(self.dataset.train.labels[self.share(device)]) == 0
        with (
            self._seeded("gradient", round_index, device),
            blamed("learning.model: training it"),
            network.loaded(self._checked(model), training=True) as weights,
        ):
            with network.measuring(as_tested=one_label) as seen:
                mean, loss = self._local_steps(weights, self._minibatches(device, round_index))
            trained = network.trained_statistics()
        change = np.zeros(0, np.float32)
        if network.statistics.size:
            values = model[len(mean) :]
            change = network.statistics.sent(values, trained, seen, self.experiment.devices)
            bound = bound and math.sqrt(max(bound**2 - energy(change), 0))
        if bound is not None and (norm := float(mean.norm())) > bound:
            mean *= bound / norm
        return np.concatenate([mean.float().cpu().numpy(), change]), loss

    def holdings(self, devices: Sequence[int]) -> tuple[Holding, ...]:
        counts = [len(self.share(device)) for device in devices]
        return (Holding(list(devices), counts, self.dataset.train.digests | self.code),)

    def server_optimizer(self, learning: Learning | None = None) -> ServerOptimizer:
        count = len(self._network.first_parameters)
        return ServerOptimizer(
            learning or self.experiment.learning, count, self._network.statistics
        )

    def adopted(self, model: Array) -> Array:
        """A checkpoint's model. One that was stored without statistics gets those of the data."""
        network = self._network
        if model.shape == self.initial_model.shape:
            return model
        if model.shape != network.first_parameters.shape:
            raise InputError(
                "the checkpoint is of another model; undo the changes to the run's experiment.toml"
            )
        split = self.dataset.train if self.dataset.has_train else self.dataset.test
        with self._seeded("statistics"), blamed("learning.model: training it"):
            found = network.statistics_of(model, self._drawn(split, _TESTED_AT_ONCE)[0])
        return np.concatenate([model, network.statistics.packed(found, self._statistics_room)])

    def accuracy_due(self, round_index: int) -> bool:
        every = self.experiment.learning.accuracy_every
        return round_index % every == 0 or round_index == self.experiment.rounds

    def accuracy(self, model: Array) -> float:
        test, order = self.dataset.test, self._test_order
        chunks = np.array_split(order, -(-len(order) // min(_TESTED_AT_ONCE, self._at_once)))
        batches = (self._batches.get(test, chunk, ("test", k)) for k, chunk in enumerate(chunks))
        with (
            self._seeded("test"),
            blamed("learning.model: testing it"),
            self._network.loaded(self._checked(model), training=False),
            torch.no_grad(),
        ):
            right = sum(int((self._network.module(x).argmax(dim=1) == y).sum()) for x, y in batches)
        return right / len(order)

    def named_parameters(self, model: Array) -> dict[str, Array]:
        """The module's whole ``state_dict``, as it is tested."""
        with self._network.loaded(self._checked(model), training=False):
            return {name: array(value) for name, value in self._network.module.state_dict().items()}

    def batch(self, device: int | None) -> Batch:
        """All of a device's inputs and labels. ``None`` gives the test set."""
        if device is None:
            return self._batches.get(self.dataset.test, self._test_order)
        return self._batches.get(self.dataset.train, self.share(device))

    def _check_training_data(self) -> None:
        train, test = self.dataset.train, self._split
        shapes = [list(split.input_shape(self.input_kind)) for split in (train, test)]
        if shapes[0] != shapes[1]:
            raise InputError(
                f"data.source: training samples are {shapes[0]} but test samples {shapes[1]}; "
                "give both the same shape"
            )
        are_bytes = [split.images.dtype == np.uint8 for split in (train, test)]
        stated = self.experiment.data.inputs
        if are_bytes[0] != are_bytes[1] and not stated and self.input_kind != "tokens":
            raise doubt(train, f"the test inputs {test.images.dtype}, which are scaled otherwise")
        if self.experiment.data.partition != "local":
            self.share(0)

    def _build(self) -> Network:
        experiment, kind = self.experiment, self.input_kind
        shape = models.PROBE_SAMPLES, *self._split.input_shape(kind)
        with self._seeded("model"):
            module = models.build(experiment.learning, shape[1:], experiment.data.classes)
            # The token 0 often is padding, and a model may not take a sample of that alone.
            example = torch.full(shape, 1 if kind == "tokens" else 0.0)
            try:
                models.probe(module, example, experiment.data.classes)
            except InputError as error:
                if not (error.__cause__ and experiment.data.may_be_anything):
                    raise
                raise InputError(
                    f"{error}; if the inputs are not {kind}, set data.inputs"
                ) from error
            example[-1] = 1
            example = models.cast(example, module).to(self.torch_device)
            return Network(module.to(self.torch_device), example, experiment.learning)

    @cached_property
    def _statistics_room(self) -> float:
        """The controller's choice, which reaches the devices with the model."""
        network = self._network
        with (
            self._seeded("statistics"),
            blamed("learning.model: training it"),
            network.loaded(network.first_parameters, training=True) as weights,
        ):
            gradient, _ = self._gradient(weights, [(self._drawn(self._split, _TYPICAL_BATCH), 1)])
        norm = float(gradient.norm())
        typical = norm if 0 < norm < math.inf else 1.0
        return _STATISTICS_SHARE * min(typical, self.experiment.learning.gradient_bound or typical)

    @cached_property
    def _test_order(self) -> Array:
        """Shuffled, so that a batch norm without running statistics sees every label at once."""
        return generator(0, "test order").permutation(len(self.dataset.test.labels))

    @cached_property
    def _at_once(self) -> int:
        """Samples in one pass of a built-in model, or in one test of any."""
        shape = self._split.input_shape(self.input_kind)
        values = math.prod(shape)
        if not self.experiment.learning.references():
            example = torch.zeros((1, *shape), device=self.torch_device)
            values += models.activations(self._network.module, example)
        return max(VALUES_AT_ONCE // values, 1)

    def _minibatches(self, device: int, round_index: int) -> Iterator[Pieces]:
        """Without end. Within a round no sample recurs until too few are left for a batch."""
        size = self.experiment.learning.batch_size
        while not 0 < size < len(self.share(device)):
            yield self._pieces(self.share(device), device)
        rng = generator(self.experiment.seed, "batches", round_index, device)
        while True:
            order = rng.permutation(self.share(device))
            for end in range(size, len(order) + 1, size):
                yield self._pieces(order[end - size : end])

    def _pieces(self, chosen: Array, all_of: int | None = None) -> Pieces:
        """A user's model gets the whole batch, since it may mix the samples."""
        step = len(chosen) if self.experiment.learning.references() else self._at_once
        for start in range(0, len(chosen), step):
            part, key = chosen[start : start + step], None if all_of is None else (all_of, start)
            yield self._batches.get(self.dataset.train, part, key), len(part) / len(chosen)

    def _drawn(self, split: Split, count: int) -> Batch:
        order = generator(self.experiment.seed, "statistics").permutation(len(split.labels))
        return self._batches.get(split, np.resize(order, count))

    def _local_steps(
        self, weights: torch.Tensor, batches: Iterator[Pieces]
    ) -> tuple[torch.Tensor, float]:
        learning = self.experiment.learning
        mean, loss = self._gradient(weights, next(batches))
        gradient = mean
        for _ in range(1, learning.local_steps):
            weights.sub_(gradient, alpha=learning.local_step_size)
            gradient, _ = self._gradient(weights, next(batches))
            mean += gradient
        if learning.local_steps > 1:
            mean /= learning.local_steps
        return mean, loss

    def _gradient(self, weights: torch.Tensor, batch: Pieces) -> tuple[torch.Tensor, float]:
        mu, network = self.experiment.learning.regularization, self._network
        gradient, loss = torch.zeros_like(weights), 0.0
        for (inputs, labels), share in batch:
            part = nn.functional.cross_entropy(network.module(inputs), labels) * share
            gradient += flat(torch.autograd.grad(part, network.parameters, materialize_grads=True))
            loss += part.item()
            del inputs
        return gradient.add_(weights, alpha=mu), loss + mu / 2 * float(weights @ weights)

    def _checked(self, model: Array) -> Array:
        if len(model) != self._network.dimension:
            raise InputError(
                f"learning.model has {self._network.dimension:,} parameters here and "
                f"{len(model):,} on the controller; give both the same code and shape of data"
            )
        return model

    @contextmanager
    def _seeded(self, purpose: str, *indices: int) -> Iterator[None]:
        seed = int(generator(self.experiment.seed, purpose, *indices).integers(2**63))
        python = seeded_python(seed) if self.experiment.learning.references() else nullcontext()
        with seeded_torch(seed, self.torch_device.type == "cpu"), python:
            yield


def _usable_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"learning.torch_device: torch {torch.__version__} finds no '{name}' on this "
            "computer; use 'cpu', or install a build of torch for that device"
        ) from error
    return torch.device(name)
