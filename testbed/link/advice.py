"""The very command that calibrates a bench as it is open now.

A result applies only to the same radios at the same gains, and in simulation both follow from
settings: the radios from the seed, and the gains from the experiment's link budget.
"""

import shlex
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from testbed import plugins
from testbed.core.config.bench import Bench
from testbed.core.config.calibration import SIMULATED
from testbed.core.config.experiment import Experiment
from testbed.core.config.fields import Section
from testbed.core.config.given import IN_A_FILE
from testbed.core.config.simulation import Simulation
from testbed.core.config.writing import inline_toml
from testbed.core.run_config import RunConfig
from testbed.link.state import LinkState

_FOLDER = "--set bench.calibration.folder=calibration"
_DECIDING = (
    "clock",
    "carrier_hz",
    "sample_rate_hz",
    "modem.backoff_db",
    "calibration.folder",
    "emulation.radios",
    *(f"simulation.{key}" for key in Simulation.model_fields if key != "faults"),
)
"""Of a bench: what a stored result depends on."""

Settings = Iterator[tuple[str, Any]]


def is_simulated(link: LinkState) -> bool:
    """Emulated radios are too."""
    return (link.wiring.server.identity or "").startswith(SIMULATED)


def calibrate_command(link: LinkState, step: str = "iq") -> str:
    config, experiment = link.config, link.config.experiment
    words = ["testbed", "calibrate", "--step", step, "--devices", str(experiment.devices)]
    words += ["--seed", str(experiment.seed)] * is_simulated(link)
    source = config.bench.given.source
    if from_file := Path(source).is_absolute():
        stock = Bench()
    else:  # One that was made in Python is given setting by setting.
        source = source if plugins.exists("benches", source) else "sim"
        stock = Bench.model_validate(plugins.load("benches", source))
    words += ["--bench", source]
    settings = list(_of_the_bench(config.bench, stock, from_file))
    if config.keep_failed_shots:  # A link test, whose pilots are as strong as its data.
        words += ["--snr-db", str(link.modem.pilot_snr_db)]
    else:
        settings += _of_the_experiment(config, link.wiring.channel == "simulated")
    for key, value in settings:
        plain = to_jsonable_python(value, exclude_none=True)
        words += ["--set", f"{key}={inline_toml(plain)}"]
    return shlex.join(words)


def calibration_remedy(link: LinkState) -> str:
    """All that it takes for a run to correct DC and images."""
    use, command = link.config.bench.calibration, calibrate_command(link)
    lacking = [] if use.apply else ["--set bench.calibration.apply=true"]
    if is_simulated(link) and not use.folder:
        command += f" {_FOLDER}"
        lacking.append(_FOLDER)
    return f"run `{command}`" + (f" and add `{' '.join(lacking)}` here" if lacking else "")


def _of_the_bench(bench: Bench, stock: Bench, from_file: bool) -> Settings:
    """What its source lacks. A sweep's points do not know where their settings came from."""
    origins = bench.given.origins
    for key in origins or _DECIDING:
        value = _value(bench, key)
        if origins and from_file:
            lacking = origins[key].rank > IN_A_FILE
        else:
            lacking = value != _value(stock, key)
        if lacking and value is not None and not key.startswith("stage."):
            yield f"bench.{key}", value


def _of_the_experiment(config: RunConfig, sets_gains: bool) -> Settings:
    experiment, channel = config.experiment, config.experiment.channel
    keys = ["link.bandwidth_hz", *["link.carrier_hz"] * (config.bench.carrier_hz is None)]
    if sets_gains:
        keys += ["link.tx_power_dbm", "link.noise_psd_dbm_per_hz"]
        law = ["channel.reference_loss_db", "channel.path_loss_exponent"]
        if channel.fading == "measured":
            keys += ["rounds", "channel.fading", "channel.file"]
        elif len(set(channel.path_loss_db)) == 1:
            yield from zip(law, (channel.path_loss_db[0], 0), strict=True)
        elif channel.path_loss_db:
            keys += ["channel.path_loss_db"]
        elif channel.distances_m:
            keys += [*law, "channel.distances_m"]
        else:
            keys += [*law, "channel.radius_m", "channel.nearest_m", "channel.deployment_seed"]
        keys += ["link.server_antennas"]
        if experiment.array and not experiment.link.server_antennas:
            yield from {"array.antennas": experiment.array.antennas, "array.movable": False}.items()
    for key in keys:
        if _value(experiment, key) != _value(Experiment(), key):
            yield key, _value(experiment, key)


def _value(section: Section, key: str) -> Any:
    return reduce(getattr, key.split("."), section)
