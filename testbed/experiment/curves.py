"""Learning curves of many short runs, in parallel and without folders. It is their worker, too."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.urls import WITH_LOGINS
from testbed.core.errors import BenchError, InputError
from testbed.core.run_config import RunConfig
from testbed.core.units import Array
from testbed.processes.pool import answers, serve, usual_workers, with_failures

K = TypeVar("K")


@dataclass(frozen=True)
class Curve:
    """Each array has a value for each round that was tested. Airtime and energy add up."""

    rounds: Array
    accuracies: Array
    airtimes_s: Array
    energies_j: Array
    """Of all devices."""

    @property
    def final_accuracy(self) -> float:
        """The mean over the last tenth of the rounds."""
        return float(self.accuracies[self.rounds > 0.9 * self.rounds[-1]].mean())


def train_all(
    cases: Mapping[K, tuple[Experiment, Bench]], on_done: Callable[[int], None] = lambda _: None
) -> dict[K, Curve | str]:
    """A run that diverges, or that its bench cannot carry, has the reason in place of a curve.

    ``on_done`` gets the number of runs that have ended.
    """
    requests = (
        (key, [one.model_dump_json(context=WITH_LOGINS) for one in case])
        for key, case in cases.items()
    )
    found: dict[K, Curve | str] = {}
    with closing(answers(__name__, requests, usual_workers())) as endings:
        for key, answer in endings:
            if isinstance(answer, str):
                raise BenchError(f"a run of {cases[key][0].scheme} broke off: {answer}")
            if "bad_input" in answer:
                raise InputError(answer["bad_input"])
            found[key] = answer.get("failure") or Curve(*np.array(answer["rows"]).T)
            on_done(len(found))
    return {key: found[key] for key in cases}


def _train(request: list[str]) -> Any:
    from testbed.experiment.plain_loop import open_training
    from testbed.learning.learner import Learner

    experiment = Experiment.model_validate_json(request[0])
    bench, rows, energy_j = Bench.model_validate_json(request[1]), [], 0.0
    learner = Learner(experiment)
    with open_training(
        RunConfig(experiment, bench, len(learner.initial_model)), learner
    ) as training:
        for record in (checkpoint.record for checkpoint in training.checkpoints()):
            energy_j += sum(record["energy_j"])
            if record["metrics"] and "accuracy" not in record["metrics"]:
                raise InputError(
                    "learning.task: this comparison goes by the accuracy, which the task "
                    "lacks; compare the schemes with `testbed sweep --vary scheme=...`"
                )
            if record["accuracy"] is not None:
                rows.append((record["round"], record["accuracy"], record["airtime_s"], energy_j))
    return {"rows": rows}


if __name__ == "__main__":
    serve(with_failures(_train))
