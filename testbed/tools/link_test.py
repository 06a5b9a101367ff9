"""How well a bench adds: the error of a sum of Gaussian vectors, against the noise floor."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from testbed.core.config.bench import Bench
from testbed.core.config.experiment import Channel, Experiment, Link
from testbed.core.reports import Assignment
from testbed.core.run_config import RunConfig
from testbed.core.scheme import ChannelKnowledge, Plan, Transport
from testbed.core.units import db, energy, from_db
from testbed.link.capture_choice import CaptureChoice
from testbed.link.captures import capturing
from testbed.link.uplink import Uplink, open_uplink
from testbed.tools.calibration.prediction import LINK_TEST_SPARES_DB
from testbed.tools.calibration.store import apply_stored

SYMBOLS = 3925
_MAX_SOUNDING_SYMBOLS = 4
_NO_MODEL = np.zeros(0, np.float32)


class EqualArrival:
    """Every device arrives at one amplitude, and the server divides by it."""

    transport: Transport = "coherent"

    def __init__(self, amplitude: float) -> None:
        self._amplitude = amplitude

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        shape = knowledge.gains.shape
        return Plan(np.full(shape, self._amplitude), np.full(shape[:-1], self._amplitude))


def link_test_config(bench: Bench, devices: int, snr_db: float, seed: int) -> RunConfig:
    """Unfaded links with some power to spare, and pilots no stronger than the data."""
    link = Link(values_per_symbol=2)
    loss_db = db(link.symbol_energy_j / link.noise_psd_w_per_hz) - snr_db - LINK_TEST_SPARES_DB
    channel = Channel(fading="none", path_loss_db=(loss_db,) * devices)
    experiment = Experiment(
        name="link-test", seed=seed, devices=devices, link=link, channel=channel
    )
    symbols = min(bench.modem.sounding_symbols, _MAX_SOUNDING_SYMBOLS)
    modem = bench.modem.model_copy(update={"pilot_snr_db": snr_db, "sounding_symbols": symbols})
    bench = bench.model_copy(update={"modem": modem, "dropouts": "stop"})
    return RunConfig(experiment, bench, 2 * SYMBOLS, payload="gaussian", keep_failed_shots=True)


def measure_link(uplink: Uplink, snr_db: float, shots: int) -> dict[str, Any]:
    """No gain is fitted afterwards, and no shot is left out, not even one that failed its check."""
    scheme = EqualArrival(math.sqrt(from_db(snr_db) * uplink.statistics.noise_psd_w_per_hz))
    error = signal = airtime_s = 0.0
    repeats, failed, cause = [], 0, None
    for index in range(1, shots + 1):
        reports = uplink.prepare(Assignment(index, _NO_MODEL, collect=True))
        assert reports.vectors is not None
        result = uplink.sum(index, scheme.plan, reports)
        expected = reports.vectors.sum(axis=0)
        error += energy(result.received - expected)
        signal += energy(expected)
        airtime_s += result.airtime_s
        repeats += result.details.get("repeats", [])
        failed += not result.details.get("verified", True)
        cause = result.details.get("cause", cause)
    devices = len(uplink.statistics.path_gains)
    return {
        "nmse_db": db(error / signal),
        "floor_db": -snr_db - db(devices),
        "devices": devices,
        "snr_db": snr_db,
        "shots": shots,
        "failed_shots": failed,
        "cause": cause,
        "repeats": repeats,
        "airtime_s": airtime_s,
    } | {key: uplink.describe()[key] for key in ("channel", "overlapping_radios")}


def link_test(
    bench: Bench,
    devices: int,
    snr_db: float,
    shots: int,
    seed: int,
    captures: tuple[CaptureChoice, Path] | None = None,
) -> dict[str, Any]:
    """Stored calibration is applied, as in a run; but no bench is refused for its drift."""
    choice, folder = captures or (None, Path())
    with (
        open_uplink(link_test_config(bench, devices, snr_db, seed)) as uplink,
        capturing(uplink, choice, folder) as kept,
    ):
        kept.begin()
        calibrated, warnings = 0, list[str]()
        if uplink.radios:
            calibration, warnings = apply_stored(uplink.radios.link)
            calibrated = len(calibration["applied"])
        result = bench.named() | measure_link(uplink, snr_db, shots)
    return result | {"calibrated_radios": calibrated, "warnings": warnings + kept.warnings}
