"""The emulated benches: a rack in a process of its own, used as a lab uses its radios."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sim_backend.emulators.process import running_rack
from testbed.core.uplink import Job
from testbed.core.watching import Watch
from testbed.uplink.lab import open_lab
from testbed.uplink.radio_uplink import RadioUplink


@contextmanager
def open_emulated(job: Job) -> Iterator[RadioUplink]:
    watch = Watch(job.bench.control.lease_s)
    with (
        running_rack(job.bench, job.experiment.seed, watch) as bench,
        open_lab(replace(job, bench=bench), watch) as uplink,
    ):
        yield uplink
