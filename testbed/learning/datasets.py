"""An experiment's data. A split is read when first used, so each may stay where it is needed."""

import zipfile
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from testbed.core import imports
from testbed.core.config.learning import Data
from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.learning import mnist
from testbed.learning.splits import (
    MAX_BYTES,
    AbsentError,
    Split,
    SplitName,
    checked_split,
    digest,
    too_large,
)


class Dataset:
    def __init__(self, data: Data) -> None:
        self._data = data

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
        if not np.array_equal(_imported(self._data.source, "test", 1, 1)[0], self.test.images):
            raise InputError(
                f"data.source: {self._data.source} draws its test samples as it does its training "
                "samples, so they repeat those; give each split a torch.Generator of its own"
            )

    def _read(self, split: SplitName) -> Split:
        data = self._data
        if data.references():
            origin, arrays = f"data.source, the '{split}' split", _imported(data.source, split)
            if split == "test" and self._begins_like_train(arrays[0]):
                arrays = _imported(data.source, split, python_seed=1)
        elif data.file is not None:
            origin, arrays = f"{data.file}, y_{split} and x_{split}", _from_npz(data.file, split)
        else:
            return mnist.read(data, split)
        digests = {f"x_{split}": digest(arrays[0]), f"y_{split}": digest(arrays[1])}
        return checked_split(origin, arrays[0], arrays[1], data.classes, digests)

    def _begins_like_train(self, inputs: Array) -> bool:
        """One seed for both splits keeps a random division disjoint, but repeats drawn samples."""
        return self.has_train and np.array_equal(np.atleast_1d(inputs)[:1], self.train.images[:1])


def _from_npz(file: str, split: SplitName) -> list[Array]:
    arrays = []
    try:
        with zipfile.ZipFile(Path(file).expanduser()) as archive:
            members = {m.filename.lower().removesuffix(".npy"): m for m in archive.infolist()}
            for key in (f"x_{split}", f"y_{split}"):
                if key not in members:
                    raise AbsentError(
                        f"{file}: has no array '{key}', only {', '.join(members) or 'none':.100}; "
                        "save it with numpy.savez as x_train, y_train, x_test and y_test"
                    )
                if members[key].file_size > MAX_BYTES:
                    raise too_large(f"{file}: {key}")
                with archive.open(members[key]) as member:
                    arrays.append(np.lib.format.read_array(member, allow_pickle=False))
    except OSError as error:
        raise InputError(f"data.file: {file}: {error.strerror}; correct the path") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        ValueError,
        MemoryError,
        RuntimeError,
    ) as error:
        raise InputError(
            f"{file}: not an NPZ file of plain arrays ({error!s:.100}); "
            "save arrays of numbers with numpy.savez"
        ) from error
    return arrays


def _imported(
    reference: str, split: SplitName, python_seed: int = 0, torch_seed: int = 0
) -> list[Array]:
    """Random transforms are drawn once, and alike in every process."""
    from testbed.learning.seeding import fixed_draws, seeded_python, seeded_torch

    with fixed_draws():
        read = imports.load(reference, "data.source")
    blamed = imports.blamed(f"data.source: reading the '{split}' split")
    with blamed, seeded_torch(torch_seed), seeded_python(python_seed):
        given = read(split)
        if given is None:
            raise AbsentError(
                f"data.source: {reference} returned None for '{split}', which is needed here; "
                "return (inputs, labels) or a torch Dataset"
            )
        if isinstance(given, tuple):
            inputs, labels = map(np.asarray, given)
            if inputs.nbytes > MAX_BYTES:
                raise too_large("data.source")
            return [inputs, labels]
        if len(given) * np.asarray(given[0][0]).nbytes > MAX_BYTES:
            raise too_large("data.source")
        pairs = [given[index] for index in range(len(given))]
        return [np.stack([np.asarray(pair[part]) for pair in pairs]) for part in (0, 1)]
