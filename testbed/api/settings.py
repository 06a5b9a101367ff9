"""Loading and changing experiments and benches from Python."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.parsing import require_shallow
from testbed.core.config.reading import nested
from testbed.settings import catalog

Source = str | os.PathLike[str]
"""A path, or for an experiment or a bench also a built-in name."""
Changes = Mapping[str, Any]
"""New values by their dotted keys, as ``--set`` takes them."""


def load_experiment(source: Source | Experiment, changes: Changes | None = None) -> Experiment:
    """Load an experiment from a built-in name, a TOML file or another experiment.

    ``changes`` are laid over it, such as ``{"data.partition": "iid"}``. The result is checked and
    frozen. A wrong setting raises ``InputError``.
    """
    return catalog.load_experiment(_plain(source), _layers(changes))


def load_bench(source: Source | Bench, changes: Changes | None = None) -> Bench:
    """Load a bench from a built-in name, a TOML file or another bench.

    ``changes`` are laid over it, such as ``{"simulation.loop_latency_s": 0.02}``. Unlike the keys
    of ``--set``, theirs do not start with ``bench.``.
    """
    return catalog.load_bench(_plain(source), _layers(changes))


def _layers(changes: Changes | None) -> list[catalog.Layer]:
    layers = []
    for key, value in (changes or {}).items():
        origin = f"changes[{key!r:.120}]"
        require_shallow(value, origin)
        layers.append(catalog.Layer(origin, nested(key, _plain(value))))
    return layers


def _plain(value: Any) -> Any:
    """A notebook's paths and NumPy values, as a file would give them."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value
