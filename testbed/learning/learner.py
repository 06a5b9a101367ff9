"""A model, its data and its task, seen as flat float32 vectors."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from testbed.core.config.experiment import Experiment
from testbed.core.config.learning import Learning
from testbed.core.errors import InputError
from testbed.core.reports import Fit, Holding
from testbed.core.seeds import generator
from testbed.core.task import Batch, Metrics
from testbed.core.units import Array, energy
from testbed.learning import models
from testbed.learning.batches import VALUES_AT_ONCE, Batches
from testbed.learning.datasets import Dataset
from testbed.learning.guarded_task import GuardedTask, task_of
from testbed.learning.input_kind import input_kind, require_same_form
from testbed.learning.local_round import LocalRound, Objective, Samples, Trained
from testbed.learning.network import Network, array
from testbed.learning.optimizer import ServerOptimizer
from testbed.learning.owners import numbered
from testbed.learning.partition import (
    require_a_choice,
    require_labels_to_deal,
    require_room_for_labels,
    shares_of,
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


class Learner:
    """Device m minimises f_m(w) = the task's loss + (mu / 2) |w|^2 on its own samples.

    A device's vector depends on the seed, the device, the round and the model, and on nothing that
    was computed before. With ``on_device`` the test data is never read. Without it the training
    data is checked if it is on this computer, and not missed if it is not.
    """

    clients = None

    def __init__(self, experiment: Experiment, on_device: bool = False) -> None:
        if experiment.learning.client:
            raise InputError(
                "learning.client: this command needs the model and the data themselves, which "
                "clients keep; remove the setting, or use `testbed run` or `testbed sweep`"
            )
        torch.set_num_threads(experiment.learning.threads)
        self.experiment = experiment
        self.torch_device = _usable_device(experiment.learning.torch_device)
        learning, data = experiment.learning, experiment.data
        self.task = task_of(learning)
        targets = self.task.targets
        require_labels_to_deal(data, targets)
        self._stated_counts = stated_counts(experiment)
        self.dataset = Dataset(data, targets)
        self._split = self.dataset.train if on_device else self.dataset.test
        self._outputs = models.Outputs.of(targets, data.classes, self._split)
        self.input_kind = input_kind(experiment, self._split, self._outputs)
        if self.dataset.has_train:
            require_a_choice(experiment, self.dataset.train)
            require_same_form(self.dataset.train, self._split, self.input_kind, bool(data.inputs))
            if data.partition != "local":
                self.share(0)
        if targets == "classes" and not on_device:
            require_room_for_labels(experiment)
        self._network = self._build()
        self._objective = Objective(self.task, self._network, learning.regularization)
        is_double = models.is_double(self._network.module)
        self._batches = Batches(
            self.input_kind, targets, is_double, self.torch_device, learning.has_own_code
        )
        self.code = fingerprints(learning.code() | {"data.source": data.source})
        """SHA-256 of the user's own code that was loaded, by setting."""
        if experiment.devices * self._network.dimension > MAX_VALUES_A_ROUND:
            raise InputError(
                f"learning.model: {experiment.devices} devices with {self._network.dimension:,} "
                f"parameters each exceed {MAX_VALUES_A_ROUND:,} values a round; lower either"
            )

    @property
    def local(self) -> "Learner":
        return self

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
        return shares_of(self.experiment, self.dataset.train, self.task.targets)

    def share(self, device: int) -> Array:
        share, stated = self.shares[device], self._stated_counts
        if stated is not None and len(share) < stated[device]:
            raise too_few(self.experiment.data, f"device {device}'s {stated[device]:,} samples")
        return share

    def device_names(self) -> list[Any] | None:
        """As the data have them, with the partition ``given``."""
        owners = self.dataset.train.owners
        return None if owners is None else numbered(owners)[0]

    def labels_left_out(self) -> list[int]:
        """Those of the training split that no device holds."""
        if self.task.targets != "classes":
            return []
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
        run = partial(self._local_round, device, round_index, self._checked(model))
        mean, loss, trained, seen = run(self.task)
        # An accelerator may round otherwise from one pass to the next.
        if self.torch_device.type == "cpu" and round_index.bit_count() == 1:
            self.task.require_no_state(mean, lambda fresh: run(fresh).gradient)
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

    def settled(self, before: Array, after: Array, fits: Sequence[Fit], shares: Array) -> Array:
        """All of its model goes over the air."""
        return after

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

    def test(self, model: Array, samples: Array | None = None) -> Metrics:
        """The task's metrics and its loss, without the penalty, on the test split or some of it."""
        order = self._test_order if samples is None else samples
        chunks = np.array_split(order, -(-len(order) // min(_TESTED_AT_ONCE, self._at_once)))
        with (
            self._seeded("test"),
            self._network.loaded(self._checked(model), training=False),
            torch.no_grad(),
        ):
            return self.task.metrics(partial(self._outputs_for, chunks, samples is None))

    def named_parameters(self, model: Array) -> dict[str, Array]:
        """The module's whole ``state_dict``, as it is tested."""
        with self._network.loaded(self._checked(model), training=False):
            return {name: array(value) for name, value in self._network.module.state_dict().items()}

    def batch(self, device: int | None) -> Batch:
        """All of a device's inputs and labels. ``None`` gives the test set."""
        if device is None:
            return self._batches.get(self.dataset.test, self._test_order)
        return self._batches.get(self.dataset.train, self.share(device))

    def _build(self) -> Network:
        experiment, kind = self.experiment, self.input_kind
        shape = models.PROBE_SAMPLES, *self._split.input_shape(kind)
        if self.task.targets == "tokens" and not experiment.learning.has_own_model:
            raise InputError(
                f"learning.model: '{experiment.learning.model}' gives no tokens, which the task's "
                "targets are; name a model of your own"
            )
        with self._seeded("model"):
            module = models.build(experiment.learning, shape[1:], self._outputs.width)
            # The token 0 often is padding, and a model may not take a sample of that alone.
            example = torch.full(shape, 1 if kind == "tokens" else 0.0)
            try:
                models.probe(module, example, self._outputs)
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
            typical_batch = self._drawn(self._split, _TYPICAL_BATCH)
            gradient, _ = self._objective.gradient(weights, [(typical_batch, 1)])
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
        if not self.experiment.learning.has_own_model:
            example = torch.zeros((1, *shape), device=self.torch_device)
            values += models.activations(self._network.module, example)
        return max(VALUES_AT_ONCE // values, 1)

    def _local_round(self, device: int, index: int, model: Array, task: GuardedTask) -> Trained:
        train, share = self.dataset.train, self.share(device)
        at_once = None if self.experiment.learning.has_own_code else self._at_once
        samples = Samples(self._batches, train, share, at_once)
        # On a device with one label, a batch's mean is what tells that label from the others.
        one_label = task.targets == "classes" and np.ptp(train.labels[share]) == 0
        objective = self._objective._replace(task=task)
        with self._seeded("gradient", index, device), blamed("learning.model: training it"):
            local = LocalRound(self.experiment, objective, samples, device, index)
            return local.run(model, bool(one_label))

    def _outputs_for(self, chunks: list[Array], keep: bool) -> Iterator[tuple[Any, torch.Tensor]]:
        for place, chunk in enumerate(chunks):
            key = ("test", place) if keep else None
            inputs, targets = self._batches.get(self.dataset.test, chunk, key)
            with blamed("learning.model: testing it"):
                outputs = self._network.module(inputs)
            yield outputs, targets

    def _drawn(self, split: Split, count: int) -> Batch:
        order = generator(self.experiment.seed, "statistics").permutation(len(split.labels))
        return self._batches.get(split, np.resize(order, count))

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
        python = seeded_python(seed) if self.experiment.learning.has_own_code else nullcontext()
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
