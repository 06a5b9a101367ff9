"""Samples as tensors. Data stay as they were given, and only a bounded part is kept as floats."""

from collections.abc import Hashable

import numpy as np
import torch

from testbed.core.config.learning import InputKind
from testbed.core.task import Batch, Targets
from testbed.core.units import Array
from testbed.learning.splits import Split

VALUES_AT_ONCE = 2**26
"""The most that are kept between rounds, and that a built-in model's layers hold in one pass."""
_CONVERTED_AT_ONCE = 2**20


class Batches:
    def __init__(
        self, kind: InputKind, targets: Targets, is_double: bool, device: torch.device, is_own: bool
    ) -> None:
        self._kind = kind
        self._floats = "float64" if is_double else "float32"
        self._target_type = self._floats if targets == "values" else "int64"
        self._device = device
        self._is_own = is_own
        self._kept: dict[Hashable, Batch] = {}
        self._room = VALUES_AT_ONCE

    def get(self, split: Split, chosen: Array, key: Hashable = None) -> Batch:
        """Samples that are asked for again in each round come with a ``key``."""
        if key not in self._kept:
            batch = self._tensors(split, chosen)
            size = batch[0].numel() + 2 * batch[1].numel()
            if key is None or size > self._room:
                return batch
            self._kept[key] = batch
            self._room -= size
        inputs, labels = self._kept[key]
        # A user's code may change them in place.
        return (inputs.clone(), labels.clone()) if self._is_own else (inputs, labels)

    def _tensors(self, split: Split, chosen: Array) -> Batch:
        dtype = torch.int64 if self._kind == "tokens" else getattr(torch, self._floats)
        shape = len(chosen), *split.input_shape(self._kind)
        inputs = torch.empty(shape, dtype=dtype, device=self._device)
        step = max(_CONVERTED_AT_ONCE // split.images[0].size, 1)
        for start in range(0, len(chosen), step):
            part = slice(start, start + step)
            inputs[part] = torch.from_numpy(split.inputs(chosen[part], self._kind, self._floats))
        targets = np.ascontiguousarray(split.labels[chosen], self._target_type)
        return inputs, torch.from_numpy(targets).to(self._device)
