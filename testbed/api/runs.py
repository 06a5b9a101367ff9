"""Running an experiment from Python, and its results as arrays."""

import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from shutil import rmtree
from tempfile import mkdtemp
from typing import Any

import numpy as np

from testbed.api.settings import Source, load_bench, load_experiment
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.experiment.unread import require_read
from testbed.records.run_folder import RunFolder

_LISTS = ("absent", "below_one_step", "events", "loss_lacks", "repeats")


@dataclass(frozen=True, repr=False)
class Result:
    summary: dict[str, Any]
    """As in ``summary.json``."""
    rounds: dict[str, Array]
    """A column for each field of ``rounds.jsonl``, with NaN for what was not measured. Lists that
    vary in length, such as ``events``, are arrays of objects."""
    model: dict[str, Array]
    """The torch module's final ``state_dict``."""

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
    """Train, as ``testbed run`` does. A run that finishes keeps its folder only with ``out``."""
    from testbed.experiment.training import run_experiment

    chosen, carrier = load_experiment(experiment), load_bench(bench)
    require_read([(chosen, carrier)])
    folder = Path(mkdtemp(prefix="testbed-run-") if out is None else out)
    fresh = not (folder / "checkpoint.safetensors").exists()
    try:
        summary = run_experiment(chosen, carrier, folder, lambda _: None, force)
        result = load_run(folder)
    except BaseException as error:
        if fresh and (folder / "checkpoint.safetensors").exists():
            kept = f"The finished rounds are kept; go on with: testbed resume {quote(str(folder))}"
            error.add_note(kept)
            print(kept, file=sys.stderr)
        elif out is None:
            rmtree(folder)
        raise
    if out is None:
        rmtree(folder)
    for text in (*summary["warnings"], *summary["thresholds_failed"]):
        warnings.warn(text, RuntimeWarning, stacklevel=2)
    return result


def load_run(folder: Source) -> Result:
    """The results in a finished run's folder."""
    stored = RunFolder(Path(folder))
    summary = stored.summary()
    if summary is None:
        raise InputError(f"{folder} holds no finished run; if it was stopped, use `testbed resume`")
    lines = list(stored.rounds())
    keys = dict.fromkeys(key for line in lines for key in line)
    rounds = {key: _column(key, [line.get(key) for line in lines]) for key in keys}
    return Result(summary, rounds, stored.model(summary))


def _column(key: str, values: list[Any]) -> Array:
    if key in _LISTS:
        return np.fromiter(values, object)
    missing = np.full(np.shape(next((v for v in values if v is not None), 0.0)), np.nan)
    return np.array([missing if value is None else value for value in values])
