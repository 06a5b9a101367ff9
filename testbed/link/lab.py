"""The backend for radios that a bench lists by address."""

import logging
from contextlib import AbstractContextManager

from testbed import plugins
from testbed.core.errors import InfeasibleSettings
from testbed.core.run_config import RunConfig
from testbed.drivers.pluto_desk import check_plutos
from testbed.drivers.safety import check_limits, require_permission
from testbed.link.radio_uplink import RadioUplink, open_radio_uplink
from testbed.link.wiring import Wiring, spread
from testbed.processes.watching import Watch

_log = logging.getLogger(__name__)


def lab_wiring(config: RunConfig) -> Wiring:
    """A node for each radio. What the bench forbids is refused before any radio is touched."""
    bench, devices = config.bench, config.experiment.devices
    assert bench.server is not None
    if bench.channel == "physical" and devices > len(bench.radios):
        raise InfeasibleSettings(
            f"channel = 'physical' needs a radio for each of the {devices} devices, and the bench "
            f"has {len(bench.radios)}; lower devices, or set channel = 'overlay'"
        )
    for spec in (bench.server, *bench.radios):
        plugins.load("drivers", spec.driver)
        check_limits(bench.safety, spec, config.carrier_hz, config.sample_rate_hz, spec.tx_gain_db)
    require_permission(bench.safety)
    # At once, since what it warns of may keep the radios from opening.
    for warning in check_plutos(bench, config.sample_rate_hz):
        _log.warning("warning: %s", warning)
    return Wiring(bench.server, spread(list(bench.radios), devices, devices), bench.channel)


def open_lab(config: RunConfig, watch: Watch | None = None) -> AbstractContextManager[RadioUplink]:
    return open_radio_uplink(config, lab_wiring(config), watch=watch)
