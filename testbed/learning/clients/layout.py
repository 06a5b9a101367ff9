"""A client's arrays, of any shapes and types, as one flat float32 model."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch

from testbed.core.errors import InputError, abridged
from testbed.core.units import Array
from testbed.learning.clients.interface import Arrays

_LARGEST_WHOLE = 2**24
"""That float32 holds exactly."""


class Layout:
    """Arrays that come without names are numbered, so that their names sort in their order.

    ``source`` starts a message about what is wrong with them.
    """

    def __init__(self, first: Any, source: str) -> None:
        arrays = _as_list(first, source)
        digits = len(str(len(arrays) - 1))
        numbers = (f"{place:0{digits}}" for place in range(len(arrays)))
        self._names = list(map(str, first if isinstance(first, Mapping) else numbers))
        self._kinds = [(array.shape, array.dtype) for array in arrays]
        ends = np.cumsum([array.size for array in arrays], dtype=int).tolist()
        self.places = [slice(end - one.size, end) for one, end in zip(arrays, ends, strict=True)]
        are_whole = [array.dtype.kind != "f" for array in arrays]
        self.whole = np.flatnonzero(np.repeat(are_whole, [array.size for array in arrays]))
        """Where the model has entries of integer and boolean arrays."""
        if not ends or len(self.whole) == ends[-1]:
            raise InputError(f"{source} no floating-point values; give the model's weights as such")
        self.first_model = self.flat(arrays, source).astype(np.float32)

    def arrays(self, model: Array) -> Arrays:
        """Copies, in their own types."""
        parts = zip(self._names, self.places, self._kinds, strict=True)
        return {name: model[at].astype(kind).reshape(shape) for name, at, (shape, kind) in parts}

    def flat(self, given: Any, source: str) -> Array:
        """``[dimension]``, of arrays that must have this layout's shapes."""
        arrays = _as_list(self._in_order(given, source), source)
        if len(arrays) != len(self._names):
            raise InputError(
                f"{source} {len(arrays)} arrays, and the model has {len(self._names)}; "
                "return all that it was given, in their order"
            )
        for name, array, (shape, kind) in zip(self._names, arrays, self._kinds, strict=True):
            if array.shape != shape:
                raise InputError(
                    f"{source} array {name} as {list(array.shape)}, and the model has it as "
                    f"{list(shape)}; return the shapes that it was given"
                )
            if kind.kind != "f" and array.dtype.kind == "f" and (array % 1 > 0).any():
                raise InputError(
                    f"{source} fractions in array {name}, which is {kind} in the first model and "
                    "would lose them; start it as floats, such as 0.0 in place of 0"
                )
        values = end_to_end(arrays)
        if len(self.whole) and np.abs(values[self.whole]).max() > _LARGEST_WHOLE:
            raise InputError(
                f"{source} an integer beyond {_LARGEST_WHOLE:,}, which the model's float32 would "
                "round; leave that array out of the parameters"
            )
        return values

    def _in_order(self, given: Any, source: str) -> Any:
        """An ``ArrayRecord`` that was made from a list has its places for names."""
        if not isinstance(given, Mapping):
            return given
        if given.keys() == set(self._names):
            return [given[name] for name in self._names]
        if all(str(name).isdigit() for name in given) or all(map(str.isdigit, self._names)):
            return given
        differing = sorted(map(str, given.keys() ^ set(self._names)))
        raise InputError(
            f"{source} arrays whose names differ from the model's in {abridged(differing, 4)}; "
            "return those that it was given"
        )


def end_to_end(arrays: Collection[Array]) -> Array:
    """A copy, in float32 unless that would round any of them."""
    kind = np.result_type(np.float32, *{array.dtype for array in arrays})
    return np.concatenate([array.ravel() for array in arrays], dtype=kind)


def _as_list(given: Any, source: str) -> list[Array]:
    if not isinstance(given, list | tuple | Mapping):
        raise InputError(f"{source} a {type(given).__name__} as parameters; give a list of arrays")
    parts = given.values() if isinstance(given, Mapping) else given
    arrays = [
        one.detach().cpu().numpy() if isinstance(one, torch.Tensor) else np.asarray(one)
        for one in parts
    ]
    for place, array in enumerate(arrays):
        if array.dtype.kind not in "fiub":
            raise InputError(f"{source} array {place} as {array.dtype}; give real numbers")
    return arrays
