"""Running an experiment from Python, and its results as arrays."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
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
from testbed.records.metrics import as_text, metric_names
from testbed.records.run_folder import RunFolder
from testbed.settings.unread import require_read

_LISTS = ("absent", "below_one_step", "events", "loss_lacks", "repeats")
_BLOCK_ROUNDS = 4096


@dataclass(frozen=True, repr=False)
class Result:
    summary: dict[str, Any]
    """As in ``summary.json``."""
    rounds: dict[str, Array]
    """A column for each field of ``rounds.jsonl`` and for each metric, with NaN for what was not
    measured. Lists that vary in length, such as ``events``, are arrays of objects."""
    model: dict[str, Array]
    """The torch module's final ``state_dict``."""

    def __repr__(self) -> str:
        summary = self.summary
        name = metric_names(summary)[0]
        value = "unknown" if summary[f"final_{name}"] is None else as_text(summary[f"final_{name}"])
        return (
            f"<Result of {summary['scheme']} on {summary['bench']}: {summary['rounds']} rounds, "
            f"{name} {value}>"
        )


def run(
    experiment: Source | Experiment,
    bench: Source | Bench = "sim",
    *,
    out: Source | None = None,
    force: bool = False,
) -> Result:
    """Train, as ``testbed run`` does. A run that finishes keeps its folder only with ``out``."""
    from testbed.experiment.run import run_experiment

    chosen, carrier = load_experiment(experiment), load_bench(bench)
    require_read([(chosen, carrier)])
    folder = Path(mkdtemp(prefix="testbed-run-") if out is None else out)
    fresh = not (folder / "checkpoint.safetensors").exists()
    try:
        with _torch_borrowed():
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


@contextmanager
def _torch_borrowed() -> Iterator[None]:
    """A run has torch as its nodes have it, and the caller then gets it back as it was."""
    import torch

    threads, floats = torch.get_num_threads(), torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(floats)


def load_run(folder: Source) -> Result:
    """The results in a finished run's folder."""
    stored = RunFolder(Path(folder))
    summary = stored.summary()
    if summary is None:
        raise InputError(f"{folder} holds no finished run; if it was stopped, use `testbed resume`")
    return Result(summary, _columns(map(_flat, stored.rounds())), stored.model(summary))


def _flat(line: dict[str, Any]) -> dict[str, Any]:
    """A metric that is named as a field of the line gains ``metrics.`` in front."""
    tables = {suffix: line.pop(f"metrics{suffix}", None) or {} for suffix in ("", "_ci95")}
    return line | {
        "metrics." * (name in line and name != "accuracy") + name + suffix: value
        for suffix, table in tables.items()
        for name, value in table.items()
    }


def _columns(lines: Iterator[dict[str, Any]]) -> dict[str, Array]:
    """A block at a time, as a long run's lines take many times the memory of its arrays."""
    counts, blocks = [], []
    while block := list(islice(lines, _BLOCK_ROUNDS)):
        keys = dict.fromkeys(key for line in block for key in line)
        counts.append(len(block))
        blocks.append({key: _column(key, [line.get(key) for line in block]) for key in keys})
    columns = {}
    for key in dict.fromkeys(key for arrays in blocks for key in arrays):
        parts = [arrays.pop(key, None) for arrays in blocks]
        shape = max(part.shape[1:] for part in parts if part is not None)
        columns[key] = np.concatenate(
            [
                part
                if part is not None and part.shape[1:] == shape
                else np.full((count, *shape), None if key in _LISTS else np.nan)
                for part, count in zip(parts, counts, strict=True)
            ]
        )
    return columns


def _column(key: str, values: list[Any]) -> Array:
    if key in _LISTS:
        return np.fromiter(values, object)
    missing = np.full(np.shape(next((v for v in values if v is not None), 0.0)), np.nan)
    return np.array([missing if value is None else value for value in values])
