"""A process that runs points. A JSON line on stdin asks; one on stdout has the error or null."""

import json
import os
import queue
import signal
import sys
import threading
from contextlib import closing
from pathlib import Path

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Experiment
from testbed.core.config.given import Given
from testbed.processes.children import unwind_on_termination
from testbed.records.run_folder import in_words


def _run(order: str) -> str | None:
    from testbed.experiment.run import StoredRun, run_experiment

    settings, out, force = json.loads(order)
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
        return in_words(error)
    return None


def main() -> None:
    unwind_on_termination()
    # A user's model may print.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    orders: queue.SimpleQueue[str] = queue.SimpleQueue()
    main_thread = threading.get_ident()

    def listen() -> None:
        """Stdin closes when the sweep ends, even by SIGKILL, and this process ends with it."""
        with os.fdopen(os.dup(sys.stdin.fileno())) as lines:
            for line in lines:
                orders.put(line)
        signal.pthread_kill(main_thread, signal.SIGTERM)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        print(json.dumps(_run(orders.get())), file=answers, flush=True)


if __name__ == "__main__":
    main()
