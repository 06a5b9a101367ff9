"""Trials through the plain loop, a process for each core. It is their worker, too."""

import os
from base64 import b64decode, b64encode
from collections.abc import Generator
from contextlib import closing
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.live import is_live
from testbed.core.config.urls import WITH_LOGINS
from testbed.core.errors import BenchError, InputError
from testbed.core.run_config import RunConfig
from testbed.core.units import Array
from testbed.experiment.inputs import Digests, changed_inputs, code_of, input_digests
from testbed.experiment.plain_loop import open_training
from testbed.experiment.rounds import Record
from testbed.learning.trainee import Trainee, open_trainee
from testbed.plugins import imports
from testbed.processes.pool import answers, serve, usual_workers, with_failures

AVERAGED = (
    *("airtime_s", "elapsed_s", "weights", "norms", "clipped_share", "energy_j", "power_shares"),
    *("modelled_airtime_s", "sample_counts"),
)
_KEPT = ("loss", "metrics", "gradient_bound", *AVERAGED)


class Trial(NamedTuple):
    records: list[Record]
    travel_s: float
    model: Array
    """From a worker, only trial 0's."""


def trials_in_order(trainee: Trainee, bench: Bench, trials: int) -> Generator[Trial, None, None]:
    """So that no mean depends on which ended first."""
    experiment = trainee.experiment
    workers = min(trials, _workers_for(experiment))
    if workers == 1:
        yield from (_train(trainee, bench, trial) for trial in range(trials))
        return
    case = [one.model_dump_json(context=WITH_LOGINS) for one in (experiment, bench)]
    inputs = input_digests(trainee)
    requests = ((trial, [*case, trial]) for trial in range(trials))
    waiting: dict[int, Any] = {}
    with closing(answers(__name__, requests, workers)) as endings:
        for trial in range(trials):
            while trial not in waiting:
                waiting.update([next(endings)])
            yield _received(experiment, inputs, trial, waiting.pop(trial))


def _workers_for(experiment: Experiment) -> int:
    """Neither an accelerator nor a Python object is shared out. Each worker takes its threads."""
    learning = experiment.learning
    if learning.torch_device != "cpu" or any(map(is_live, code_of(experiment).values())):
        return 1
    cores = max((os.cpu_count() or 1) // learning.threads, 1)
    return min(usual_workers(), cores)


def _train(trainee: Trainee, bench: Bench, trial: int) -> Trial:
    config = RunConfig(trainee.experiment, bench, len(trainee.initial_model), trial=trial)
    try:
        # A client's module may hold what it trains, so each trial loads its own.
        pins = None if trainee.local else imports.Pins()
        with imports.pinned(pins), open_training(config, trainee) as training:
            lines = (checkpoint.record for checkpoint in training.checkpoints())
            records = [{key: line[key] for key in _KEPT if key in line} for line in lines]
    except BenchError as error:
        raise BenchError(f"trial {trial}: {error}") from error
    return Trial(records, training.travel_s, training.model)


def _received(experiment: Experiment, inputs: Digests, trial: int, answer: Any) -> Trial:
    if isinstance(answer, str):
        raise BenchError(f"trial {trial} broke off: {answer}")
    if "bad_input" in answer:
        raise InputError(answer["bad_input"])
    if "failure" in answer:
        raise BenchError(answer["failure"])
    if changed := changed_inputs(experiment, inputs, answer["inputs"]):
        raise InputError(
            f"during the trials there were changes in {' and '.join(changed)}; run them again"
        )
    model = np.frombuffer(b64decode(answer["model"]), np.float32).copy()
    return Trial(answer["records"], answer["travel_s"], model)


@cache
def _trainee(experiment: str) -> tuple[Trainee, Digests]:
    trainee = open_trainee(Experiment.model_validate_json(experiment))
    return trainee, input_digests(trainee)


def _answer(request: list[Any]) -> Any:
    experiment, bench, trial = request
    trainee, inputs = _trainee(experiment)
    records, travel_s, model = _train(trainee, Bench.model_validate_json(bench), trial)
    sent = "" if trial else b64encode(model.astype(np.float32).tobytes()).decode()
    return {"records": records, "travel_s": travel_s, "model": sent, "inputs": inputs}


if __name__ == "__main__":
    with imports.pinned():
        serve(with_failures(_answer))
