"""Keeping a scheme's or a coding's state outside its object, where a checkpoint can hold it."""

import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from operator import attrgetter
from types import ModuleType
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from testbed.core.coding import State
from testbed.core.errors import InputError
from testbed.core.units import Array

T = TypeVar("T")


class Twins(Generic[T]):
    """An object at work, and any number of copies of it as it was made.

    A resumed run has such a copy. So the object may keep a cache or a log on itself, but nothing
    that makes it answer otherwise than they do.
    """

    def __init__(self, make: Callable[[], T], method: str | None = None) -> None:
        """``method`` is the one to look at for a closure, if ``make`` gives a new object."""
        self.working = make()
        self.fresh = make
        # Making it anew may take a solve. But a copy would share its closures, and one that holds
        # a file or a lock cannot be copied.
        with suppress(Exception):
            if not method or "<locals>" not in attrgetter(f"{method}.__qualname__")(self.working):
                pristine = deepcopy(self.working)
                self.fresh = lambda: deepcopy(pristine)

    @contextmanager
    def watching_shared(self) -> Iterator[list[str]]:
        """Afterwards it has the names of what changed in its classes and their modules, which
        every copy shares until the process ends."""
        changed: list[str] = []
        before = self._shared()
        yield changed
        changed += [name for name, value in self._shared().items() if before.get(name) != value]

    def _shared(self) -> dict[str, bytes]:
        pickled = {}
        for kind in type(self.working).__mro__[:-1]:
            # A notebook's variables are everything that it has ever computed.
            module = None if kind.__module__ == "__main__" else sys.modules.get(kind.__module__)
            for name, value in [*vars(kind).items(), *vars(module or object).items()]:
                code = callable(value) or isinstance(value, ModuleType)
                if not (code or name.startswith("__") or name == "transport"):
                    with suppress(Exception):
                        pickled[name] = pickle.dumps(value)
        return pickled


def alike(one: State, other: State, rtol: float = 1e-9) -> bool:
    return one.keys() == other.keys() and all(
        one[name].shape == other[name].shape
        and (
            np.array_equal(one[name], other[name])
            or np.allclose(one[name], other[name], rtol, atol=0, equal_nan=True)
        )
        for name in one
    )


def read_only(values: Array) -> Array:
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view


def lent(state: State) -> State:
    return {name: read_only(values) for name, values in state.items()}


def updated(state: State, changes: dict[str, ArrayLike] | State, whose: str) -> State:
    """With copies of the changes, which must be what a checkpoint can hold."""
    arrays = {name: np.array(values, order="C") for name, values in changes.items()}
    for name, values in arrays.items():
        if not isinstance(name, str) or values.dtype.kind not in "biuf" or values.itemsize > 8:
            raise InputError(
                f"{whose} {name!r:.60} is {values.dtype}; keep arrays of real numbers, named by "
                "strings, and a complex one as its two parts"
            )
    return {**state, **arrays}
