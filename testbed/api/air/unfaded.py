"""Sums over equal, unfaded links, at a given SNR whatever the size of the vectors."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from testbed.api.air.carrier import Carried, Carrier
from testbed.codings.guarded import coding_of
from testbed.core.config.bench import Bench
from testbed.core.reports import Assignment
from testbed.core.scheme import Scheme
from testbed.core.units import Array, from_db
from testbed.link.uplink import Uplink, open_uplink
from testbed.schemes.non_coherent import NonCoherent
from testbed.settings.unread import require_read
from testbed.tools.calibration.startup import start_up
from testbed.tools.link_test import EqualArrival, link_test_config


class UnfadedSums:
    """Nothing is remembered from round to round, so each can have a scale of its own."""

    def __init__(self, uplink: Uplink, scheme: Scheme) -> None:
        self._uplink = uplink
        self._scheme = scheme
        self._coding = coding_of(uplink.config.experiment.scheme, scheme.transport)

    def carry(self, index: int, rows: Array) -> Carried:
        uplink, coding, rows = self._uplink, self._coding, rows.astype(float)
        # One scale for all, at which the largest row has an rms of 1.
        scale = float(np.abs(rows).max()) or 1.0
        scale *= math.sqrt(np.mean((rows / scale) ** 2, axis=1).max()) or 1.0
        sent = (rows / scale).astype(np.float32)
        reports = uplink.prepare(Assignment(index, sent, coding=coding.source))
        result = uplink.sum(index, self._scheme.plan, reports)
        weights = result.plan.weights
        estimate = coding.decode(result.received, weights, uplink.config.context(index))
        summed = 1 if coding.access == "energy" else len(rows)
        mean = estimate.astype(float) * (scale / summed)
        return Carried(mean, weights / summed, result, np.ones(len(rows), bool))

    def last_warnings(self) -> list[str]:
        return []


@contextmanager
def open_unfaded(
    bench: Bench,
    devices: int,
    dimension: int,
    snr_db: float,
    coherent: bool,
    seed: int,
    force: bool,
) -> Iterator[tuple[Carrier, list[str]]]:
    """With the warnings of its start-up."""
    per_symbol = 1 if coherent and bench.clock == "free" and bench.has_radios else 2
    config = link_test_config(bench, devices, snr_db, seed, per_symbol)
    require_read([(config.experiment, bench)])
    config = replace(
        config, dimension=dimension, payload="given", keep_failed_shots=False, force=force
    )
    with open_uplink(config) as uplink:
        said = start_up(uplink, "coherent" if coherent else "energy")["warnings"]
        link = uplink.statistics
        arrival = math.sqrt(from_db(snr_db) * link.noise_psd_w_per_hz)
        yield UnfadedSums(uplink, EqualArrival(arrival) if coherent else NonCoherent(link)), said
