"""A torch module whose trained parameters and running statistics are one flat float32 vector."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm, _NormBase
from torch.nn.utils import vector_to_parameters

from testbed.core.config.learning import Learning
from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.learning import buffers
from testbed.learning.statistics import Norm, Statistics
from testbed.plugins.imports import blamed


class Network:
    """Between uses a user's module is as it was built, since its file may give it out again."""

    def __init__(self, module: nn.Module, example: torch.Tensor, learning: Learning) -> None:
        self.module = module
        self._is_own = learning.has_own_code
        # A module that is in eval mode as a whole has only been left so.
        self._resting = [one for one in module.modules() if module.training and not one.training]
        with buffers.keeping_modes(module), blamed("learning.model: training it"):
            self._train()
            self.parameters = [value for value in module.parameters() if value.requires_grad]
            if not self.parameters:
                raise InputError("learning.model: it has no parameter to train; give it one")
            self._resting += buffers.frozen_layers(module, example)
            self._train()
            written = buffers.written_by(module, example)
            self._norms = {k: v for k, v in buffers.tracking_norms(module).items() if v.training}
        self._trained = [(one, one.requires_grad) for one in module.parameters()]
        self._first_weights = flat(self.parameters).detach()
        self.first_parameters = array(self._first_weights).astype(np.float32, copy=False)
        held = buffers.held(module)
        changeable = {name: held[name] for name in (*dict(module.named_buffers()), *written)}
        self._first = buffers.copied(changeable)
        saved = module.state_dict(keep_vars=True)
        if odd := [name for name, value in saved.items() if not isinstance(value, torch.Tensor)]:
            raise InputError(
                f"learning.model: model.safetensors cannot hold {odd[0]} of its state_dict; "
                "make that a tensor"
            )
        counters = {f"{prefix}num_batches_tracked" for prefix in self._norms}
        moments = {f"{prefix}running_{key}" for prefix in self._norms for key in ("mean", "var")}
        lasting = set(map(id, saved.values()))
        kept = [k for k, v in changeable.items() if id(v) in lasting and k not in counters]
        sent = [name for name in kept if name in moments or self._can_travel(name, written)]
        self._constant = [name for name in kept if name not in sent]
        self.statistics = Statistics(
            {name: array(self._first[name]) for name in sent},
            [self._norm(prefix, written, learning.local_steps) for prefix in self._norms],
            learning.local_steps,
        )
        self.dimension = len(self.first_parameters) + self.statistics.size

    @contextmanager
    def loaded(self, model: Array, training: bool) -> Iterator[torch.Tensor]:
        """Gives the vector of which the trained parameters are views.

        A model without its statistics gets those that the module was built with.
        """
        count, first = len(self.first_parameters), self._first_weights
        weights = torch.tensor(model[:count], dtype=first.dtype, device=first.device)
        vector_to_parameters(weights, self.parameters)
        if not self._is_own:
            yield weights
            return
        given = self.statistics.unpacked(model[count:]) if len(model) > count else {}
        buffers.put(self.module, {k: self._first[k].new_tensor(v) for k, v in given.items()})
        try:
            with buffers.keeping_modes(self.module):
                self._train() if training else self.module.eval()
                yield weights
        finally:
            for parameter, is_trained in self._trained:
                parameter.requires_grad_(is_trained)
            vector_to_parameters(first.clone(), self.parameters)
            buffers.put(self.module, self._first)

    @contextmanager
    def measuring(self, as_tested: bool) -> Iterator[dict[str, list[int]]]:
        """Gives the values for one channel that each batch norm has seen, in each batch.

        With ``as_tested`` they normalise by the loaded statistics, and twins gather the new ones.
        """
        seen: dict[str, list[int]] = {}
        norms = {key: one for key, one in self._norms.items() if isinstance(one, _BatchNorm)}
        twins = {prefix: deepcopy(layer) for prefix, layer in norms.items() if as_tested}

        def look(prefix: str, layer: _NormBase, inputs: tuple[torch.Tensor, ...]) -> None:
            if layer.training or as_tested:
                seen.setdefault(prefix, []).append(inputs[0].numel() // layer.num_features)
            if as_tested:
                layer.training = False
                with torch.no_grad():
                    twins[prefix](*inputs)

        with ExitStack() as hooks:
            for prefix, layer in norms.items():
                hooks.enter_context(layer.register_forward_pre_hook(partial(look, prefix)))
            yield seen
        for prefix, twin in twins.items():
            buffers.put(norms[prefix], dict(twin.named_buffers()))

    def has_its_parameters(self) -> bool:
        """Whether they are still the objects that the vector is loaded into."""
        return set(map(id, self.module.parameters())) == {id(one) for one, _ in self._trained}

    def trained_statistics(self) -> dict[str, Array]:
        for name in self._constant:
            if not buffers.same(buffers.fetch(self.module, name), self._first[name]):
                raise InputError(
                    f"learning.model: training changes its buffer '{name}', which can be summed "
                    "only if it is finite, keeps its shape and is written in every pass; make it "
                    "so, or register it with persistent=False to start it anew in each round"
                )
        return {name: array(buffers.fetch(self.module, name)) for name in self.statistics.names}

    def statistics_of(self, parameters: Array, batch: torch.Tensor) -> dict[str, Array]:
        """With the norms' statistics those of this batch alone."""
        with self.loaded(parameters, training=True), ExitStack() as undo, torch.no_grad():
            for layer in self._norms.values():
                undo.callback(setattr, layer, "momentum", layer.momentum)
                layer.momentum = 1.0
            self.module(batch)
            return self.trained_statistics()

    def first_statistics(self) -> dict[str, Array]:
        return {name: array(self._first[name]) for name in self.statistics.names}

    def _train(self) -> None:
        self.module.train()
        for layer in self._resting:
            layer.training = False

    def _can_travel(self, name: str, written: buffers.Tensors) -> bool:
        first = self._first[name]
        fits = name in written and written[name].shape == first.shape and first.numel() > 0
        return fits and bool(first.isfinite().all())

    def _norm(self, prefix: str, written: buffers.Tensors, local_steps: int) -> Norm:
        layer, counter = self._norms[prefix], f"{prefix}num_batches_tracked"
        earlier = int(self._first[counter])
        calls = max(int(written.get(counter, earlier)) - earlier, 1)
        across = isinstance(layer, _BatchNorm)
        return Norm(prefix, across, layer.eps, layer.momentum, earlier, calls * local_steps)


def flat(tensors: Iterable[torch.Tensor]) -> torch.Tensor:
    return torch.cat([tensor.to_dense().reshape(-1) for tensor in tensors])


def array(tensor: torch.Tensor) -> Array:
    return tensor.detach().cpu().numpy().copy()
