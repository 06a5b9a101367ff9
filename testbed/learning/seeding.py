"""The global generators, from which a user's code draws."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch


@contextmanager
def seeded_torch(seed: int, on_cpu: bool = True) -> Iterator[None]:
    """Draws that do not depend on what else this process has computed, and leave no trace."""
    with torch.random.fork_rng(devices=[]):
        (torch.default_generator.manual_seed if on_cpu else torch.manual_seed)(seed)
        yield


@contextmanager
def seeded_python(seed: int) -> Iterator[None]:
    """Likewise for ``random`` and ``numpy.random``."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        yield


@contextmanager
def fixed_draws() -> Iterator[None]:
    """For code that must do the same in every process, whatever the experiment's seed."""
    with seeded_torch(0), seeded_python(0):
        yield
