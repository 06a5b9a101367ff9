"""Opening the radio or the stage that a bench describes."""

import hashlib
import os
import shlex

from testbed import plugins
from testbed.core.config.bench import Bench, RadioSpec, Safety
from testbed.core.config.stage import StageSpec
from testbed.core.errors import InputError
from testbed.core.radio import Capabilities, Radio, RadioSettings
from testbed.core.run_config import RunConfig
from testbed.core.stage import Rail, Stage
from testbed.drivers.host import INTERPRETER_VARIABLE
from testbed.drivers.locks import locked
from testbed.drivers.safety import GuardedRadio
from testbed.plugins import imports


def open_radio(spec: RadioSpec, bench: Bench) -> Radio:
    """Every radio is held to the bench's safety limits, but for the built-in simulated one."""
    _require_trusted_interpreter(spec)
    radio = plugins.load("drivers", spec.driver)(spec, bench)
    return radio if spec.simulated else GuardedRadio(radio, spec, bench.safety)


def open_stage(spec: StageSpec, rail: Rail, seed: int) -> Stage:
    """Nothing moves until ``home``."""
    return plugins.load("stages", spec.driver)(spec, rail, seed)


def silence_radio(spec: RadioSpec, bench: Bench) -> None:
    """Opening a radio turns it down, whatever a program that was killed has left running."""
    with locked(spec.address):
        open_radio(spec, bench.model_copy(update={"safety": Safety()})).close()


def permits(spec: RadioSpec) -> list[str]:
    """What a node must be allowed, beyond its driver, to run the interpreter that a radio names."""
    python = spec.options.get("python")
    return [f"interpreter:_{hashlib.sha256(repr(python).encode()).hexdigest()}"] if python else []


def _require_trusted_interpreter(spec: RadioSpec) -> None:
    """A bench reaches a node over a socket, so it cannot choose a program for the node to run."""
    python = spec.options.get("python")
    if python != os.environ.get(INTERPRETER_VARIABLE) and not all(
        map(imports.allows, permits(spec))
    ):
        raise InputError(
            "options.python: this node runs only the interpreter that it was started with; if you "
            f"trust this one, start the node with {INTERPRETER_VARIABLE}={shlex.quote(str(python))}"
        )


def settings_for(spec: RadioSpec, config: RunConfig, capabilities: Capabilities) -> RadioSettings:
    return RadioSettings(
        config.carrier_hz,
        config.sample_rate_hz,
        capabilities.tx_gain_db[0] if spec.tx_gain_db is None else spec.tx_gain_db,
        capabilities.rx_gain_db[0] if spec.rx_gain_db is None else spec.rx_gain_db,
    )
