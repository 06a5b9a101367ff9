"""``testbed doctor``: what a bench can do, why not more, and what to do about it."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import Any, Literal, Protocol

import numpy as np

from testbed.core.config.bench import Bench
from testbed.core.config.fields import FORMAT_VERSION
from testbed.core.errors import BenchError, InputError
from testbed.core.run_config import RunConfig
from testbed.core.units import db
from testbed.drivers.host import find_interpreter
from testbed.drivers.pluto_address import over_usb
from testbed.link.diagnosis import diagnose, explained
from testbed.link.radio_uplink import RadioUplink
from testbed.link.shots import Shots
from testbed.link.state import LinkState
from testbed.link.unheard import NoSignal
from testbed.link.uplink import Uplink, open_uplink
from testbed.records.run_folder import versions
from testbed.tools.calibration.figures import Track
from testbed.tools.calibration.prediction import Prediction, predict, what_would_work
from testbed.tools.calibration.raw_sounder import CLIPPED_REMEDY, RawSounder, groups
from testbed.tools.calibration.readings import Record
from testbed.tools.calibration.steps import DRIFT_READINGS
from testbed.tools.calibration.store import Store, apply_stored

CHECKS = ("software", "reachability", "calibration", "locks", "headroom", "coherence")

_BLOCKS = {"pluto": "iio", "usrp": "uhd"}
_UNLOCKED_ABOVE_HZ = 1.0
_SURE_SIGMAS = 10.0
"""Wide, since the standard error itself comes from only eight readings."""
_PEAKS_DB = 9.0
"""OFDM at an rms this far below full scale clips about one sample in 10,000."""
_LEAST_SNR_DB = 0.0
_MOST_PROBED = 8


@dataclass(frozen=True)
class Check:
    """A bench with a warning can still train; one with a failure cannot."""

    name: str
    status: Literal["ok", "warning", "failed", "skipped"]
    finding: str
    remedy: str | None = None

    @classmethod
    def failed(cls, name: str, problem: object) -> "Check":
        """Every error of ours ends in its remedy, after a semicolon."""
        finding, _, remedy = str(problem).partition("; ")
        return cls(
            name, "failed", finding, remedy or "report it with `testbed doctor --bundle FILE`"
        )


class Witness(Protocol):
    def opened(self, uplink: RadioUplink) -> None: ...

    def examined(self, uplink: RadioUplink, report: dict[str, Any]) -> None: ...


def examine(config: RunConfig, snr_db: float, witness: Witness | None = None) -> dict[str, Any]:
    """Open the bench and report on it. A bench that does not open is a finding, not an error."""
    checks = [_software(config.bench)]
    with ExitStack() as stack:
        if checks[0].status == "ok":
            try:
                uplink = stack.enter_context(open_uplink(config))
            except BenchError as error:
                checks.append(Check.failed("reachability", error))
            else:
                if witness and uplink.radios:
                    witness.opened(uplink.radios)
                report = examine_open(config, uplink, snr_db, checks)
                if witness and uplink.radios:
                    witness.examined(uplink.radios, report)
                return report
    return _report(config, snr_db, checks, None)


def examine_open(
    config: RunConfig, uplink: Uplink, snr_db: float, done: list[Check]
) -> dict[str, Any]:
    if not uplink.radios:
        exact = Check("coherence", "ok", "this bench is equations, and has no radios to drift")
        return _report(config, snr_db, [*done, exact], Prediction(0.0, 0.0, 0.0, 0.0, 0.0))
    shots, link = uplink.radios.shots, uplink.radios.link
    checks = [*done, _calibration(link)]
    unheard: list[NoSignal] = []
    measured = []
    sounders = [RawSounder(shots, group, any_channel=True) for group in groups(link)]
    try:
        for sounder in sounders:
            unheard += sounder.find_all()
            sounder.require_one_carrier()
            if sounder.radios:
                with explained(shots):
                    measured.append((sounder, sounder.record(DRIFT_READINGS)))
    except BenchError as error:
        name = "headroom" if str(error).endswith(CLIPPED_REMEDY) else "reachability"
        return _report(config, snr_db, [*checks, Check.failed(name, error)], None)
    if any(sounder.found for sounder in sounders):
        checks.append(_headroom(link, sounders))
    prediction = predict(measured) if measured else None
    if prediction:
        coherence = Check("coherence", "ok", prediction.finding())
        if not prediction.coherent_ok:
            coherence = Check("coherence", "warning", *what_would_work(link, prediction))
        checks += [_locks(link, measured), coherence]
    # Last, as the probes change gains.
    causes = [_cause(shots, silence) for silence in unheard[:_MOST_PROBED]]
    checks.append(_reachability(link, len(unheard), causes))
    return _report(config, snr_db, checks, prediction) | {"unheard": causes}


def _cause(shots: Shots, silence: NoSignal) -> dict[str, Any]:
    found = diagnose(shots, silence.radio, may_raise_tx_gain=True)
    told = Check.failed("reachability", f"{silence.finding}: {found.text}")
    return {
        "radio": silence.radio,
        "cause": found.cause,
        "finding": told.finding,
        "remedy": told.remedy,
        "proposed": found.proposed,
    }


def _reachability(link: LinkState, unheard: int, causes: list[dict[str, Any]]) -> Check:
    count = len(link.wiring.radios)
    if causes:
        finding = (
            f"the server hears {count - unheard} of {count} radios, and {causes[0]['finding']}"
        )
        return Check("reachability", "failed", finding, causes[0]["remedy"])
    heard = f"the server hears all radios: {count}"
    if link.ofdm.prefix > link.modem.cyclic_prefix:
        heard += f", with echoes that lengthen the cyclic prefix to {link.ofdm.prefix} samples"
    return Check("reachability", "ok", heard)


def _report(
    config: RunConfig, snr_db: float, checks: list[Check], prediction: Prediction | None
) -> dict[str, Any]:
    made = {check.name: check for check in checks}
    devices = config.experiment.devices
    ok = all(check.status != "failed" for check in checks)
    return {
        "format_version": FORMAT_VERSION,
        **config.bench.named(),
        "ok": ok,
        **(prediction.describe() if prediction else {}),
        "coherent_ok": ok and prediction is not None and prediction.coherent_ok,
        "devices": devices,
        "snr_db": snr_db,
        "floor_db": -snr_db - db(devices),
        "predicted_nmse_db": prediction.nmse_db(devices, snr_db) if prediction else None,
        "checks": [asdict(made.get(name, Check(name, "skipped", "not run"))) for name in CHECKS],
        "unheard": [],
    }


def _software(bench: Bench) -> Check:
    found = [f"{name} {version}" for name, version in versions().items()]
    try:
        for blocks, python in dict.fromkeys(vendor_needs(bench)):
            if blocks:
                found.append(f"GNU Radio's {blocks} blocks in {find_interpreter(blocks, python)}")
    except BenchError as error:
        return Check.failed("software", error)
    return Check("software", "ok", ", ".join(found))


def vendor_needs(bench: Bench) -> Iterator[tuple[str | None, str | None]]:
    """For each radio, GNU Radio's blocks and the interpreter that it names. pyadi needs neither."""
    specs = filter(None, (bench.server, *bench.radios))
    radios = [(spec.driver, spec.address, spec.options) for spec in specs]
    emulated = bench.backend.removeprefix("emulated-"), "", bench.emulation.options
    for driver, address, options in radios or [emulated]:
        pyadi = str(options.get("streaming")).strip().lower() == "pyadi" or over_usb(address)
        if driver == "pluto" and pyadi:
            yield None, None
        elif driver in _BLOCKS:
            python = options.get("python")
            yield _BLOCKS[driver], python if isinstance(python, str) else None


def _calibration(link: LinkState) -> Check:
    try:
        record, warnings = apply_stored(link)
    except InputError as error:
        return Check.failed("calibration", error)
    if warnings:
        findings = [warning.rpartition("; ")[0] for warning in warnings]
        return Check("calibration", "warning", "; ".join(findings), warnings[0].rpartition("; ")[2])
    if record["applied"]:
        return Check("calibration", "ok", f"applied to every radio, from {record['folder']}")
    if not link.config.bench.calibration.apply:
        return Check("calibration", "ok", "none is applied, as calibration.apply asks")
    if store := Store.of(link):
        finding = f"none is stored in {store.folder}, so DC and image stay uncorrected"
        return Check("calibration", "warning", finding, store.refill)
    return Check("calibration", "ok", "simulated radios use none unless calibration.folder is set")


def _locks(link: LinkState, measured: list[tuple[RawSounder, Record]]) -> Check:
    """The drivers have read their lock flags. This is what the air says."""
    offsets = {
        sounder.label(radio): Track(sounder, record, slot).oscillator()
        for sounder, record in measured
        for slot, radio in enumerate(sounder.radios)
    }
    if link.config.bench.clock == "free":
        most = max(abs(own["error_ppm"]["value"]) for own in offsets.values())
        return Check("locks", "ok", f"free oscillators, up to {most:.2f} ppm from the server's")
    for label, own in offsets.items():
        offset_hz, unsure_hz = own["offset_hz"]["value"], own["offset_hz"]["uncertainty"]
        if abs(offset_hz) > _UNLOCKED_ABOVE_HZ + _SURE_SIGMAS * unsure_hz:
            return Check(
                "locks",
                "failed",
                f"clock = 'shared', but {label} is {offset_hz:+.1f} Hz from the server",
                "check the reference's cables and level, or set clock = 'free'",
            )
    return Check("locks", "ok", "no radio's carrier differs from the server's")


def _headroom(link: LinkState, sounders: list[RawSounder]) -> Check:
    for sounder in sounders:
        for radio, share in sounder.amplitudes.items():
            if share < 1:
                finding = f"{sounder.label(radio)} clips at full power"
                return Check("headroom", "warning", finding, CLIPPED_REMEDY)
    found = {
        sounder.label(radio): one for sounder in sounders for radio, one in sounder.found.items()
    }
    share = link.ofdm.width / link.ofdm.fft_size
    powers = [(one.gain * link.ofdm.full_power) ** 2 * share for one in found.values()]
    level_db = db(float(np.sum(powers)))
    weakest = min(found, key=lambda label: found[label].match)
    snr_db = db(found[weakest].match / max(1 - found[weakest].match, 1e-6) / share)
    finding = (
        f"all radios at full power arrive at {level_db:.1f} dBFS, "
        f"and the weakest {snr_db:.0f} dB above noise and distortion"
    )
    if level_db > -_PEAKS_DB and link.wiring.channel == "physical":  # Others set their own levels.
        return Check("headroom", "warning", finding, CLIPPED_REMEDY)
    if snr_db < _LEAST_SNR_DB:
        remedy = f"raise tx_gain_db for {weakest}, or lessen its path loss"
        if link.wiring.channel == "simulated":
            remedy = f"raise link.tx_power_dbm, or lessen the path loss of {weakest}"
        return Check("headroom", "warning", finding, remedy)
    return Check("headroom", "ok", finding)
