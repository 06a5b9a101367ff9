"""What tells one simulated radio from another. Its address does not: that changes with each run."""

import hashlib

from testbed.core.config.bench import Bench
from testbed.core.config.calibration import SIMULATED

_NOT_THE_RADIO = {"loop_latency_s", "loop_jitter_s", "compute_s", "faults", "pps", "lo_offset_hz"}


def identity(seed: int, bench: Bench, station: int) -> str:
    """A radio's impairments are drawn from its seed and the simulation's settings."""
    generic = {"profile"} if bench.simulation.profile == "generic" else set()
    settings = bench.simulation.model_dump_json(exclude=_NOT_THE_RADIO | generic)
    digest = hashlib.sha256(f"{seed} {bench.clock} {settings}".encode()).hexdigest()
    return f"{SIMULATED}{digest[:12]}-{station}"


def serial_number(seed: int, station: int) -> str:
    """As on a USRP's label."""
    return hashlib.sha256(f"{seed} {station}".encode()).hexdigest()[:7].upper()
