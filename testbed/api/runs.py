"""Running an experiment from Python, and its results as arrays."""

import json
import sys
import warnings
from collections.abc import Callable, Iterator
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
_WITH_GAPS = ("level_db", "phase_deg", "frequency_hz")
_BLOCK_ROUNDS = 4096


@dataclass(frozen=True, repr=False)
class Result:
    """What a run has stored, as ``run`` and ``load_run`` return it."""

    summary: dict[str, Any]
    """As in ``summary.json``. An unfinished run has what ``run.json`` holds, and its ``rounds``."""
    rounds: dict[str, Array]
    """A column for each field of ``rounds.jsonl`` and for each metric, with NaN for what was not
    measured. Lists that vary in length, such as ``events``, are arrays of objects."""
    model: dict[str, Array]
    """The torch module's final ``state_dict``; empty until the run has finished."""
    finished: bool = True
    """False only from ``load_run(partial=True)``."""

    def __repr__(self) -> str:
        summary = self.summary
        start = f"<Result of {summary['scheme']} on {summary['bench']}: {summary['rounds']} rounds"
        if not self.finished:
            return f"{start} so far>"
        name = metric_names(summary)[0]
        value = "unknown" if summary[f"final_{name}"] is None else as_text(summary[f"final_{name}"])
        return f"{start}, {name} {value}>"


def run(
    experiment: Source | Experiment,
    bench: Source | Bench = "sim",
    *,
    out: Source | None = None,
    force: bool = False,
    on_round: Callable[[dict[str, Any]], object] | None = None,
    tensorboard: bool = False,
) -> Result:
    """Train, as ``testbed run`` does. A run that finishes keeps its folder only with ``out``.

    ``on_round`` is called with each round's line of ``rounds.jsonl``, once that is stored. The run
    waits for it, and an exception that it raises ends the run, which can then be resumed.
    ``force`` and ``tensorboard`` are the command's flags of those names.
    """
    from testbed.experiment.run import run_experiment

    if on_round is not None and not callable(on_round):
        raise InputError("on_round must be a function of one argument, such as print")
    if tensorboard and out is None:
        raise InputError("tensorboard=True writes into the run's folder; name one with out=")

    def tell(line: dict[str, Any]) -> None:
        if on_round is not None:
            on_round(json.loads(json.dumps(line)))

    chosen, carrier = load_experiment(experiment), load_bench(bench)
    require_read([(chosen, carrier)])
    folder = Path(mkdtemp(prefix="testbed-run-") if out is None else out)
    fresh = not (folder / "checkpoint.safetensors").exists()
    try:
        with _torch_borrowed():
            summary = run_experiment(chosen, carrier, folder, tell, force, None, tensorboard)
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


def load_run(folder: Source, *, partial: bool = False) -> Result:
    """The results in a run's folder, which is only read.

    With ``partial``, a run that is going, stopped or failed gives the rounds that it has so far.
    """
    stored = RunFolder(Path(folder))
    if (summary := stored.summary()) is not None:
        return Result(summary, _columns(map(_flat, stored.rounds(partial))), stored.model(summary))
    if (description := stored.description()) is None:
        raise InputError(f"{folder} holds no finished run, and no run.json; give a run's folder")
    if not partial:
        raise InputError(
            f"{folder} holds no finished run; read its rounds so far with partial=True, or if it "
            "was stopped, use `testbed resume`"
        )
    rounds = _columns(map(_flat, stored.rounds(partial=True)))
    rounds = rounds or {"round": np.zeros(0, int), "loss": np.zeros(0)}
    return Result(description | {"rounds": len(rounds["round"])}, rounds, {}, finished=False)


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
    kind = float if key in _WITH_GAPS else None
    return np.array([missing if value is None else value for value in values], kind)
