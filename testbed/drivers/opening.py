"""Opening the radio that a bench describes."""

from testbed.core import plugins
from testbed.core.config.bench import Bench, RadioSpec
from testbed.core.radio import Capabilities, Radio, RadioSettings
from testbed.core.uplink import Job
from testbed.drivers.safety import GuardedRadio


def open_radio(spec: RadioSpec, bench: Bench) -> Radio:
    """Every radio is held to the bench's safety limits, unless its driver says it is simulated."""
    driver = plugins.load("drivers", spec.driver)
    radio = driver(spec, bench)
    return radio if getattr(driver, "simulated", False) else GuardedRadio(radio, spec, bench.safety)


def settings_for(spec: RadioSpec, job: Job, capabilities: Capabilities) -> RadioSettings:
    return RadioSettings(
        job.carrier_hz,
        job.sample_rate_hz,
        capabilities.tx_gain_db[0] if spec.tx_gain_db is None else spec.tx_gain_db,
        capabilities.rx_gain_db[0] if spec.rx_gain_db is None else spec.rx_gain_db,
    )
