"""Summing one's own vectors over a bench, without any learning."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from testbed.api.settings import Source, load_bench
from testbed.core import plugins
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import MAX_DEVICES
from testbed.core.errors import BenchError, InputError
from testbed.core.scheme import Scheme
from testbed.core.units import Array, from_db
from testbed.core.uplink import Uplink
from testbed.experiment.unread import require_read
from testbed.schemes.non_coherent import NonCoherent

_MAX_VALUES = 200_000_000


class Air:
    """An open bench. ``open_air`` makes it."""

    def __init__(self, uplink: Uplink, scheme: Scheme, shape: tuple[int, int]) -> None:
        self._uplink: Uplink | None = uplink
        self._scheme = scheme
        self._shape = shape
        self._sums = 0
        self.airtime_s = 0.0
        """Of all sums so far, with their pilots."""

    def sum(self, vectors: ArrayLike) -> Array:
        """The received sum ``[dimension]`` of real ``[devices, dimension]``, a row for each."""
        if self._uplink is None:
            raise BenchError("the bench is closed; sum inside the `with open_air(...)` block")
        rows = np.asarray(vectors)
        if rows.shape != self._shape or rows.dtype.kind not in "biuf":
            raise InputError(
                f"vectors must be real numbers of shape {self._shape}, not {rows.dtype} of shape "
                f"{rows.shape}; send a complex value as two real ones"
            )
        rows = rows.astype(float)
        if not np.isfinite(rows).all():
            raise InputError("vectors hold NaN or infinity; send finite values")
        # One scale for all, at which the largest row has an rms of 1.
        scale = float(np.abs(rows).max()) or 1.0
        scale *= math.sqrt(np.mean((rows / scale) ** 2, axis=1).max()) or 1.0
        self._sums += 1
        self._uplink.prepare(self._sums, (rows / scale).astype(np.float32), collect=False)
        result = self._uplink.carry(self._sums, self._scheme)
        self.airtime_s += result.airtime_s
        as_mean = self._scheme.transport == "non-coherent"
        return result.estimate.astype(float) * scale * (len(rows) if as_mean else 1)


@contextmanager
def open_air(
    bench: Source | Bench = "sim",
    *,
    devices: int,
    dimension: int,
    snr_db: float = 20.0,
    coherent: bool = True,
    seed: int = 0,
    force: bool = False,
) -> Iterator[Air]:
    """Open a bench with unfaded links, on which the largest vector of a sum arrives at ``snr_db``.

    Radios without a shared clock need ``coherent=False``, whose sums are unbiased but noisy.
    ``force`` is a run's ``--force``.
    """
    from testbed.calibration.startup import start_up
    from testbed.experiment.link_test import EqualArrival, link_job

    limits = {
        "devices": (devices, 1, MAX_DEVICES),
        "dimension": (dimension, 1, _MAX_VALUES // max(devices, 10)),
        "snr_db": (snr_db, -20, 60),
        "seed": (seed, 0, 2**63 - 1),
    }
    for name, (value, low, high) in limits.items():
        if not low <= value <= high:
            raise InputError(f"{name} must be from {low} to {high}, not {value}")
    chosen = load_bench(bench)
    job = link_job(chosen, int(devices), float(snr_db), int(seed))
    require_read([(job.experiment, chosen)])
    job = replace(job, dimension=int(dimension), payload="given", keep_failed_shots=False)
    with plugins.load("backends", job.bench.backend)(job) as uplink:
        for text in start_up(uplink, "coherent" if coherent else "non-coherent", force)["warnings"]:
            warnings.warn(text, RuntimeWarning, stacklevel=3)
        link = uplink.statistics
        arrival = math.sqrt(from_db(snr_db) * link.noise_psd_w_per_hz)
        scheme: Scheme = EqualArrival(arrival) if coherent else NonCoherent(link)
        air = Air(uplink, scheme, (devices, dimension))
        try:
            yield air
        finally:
            air._uplink = None
