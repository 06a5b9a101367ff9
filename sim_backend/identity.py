"""What tells one simulated radio from another. Its address does not: that changes with each run."""

import hashlib

from testbed.core.config.bench import Bench
from testbed.core.config.calibration import SIMULATED

_NOT_THE_RADIO = {"loop_latency_s", "loop_jitter_s", "compute_s", "faults"}


def identity(seed: int, bench: Bench, station: int) -> str:
    """A radio's impairments are drawn from its seed and the simulation's settings."""
    settings = bench.simulation.model_dump_json(exclude=_NOT_THE_RADIO)
    digest = hashlib.sha256(f"{seed} {bench.clock} {settings}".encode()).hexdigest()
    return f"{SIMULATED}{digest[:12]}-{station}"
