"""Summing one's own vectors over a bench, without any learning."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from testbed.api.settings import Source, load_bench
from testbed.codings.guarded import coding_of
from testbed.core.config.bench import Bench
from testbed.core.config.experiment import MAX_DEVICES
from testbed.core.errors import BenchError, InputError
from testbed.core.reports import Assignment
from testbed.core.run_config import RunConfig
from testbed.core.scheme import Scheme
from testbed.core.units import Array, from_db
from testbed.link.uplink import Uplink, open_uplink
from testbed.schemes.non_coherent import NonCoherent
from testbed.settings.unread import require_read

_MAX_VALUES = 200_000_000


class Air:
    """An open bench. ``open_air`` makes it."""

    def __init__(self, config: RunConfig, uplink: Uplink, scheme: Scheme) -> None:
        self._uplink: Uplink | None = uplink
        self._scheme = scheme
        self._coding = coding_of(config.experiment.scheme, scheme.transport)
        self._config = config
        self._shape = config.experiment.devices, config.dimension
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
        index, coding, sent = self._sums, self._coding, (rows / scale).astype(np.float32)
        reports = self._uplink.prepare(Assignment(index, sent, coding=coding.source))
        result = self._uplink.sum(index, self._scheme.plan, reports)
        self.airtime_s += result.airtime_s
        estimate = coding.decode(result.received, result.plan.weights, self._config.context(index))
        as_mean = coding.access == "energy"
        return estimate.astype(float) * scale * (len(rows) if as_mean else 1)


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

    A symbol carries two values on a shared clock, and one on free ones. With ``coherent=False`` no
    phase has to hold, and sums are unbiased but noisy.
    ``force`` is a run's ``--force``.
    """
    from testbed.tools.calibration.startup import start_up
    from testbed.tools.link_test import EqualArrival, link_test_config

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
    per_symbol = 1 if coherent and chosen.clock == "free" and chosen.has_radios else 2
    config = link_test_config(chosen, int(devices), float(snr_db), int(seed), per_symbol)
    require_read([(config.experiment, chosen)])
    config = replace(
        config, dimension=int(dimension), payload="given", keep_failed_shots=False, force=force
    )
    with open_uplink(config) as uplink:
        for text in start_up(uplink, "coherent" if coherent else "energy")["warnings"]:
            warnings.warn(text, RuntimeWarning, stacklevel=3)
        link = uplink.statistics
        arrival = math.sqrt(from_db(snr_db) * link.noise_psd_w_per_hz)
        scheme: Scheme = EqualArrival(arrival) if coherent else NonCoherent(link)
        air = Air(config, uplink, scheme)
        try:
            yield air
        finally:
            air._uplink = None
