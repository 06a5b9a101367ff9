"""How well a bench adds: the error of a sum of Gaussian vectors, against the noise floor."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from testbed.codings.guarded import coding_at
from testbed.core.coding import CodingSource
from testbed.core.config.bench import Bench
from testbed.core.config.channel import ChannelSettings
from testbed.core.config.experiment import Experiment, Link
from testbed.core.reports import Assignment
from testbed.core.run_config import RunConfig
from testbed.core.scheme import ChannelKnowledge, Plan, Transport
from testbed.core.units import db, energy, from_db
from testbed.link import compression
from testbed.link.capture_choice import CaptureChoice
from testbed.link.captures import capturing
from testbed.link.uplink import Uplink, open_uplink
from testbed.tools.calibration.prediction import LINK_TEST_SPARES_DB, LINK_TEST_SYMBOLS
from testbed.tools.calibration.store import apply_stored

_MAX_SOUNDING_SYMBOLS = 4
_NO_MODEL = np.zeros(0, np.float32)


class EqualArrival:
    """Every device has one pre-scaler, and the server divides by it."""

    transport: Transport = "coherent"

    def __init__(self, amplitude: float) -> None:
        self._amplitude = amplitude

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        shape = knowledge.gains.shape
        return Plan(np.full(shape, self._amplitude), np.full(shape[:-1], self._amplitude))


def floor_db(devices: int, snr_db: float, values_per_symbol: int) -> float:
    """A real value has all of its symbol's energy, and half of its noise."""
    return db(values_per_symbol / 2 / devices) - snr_db


def energy_floor_db(devices: int, snr_db: float) -> float:
    """Of a non-coherent sum, whose cross terms far outweigh its noise.

    A value of variance 1/2 has the mean energy 1 / sqrt(4 pi) on each of its two subcarriers.
    Each pair of devices adds the product of theirs to the variance there, and so does the noise
    with each device and with itself. The SNR is that of the energy's bound, 1 / sqrt(8).
    """
    mean, noise = 1 / math.sqrt(4 * math.pi), from_db(-snr_db) / math.sqrt(8)
    variance = devices * (devices - 1) * mean**2 + 2 * devices * mean * noise + noise**2
    return db(2 * variance / (devices / 2))


def link_test_config(
    bench: Bench,
    devices: int,
    snr_db: float,
    seed: int,
    values_per_symbol: int = 2,
    antennas: int | None = None,
) -> RunConfig:
    """Unfaded links with some power to spare, and pilots no stronger than the data."""
    link = Link(values_per_symbol=values_per_symbol, server_antennas=antennas)
    loss_db = db(link.symbol_energy_j / link.noise_psd_w_per_hz) - snr_db - LINK_TEST_SPARES_DB
    channel = ChannelSettings(fading="none", path_loss_db=(loss_db,) * devices)
    experiment = Experiment(
        name="link-test", seed=seed, devices=devices, link=link, channel=channel
    )
    symbols = min(bench.modem.sounding_symbols, _MAX_SOUNDING_SYMBOLS)
    modem = bench.modem.model_copy(update={"pilot_snr_db": snr_db, "sounding_symbols": symbols})
    bench = bench.model_copy(update={"modem": modem, "dropouts": "stop"})
    dimension = values_per_symbol * LINK_TEST_SYMBOLS
    return RunConfig(experiment, bench, dimension, payload="gaussian", keep_failed_shots=True)


def measure_link(
    uplink: Uplink, snr_db: float, shots: int, coherent: bool = True, first: int = 1
) -> dict[str, Any]:
    """No gain is fitted afterwards, and no shot is left out, not even one that failed its check."""
    config = uplink.config
    link, per_symbol = uplink.statistics, config.experiment.link.values_per_symbol
    arrival_j = from_db(snr_db) * link.noise_psd_w_per_hz
    scheme = EqualArrival(math.sqrt(arrival_j) if coherent else arrival_j / link.symbol_energy_j)
    coding = coding_at(CodingSource("coherent" if coherent else "non-coherent"))
    error = signal = overlap = airtime_s = 0.0
    repeats, loops_s, failed, cause = [], [], 0, None
    distortions = []
    for index in range(first, first + shots):
        reports = uplink.prepare(Assignment(index, _NO_MODEL, collect=True, coding=coding.source))
        assert reports.vectors is not None
        result = uplink.sum(index, scheme.plan, reports)
        estimate = coding.decode(result.received, result.plan.weights, config.context(index))
        expected = reports.vectors.sum(axis=0)
        error += energy(estimate - expected)
        signal += energy(expected)
        overlap += float(estimate @ expected)
        airtime_s += result.airtime_s
        repeats += result.details.get("repeats", [])
        loops_s.append(result.details.get("loop_s") or 0.0)
        failed += not result.details.get("verified", True)
        cause = result.details.get("cause", cause)
        if "compression_error_db" in result.details:
            distortions.append(from_db(result.details["compression_error_db"]))
    devices = len(link.path_gains)
    floor = floor_db(devices, snr_db, per_symbol) if coherent else energy_floor_db(devices, snr_db)
    return {
        "nmse_db": db(error / signal),
        "floor_db": floor,
        "gain": overlap / signal,
        "least_path_gain_db": db(link.path_gains.min()),
        "coherent": coherent,
        "values_per_symbol": per_symbol if coherent else None,
        "devices": devices,
        "snr_db": snr_db,
        "shots": shots,
        "failed_shots": failed,
        "cause": cause,
        "repeats": repeats,
        "airtime_s": airtime_s,
        "loop_latency_s": float(np.mean(loops_s)),
        "warnings": compression.warnings_of(len(distortions), sum(distortions), shots),
    } | {key: uplink.describe()[key] for key in ("channel", "overlapping_radios")}


def link_test(
    bench: Bench,
    devices: int,
    snr_db: float,
    shots: int,
    seed: int,
    captures: tuple[CaptureChoice, Path] | None = None,
    values_per_symbol: int = 2,
    coherent: bool = True,
    antennas: int | None = None,
) -> dict[str, Any]:
    """Stored calibration is applied, as in a run; but no bench is refused for its drift."""
    choice, folder = captures or (None, Path())
    config = link_test_config(bench, devices, snr_db, seed, values_per_symbol, antennas)
    with (
        open_uplink(config) as uplink,
        capturing(uplink, choice, folder) as kept,
    ):
        kept.begin()
        calibrated, warnings = 0, list[str]()
        if uplink.radios:
            calibration, warnings = apply_stored(uplink.radios.link)
            calibrated = len(calibration["applied"])
        result = bench.named() | measure_link(uplink, snr_db, shots, coherent)
    warnings += result["warnings"] + kept.warnings
    return result | {"calibrated_radios": calibrated, "warnings": warnings}
