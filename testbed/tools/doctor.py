"""``testbed doctor``: what a bench can do, why not more, and what to do about it."""

from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any, NamedTuple, Protocol

from testbed.core.config.fields import FORMAT_VERSION
from testbed.core.errors import BenchError
from testbed.core.run_config import RunConfig
from testbed.core.units import db
from testbed.link.diagnosis import diagnose, explained
from testbed.link.radio_uplink import RadioUplink
from testbed.link.rephasing import practise
from testbed.link.shots import Shots
from testbed.link.state import LinkState
from testbed.link.unheard import NoSignal
from testbed.link.uplink import Uplink, open_uplink
from testbed.tools import doctor_checks
from testbed.tools.calibration.prediction import Flaws, Prediction, what_would_work
from testbed.tools.calibration.raw_sounder import CLIPPED_REMEDY, RawSounder, groups
from testbed.tools.calibration.steps import DRIFT_READINGS
from testbed.tools.doctor_checks import Check
from testbed.tools.link_test import floor_db

CHECKS = ("software", "reachability", "calibration", "locks", "headroom", "coherence")

_MOST_PROBED = 8
_PRACTICES = 128
_EXACT = {
    "coherent_ok": True,
    "drift_error_db": None,
    "distortion_db": None,
    "repeat_chance": 0.0,
    "loop_latency_s": 0.0,
    "predicted_shots_a_sum": 1.0,
}


class Trial(NamedTuple):
    """The link test whose result is to be predicted."""

    snr_db: float = 20.0
    values_per_symbol: int = 2


USUAL = Trial()


class Witness(Protocol):
    def opened(self, uplink: RadioUplink) -> None: ...

    def examined(self, uplink: RadioUplink, report: dict[str, Any]) -> None: ...


def examine(
    config: RunConfig, trial: Trial = USUAL, witness: Witness | None = None
) -> dict[str, Any]:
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
                report = examine_open(config, uplink, checks, trial)
                if witness and uplink.radios:
                    witness.examined(uplink.radios, report)
                return report
    return _report(config, trial, checks)


def examine_open(
    config: RunConfig, uplink: Uplink, done: list[Check], trial: Trial = USUAL
) -> dict[str, Any]:
    if not uplink.radios:
        exact = Check("coherence", "ok", "this bench is equations, and has no radios to drift")
        report = _report(config, trial, [*done, exact])
        return report | _EXACT | {"predicted_nmse_db": report["floor_db"]}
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
        return _report(config, trial, [*checks, Check.failed(name, error)])
    if any(sounder.found for sounder in sounders):
        checks.append(doctor_checks.headroom(link, sounders))
    prediction = None
    if measured and not unheard:
        prediction, coherence = _coherence(uplink.radios, Flaws.of(measured))
        checks.append(coherence)
    if measured:
        wanders = prediction is not None and uplink.radios.sounder.tracker.free
        checks.append(doctor_checks.locks(link, measured, wanders))
    # Last, as the probes change gains.
    causes = [_cause(shots, silence) for silence in unheard[:_MOST_PROBED]]
    checks.append(_reachability(link, len(unheard), causes))
    if faint := doctor_checks.weakest_link(shots, sounders, trial.snr_db):
        checks.append(faint)
    report = _report(config, trial, checks) | {"unheard": causes}
    if prediction:
        report |= prediction.describe() | {"coherent_ok": report["ok"] and prediction.coherent_ok}
    if prediction and not faint:  # Else the radios' own links do not have that SNR to give.
        tested = prediction.of_link_test(link, *trial)
        report["predicted_nmse_db"] = db(tested.nmse)
        report["predicted_shots_a_sum"] = tested.drift.shots
        report["improvements"] = tested.improvements(link)
    return report


def _coherence(uplink: RadioUplink, flaws: Flaws) -> tuple[Prediction | None, Check]:
    try:
        uplink.survey()
        practise(uplink.shots, uplink.sounder, _PRACTICES)
    except BenchError as error:
        return None, replace(Check.failed("coherence", error), status="warning")
    prediction = Prediction.of(uplink, flaws)
    if prediction.coherent_ok:
        return prediction, Check("coherence", "ok", prediction.finding())
    return prediction, Check("coherence", "warning", *what_would_work(uplink.link, prediction))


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


def _report(config: RunConfig, trial: Trial, checks: list[Check]) -> dict[str, Any]:
    """Without any prediction."""
    made, devices = {check.name: check for check in checks}, config.experiment.devices
    return {
        "format_version": FORMAT_VERSION,
        **config.bench.named(),
        "ok": all(check.status != "failed" for check in checks),
        "coherent_ok": False,
        "devices": devices,
        **trial._asdict(),
        "floor_db": floor_db(devices, *trial),
        "predicted_nmse_db": None,
        "predicted_shots_a_sum": None,
        "improvements": [],
        "checks": [asdict(made.get(name, Check(name, "skipped", "not run"))) for name in CHECKS],
        "unheard": [],
    }
