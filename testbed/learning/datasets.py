"""An experiment's data. A split is read when first used, so each may stay where it is needed."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from testbed.core.config.learning import Data
from testbed.core.errors import InputError
from testbed.core.task import Targets
from testbed.core.units import Array
from testbed.learning import mnist, npz
from testbed.learning.owners import checked_owners
from testbed.learning.splits import AbsentError, Split, SplitName, checked_split, digest


class Dataset:
    def __init__(self, data: Data, targets: Targets = "classes") -> None:
        self._data = data
        self._targets = targets

    @cached_property
    def train(self) -> Split:
        return self._read("train")

    @cached_property
    def test(self) -> Split:
        return self._read("test")

    @cached_property
    def has_train(self) -> bool:
        with suppress(AbsentError):
            return len(self.train.labels) > 0
        return False

    @property
    def provenance(self) -> dict[str, Any]:
        """What this process has read. What the devices train on, only their nodes can say."""
        data = self._data
        digests = (self.train.digests if self.has_train else {}) | self.test.digests
        return {
            "source": data.source,
            "folder": str(mnist.folder_of(data)) if data.source in ("folder", "download") else None,
            "file": data.file,
            "is_full_mnist": digests == mnist.CHECKSUMS,
            "train_images": len(self.train.labels) if self.has_train else None,
            "test_images": len(self.test.labels),
            "sha256": digests,
        }

    def require_apart(self) -> None:
        """Torch's generator starts alike for both splits, as ``random_split`` needs it to."""
        if not (self._data.references() and self._begins_like_train(self.test.images)):
            return
        if digest(_imported(self._data.source, "test", 1, 1)[0]) != self.test.digests["x_test"]:
            raise InputError(
                f"data.source: {self._data.source} draws its test samples as it does its training "
                "samples, so they repeat those; give each split a torch.Generator of its own"
            )

    def _read(self, split: SplitName) -> Split:
        data = self._data
        with_owners = split == "train" and data.partition == "given"
        if data.references():
            origin, arrays = f"data.source, the '{split}' split", _imported(data.source, split)
            if split == "test" and self._begins_like_train(arrays[0]):
                del arrays
                arrays = _imported(data.source, split, python_seed=1)
            names_owners = len(arrays) > 2
        elif data.file is not None:
            origin = f"{data.file}, y_{split} and x_{split}"
            arrays, names_owners = npz.read(data.file, split, with_owners)
        else:
            return mnist.read(data, split, self._targets)
        digests = {f"x_{split}": digest(arrays[0]), f"y_{split}": digest(arrays[1])}
        found = checked_split(origin, arrays[0], arrays[1], self._targets, data.classes, digests)
        found = replace(found, names_owners=names_owners)
        if not with_owners:
            return found
        origin = f"{data.file}, device_train" if data.file else origin
        owners = checked_owners(origin, arrays[2] if names_owners else None, len(found.labels))
        return replace(found, owners=owners, digests=digests | {"device_train": digest(owners)})

    def _begins_like_train(self, inputs: Array) -> bool:
        """One seed for both splits keeps a random division disjoint, but repeats drawn samples."""
        first = np.atleast_1d(inputs)[:1].ravel()
        return self.has_train and np.array_equal(first, self.train.images[:1].ravel())


def _imported(
    reference: str, split: SplitName, python_seed: int = 0, torch_seed: int = 0
) -> list[Array]:
    """Only these data need torch."""
    from testbed.learning import loaders

    return loaders.read(reference, split, python_seed, torch_seed)
