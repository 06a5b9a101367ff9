"""The backend for radios that a bench lists by address."""

from contextlib import AbstractContextManager

from testbed.core import plugins
from testbed.core.errors import InputError
from testbed.core.uplink import Job
from testbed.core.watching import Watch
from testbed.drivers.safety import check_limits, require_permission
from testbed.uplink.radio_uplink import RadioUplink, open_radio_uplink
from testbed.uplink.wiring import Wiring, spread


def lab_wiring(job: Job) -> Wiring:
    """A node for each radio. What the bench forbids is refused before any radio is touched."""
    bench, devices = job.bench, job.experiment.devices
    assert bench.server is not None
    if bench.channel == "physical" and devices > len(bench.radios):
        raise InputError(
            f"channel = 'physical' needs a radio for each of the {devices} devices, and the bench "
            f"has {len(bench.radios)}; lower devices, or set channel = 'overlay'"
        )
    for spec in (bench.server, *bench.radios):
        plugins.load("drivers", spec.driver)
        check_limits(
            bench.safety, spec.address, job.carrier_hz, job.sample_rate_hz, spec.tx_gain_db
        )
    require_permission(bench.safety)
    return Wiring(bench.server, spread(list(bench.radios), devices, devices), bench.channel)


def open_lab(job: Job, watch: Watch | None = None) -> AbstractContextManager[RadioUplink]:
    return open_radio_uplink(job, lab_wiring(job), watch=watch)
