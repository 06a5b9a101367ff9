"""The emulated benches: a rack in a process of its own, used as a lab uses its radios."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sim_backend.emulators.process import running_rack
from testbed.core.run_config import RunConfig
from testbed.link.lab import open_lab
from testbed.link.radio_uplink import RadioUplink
from testbed.processes.watching import Watch


@contextmanager
def open_emulated(config: RunConfig) -> Iterator[RadioUplink]:
    watch = Watch(config.bench.control.lease_s)
    with (
        running_rack(config.bench, config.experiment.seed, watch) as bench,
        open_lab(replace(config, bench=bench), watch) as uplink,
    ):
        yield uplink
