"""``testbed doctor``: what a bench can do, why not more, and what to do about it."""

from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, Protocol

from testbed.core.config.fields import FORMAT_VERSION
from testbed.core.errors import BenchError
from testbed.core.run_config import RunConfig
from testbed.core.units import db
from testbed.link.diagnosis import diagnose, explained
from testbed.link.radio_uplink import RadioUplink
from testbed.link.shots import Shots
from testbed.link.state import LinkState
from testbed.link.unheard import NoSignal
from testbed.link.uplink import Uplink, open_uplink
from testbed.tools import doctor_checks
from testbed.tools.calibration.prediction import Prediction, predict, what_would_work
from testbed.tools.calibration.raw_sounder import CLIPPED_REMEDY, RawSounder, groups
from testbed.tools.calibration.steps import DRIFT_READINGS
from testbed.tools.doctor_checks import Check

CHECKS = ("software", "reachability", "calibration", "locks", "headroom", "coherence")

_MOST_PROBED = 8


class Witness(Protocol):
    def opened(self, uplink: RadioUplink) -> None: ...

    def examined(self, uplink: RadioUplink, report: dict[str, Any]) -> None: ...


def examine(config: RunConfig, snr_db: float, witness: Witness | None = None) -> dict[str, Any]:
    """Open the bench and report on it. A bench that does not open is a finding, not an error."""
    checks = [doctor_checks.software(config.bench)]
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
    checks = [*done, doctor_checks.calibration(link)]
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
        checks.append(doctor_checks.headroom(link, sounders))
    prediction = predict(measured) if measured else None
    if prediction:
        coherence = Check("coherence", "ok", prediction.finding())
        if not prediction.coherent_ok:
            coherence = Check("coherence", "warning", *what_would_work(link, prediction))
        checks += [doctor_checks.locks(link, measured), coherence]
    # Last, as the probes change gains.
    causes = [_cause(shots, silence) for silence in unheard[:_MOST_PROBED]]
    checks.append(_reachability(link, len(unheard), causes))
    if faint := doctor_checks.weakest_link(shots, sounders, snr_db):
        checks.append(faint)
    return _report(config, snr_db, checks, prediction, reached=not faint) | {"unheard": causes}


def _cause(shots: Shots, silence: NoSignal) -> dict[str, Any]:
    found = diagnose(shots, silence.radio)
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
    config: RunConfig,
    snr_db: float,
    checks: list[Check],
    prediction: Prediction | None,
    reached: bool = True,
) -> dict[str, Any]:
    """``reached`` says whether the radios' own links have that SNR to give."""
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
        "predicted_nmse_db": prediction.nmse_db(devices, snr_db)
        if prediction and reached
        else None,
        "checks": [asdict(made.get(name, Check(name, "skipped", "not run"))) for name in CHECKS],
        "unheard": [],
    }
