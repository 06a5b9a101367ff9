"""A split from the user's own function, in the shapes in which PyTorch's users hold data."""

from collections.abc import Iterable, Mapping, Sized
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.learning.seeding import fixed_draws, seeded_python, seeded_torch
from testbed.learning.splits import (
    OWNER_WORDS,
    WORDS,
    AbsentError,
    SplitName,
    require_within_limits,
)
from testbed.plugins import imports

_RETURN = (
    "return (inputs, labels) or (inputs, labels, devices), or a torch Dataset or DataLoader of such"
)


def read(reference: str, split: SplitName, python_seed: int, torch_seed: int) -> list[Array]:
    """Inputs, labels and any devices. Random transforms are drawn once, alike in every process."""
    with fixed_draws():
        function = imports.load(reference, "data.source")
    if not callable(function):
        raise InputError(
            f"data.source: {reference} is a {type(function).__name__}; name a function that "
            "returns it, given 'train' or 'test'"
        )
    origin = f"data.source, the '{split}' split"
    blamed = imports.blamed(f"data.source: reading the '{split}' split")
    with blamed, seeded_torch(torch_seed), seeded_python(python_seed):
        given = function(split)
        if given is None:
            raise AbsentError(
                f"data.source: {reference} returned None for '{split}', which is needed here; "
                + _RETURN
            )
        if _is_pair(given):
            inputs, labels, *owners = _pair(origin, given)
            return [_whole(origin, inputs), _whole(origin, labels), *map(_names, owners)]
        is_batched = isinstance(given, DataLoader) and given.batch_sampler is not None
        piles, owners = (_Pile(origin), _Pile(origin)), []
        for item in _items(origin, given):
            parts = _pair(origin, item)
            for pile, part in zip(piles, parts, strict=False):
                pile.add(_whole(origin, part) if is_batched else _array(origin, part)[None])
            for part in parts[2:]:
                owners += _names(part).ravel().tolist()
        return [pile.array() for pile in piles] + ([np.array(owners, object)] if owners else [])


def _is_pair(given: Any) -> bool:
    """With or without its devices, as opposed to a collection of pairs."""
    if isinstance(given, tuple | list):
        if given and isinstance(given[0], np.ndarray | torch.Tensor):
            return True
        return len(given) == 2 or (len(given) == 3 and not _is_sample(given[0]))
    return isinstance(given, Mapping | np.ndarray | torch.Tensor | str) or not (
        isinstance(given, Iterable) or hasattr(given, "__getitem__")
    )


def _is_sample(item: Any) -> bool:
    return isinstance(item, Mapping) or (isinstance(item, tuple) and len(item) in (2, 3))


def _names(given: Any) -> Array:
    """Python's objects stay as they are, or a NaN among names would become a name."""
    if isinstance(given, torch.Tensor):
        return given.numpy(force=True)
    is_listed = isinstance(given, tuple | list) and not any(map(torch.is_tensor, given[:1]))
    return np.array(given, object) if is_listed else np.asarray(given)


def _pair(origin: str, given: Any) -> list[Any]:
    if isinstance(given, Mapping):
        keys = [[key for key in given if str(key).lower() in words] for words in WORDS.values()]
        if all(len(found) == 1 for found in keys):
            keys.append([key for key in given if str(key).lower() in OWNER_WORDS])
            return [given[found[0]] for found in keys if len(found) == 1]
        what = f"a dict of {', '.join(map(str, given)):.200}"
    elif isinstance(given, tuple | list):
        if len(given) in (2, 3):
            return list(given)
        what = f"a {type(given).__name__} of {len(given)}"
    else:
        what = f"one {type(given).__name__}"
    raise InputError(f"{origin}: gives {what} in place of an input and its label; {_RETURN}")


def _items(origin: str, given: Any) -> Iterable[Any]:
    """What says its length is measured by its first sample, before the others are read."""
    is_indexed = isinstance(given, Sized) and hasattr(given, "__getitem__")
    if not is_indexed or isinstance(given, IterableDataset):
        return given
    if count := len(given):
        first = _array(origin, _pair(origin, given[0])[0])
        require_within_limits(origin, count, count * first.nbytes)
    return (given[index] for index in range(count))


def _whole(origin: str, samples: Any) -> Array:
    """``[count, ...]``, from an array or from a list of samples."""
    if not isinstance(samples, tuple | list):
        return _array(origin, samples)
    if samples:
        require_within_limits(
            origin, len(samples), len(samples) * _array(origin, samples[0]).nbytes
        )
    pile = _Pile(origin)
    for sample in samples:
        pile.add(_array(origin, sample)[None])
    return pile.array()


def _array(origin: str, value: Any) -> Array:
    if isinstance(value, torch.Tensor):
        dtype = torch.float32 if value.dtype == torch.bfloat16 else value.dtype
        require_within_limits(origin, 1, value.numel() * dtype.itemsize)
        return value.detach().to_dense().to(dtype).numpy(force=True)
    if isinstance(value, tuple | list) and value and isinstance(value[0], torch.Tensor):
        return _whole(origin, value)
    if isinstance(value, Dataset | DataLoader):
        raise InputError(f"{origin}: gives several data sets; return only this split's")
    if str(getattr(value, "mode", "")) == "P":
        value = value.convert("RGB")  # This PIL image holds the numbers of its palette's colours.
    require_within_limits(origin, 1, getattr(value, "nbytes", 0))
    values = np.asarray(value)
    if values.dtype.hasobject:
        raise InputError(
            f"{origin}: gives a {type(value).__name__} that is no array of numbers; make it one, "
            f"as .astype(float) or .toarray() do, and {_RETURN}"
        )
    return values


class _Pile:
    """Samples in one buffer that grows, so that they are never in memory twice."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._bytes = bytearray()
        self._count = 0
        self._shape: tuple[int, ...] = ()
        self._dtype = np.dtype(bool)

    def add(self, samples: Array) -> None:
        if self._count and samples.shape[1:] != self._shape:
            raise InputError(
                f"{self._origin}: sample {self._count:,} is {list(samples.shape[1:])}, and those "
                f"before it are {list(self._shape)}; resize or pad them to one shape, and convert "
                "pictures to one mode. If each is a device's data, join them, and return each "
                "sample's device as a third part"
            )
        dtype = np.promote_types(self._dtype, samples.dtype)
        count = self._count + len(samples)
        require_within_limits(self._origin, count, count * samples[:1].size * dtype.itemsize)
        if dtype != self._dtype:
            self._bytes = bytearray(self.array().astype(dtype).tobytes())
        self._bytes += samples.astype(dtype, copy=False).tobytes()
        self._count, self._shape, self._dtype = count, samples.shape[1:], dtype

    def array(self) -> Array:
        return np.frombuffer(self._bytes, self._dtype).reshape(self._count, *self._shape)
