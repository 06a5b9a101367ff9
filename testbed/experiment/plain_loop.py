"""A training that keeps no folder, for whoever needs many of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.codings.guarded import declared_access
from testbed.core.run_config import RunConfig
from testbed.experiment.holdings import Holdings
from testbed.experiment.rounds import Training
from testbed.learning.learner import Learner
from testbed.link.uplink import open_uplink
from testbed.tools.calibration.startup import start_up


@contextmanager
def open_training(config: RunConfig, learner: Learner) -> Iterator[Training]:
    """With the rounds of a run, less their audit. A coding's memory lasts as long as the block."""
    with TemporaryDirectory(prefix="testbed-memory-") as folder:
        bench = config.bench.model_copy(update={"audit": False})
        config = replace(config, bench=bench, folder=Path(folder))
        with open_uplink(config) as uplink:
            start_up(uplink, declared_access(config.experiment))
            training = Training(config, learner, uplink, Holdings(learner))
            training.prepare()
            yield training
