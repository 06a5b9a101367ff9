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
Changes = Mapping[str, Any]


def load_experiment(source: Source | Experiment, changes: Changes | None = None) -> Experiment:
    """A built-in name, a TOML file or an experiment, with changes such as ``{"data.partition":
    "iid"}``. The result is checked and frozen."""
    return catalog.load_experiment(_plain(source), _layers(changes))


def load_bench(source: Source | Bench, changes: Changes | None = None) -> Bench:
    """Likewise for a bench, with changes such as ``{"simulation.loop_latency_s": 0.02}``."""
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
