"""What tells one simulated radio from another. Its address does not: that changes with each run."""

import hashlib

from testbed.core.config.bench import Bench
from testbed.core.config.calibration import SIMULATED
from testbed.core.config.simulation import Simulation

_NOT_THE_RADIO = {"loop_latency_s", "loop_jitter_s", "compute_s", "faults", "pps", "lo_offset_hz"}
_IF_SET = {"profile", "frequency_flicker_ppb", "frequency_step_ppb", "frequency_step_s"}
_IF_SET |= {"compression_dbfs", "radios", "server"}
"""Stored calibration is found by the digest, so these enter it only where they are not default."""


def identity(seed: int, bench: Bench, station: int) -> str:
    """A radio's impairments are drawn from its seed and the simulation's settings."""
    simulation, usual = bench.simulation, Simulation()
    unset = {name for name in _IF_SET if getattr(simulation, name) == getattr(usual, name)}
    settings = simulation.model_dump_json(exclude=_NOT_THE_RADIO | unset)
    digest = hashlib.sha256(f"{seed} {bench.clock} {settings}".encode()).hexdigest()
    return f"{SIMULATED}{digest[:12]}-{station}"


def serial_number(seed: int, station: int) -> str:
    """As on a USRP's label."""
    return hashlib.sha256(f"{seed} {station}".encode()).hexdigest()[:7].upper()
