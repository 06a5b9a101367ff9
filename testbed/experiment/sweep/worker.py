"""A process that runs points. It answers each with how it ended."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.given import Given
from testbed.core.errors import Infeasible
from testbed.experiment.sweep.local import Ending
from testbed.processes.pool import serve
from testbed.records.run_folder import in_words


def _run(order: list[Any]) -> Ending:
    from testbed.experiment.run import StoredRun, run_experiment

    settings, out, force = order
    both = json.loads(settings)
    try:
        if Path(out).exists():
            with closing(StoredRun(Path(out))) as stored:
                stored.finish(lambda _: None, force)
        else:
            experiment = Experiment.model_validate(both["experiment"])
            bench = Bench.model_validate(both["bench"])
            bench.note(Given(both["bench_source"]))
            run_experiment(experiment, bench, Path(out), lambda _: None, force)
    except Exception as error:
        began = Path(out, "checkpoint.safetensors").exists()
        return Ending(in_words(error), isinstance(error, Infeasible) and not began)
    return Ending()


if __name__ == "__main__":
    serve(_run)
