"""Running an experiment from Python, and its results as arrays."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from testbed.api.settings import Source, load_bench, load_experiment
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.records.run_folder import RunFolder

_LISTS = ("absent", "below_one_step", "events", "repeats")


@dataclass(frozen=True, repr=False)
class Result:
    summary: dict[str, Any]
    """As in ``summary.json``."""
    rounds: dict[str, Array]
    """A column for each field of ``rounds.jsonl``, with NaN for what was not measured. Lists that
    vary in length, such as ``events``, are arrays of objects."""
    model: dict[str, Array]
    """The final parameters, under the names that the torch module gives them."""

    def __repr__(self) -> str:
        summary = self.summary
        return (
            f"<Result of {summary['scheme']} on {summary['bench']}: {summary['rounds']} rounds, "
            f"accuracy {summary['final_accuracy']:.4f}>"
        )


def run(
    experiment: Source | Experiment,
    bench: Source | Bench = "sim",
    *,
    out: Source | None = None,
    force: bool = False,
) -> Result:
    """Train, as ``testbed run`` does. The run's folder is kept only if ``out`` names one."""
    from testbed.experiment.training import run_experiment

    chosen, carrier = load_experiment(experiment), load_bench(bench)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch if out is None else out)
        run_experiment(chosen, carrier, folder, lambda _: None, force)
        return load_run(folder)


def load_run(folder: Source) -> Result:
    """The results in a finished run's folder."""
    stored = RunFolder(Path(folder))
    summary = stored.summary()
    if summary is None:
        raise InputError(f"{folder} holds no finished run; if it was stopped, use `testbed resume`")
    lines = list(stored.rounds())
    keys = dict.fromkeys(key for line in lines for key in line)
    rounds = {key: _column(key, [line.get(key) for line in lines]) for key in keys}
    return Result(summary, rounds, load_file(stored.path / "model.safetensors"))


def _column(key: str, values: list[Any]) -> Array:
    if key in _LISTS:
        return np.fromiter(values, object)
    missing = np.full(np.shape(next((v for v in values if v is not None), 0.0)), np.nan)
    return np.array([missing if value is None else value for value in values])
