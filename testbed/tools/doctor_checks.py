"""The doctor's checks of software, calibration, clocks and levels: a finding and a remedy each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from testbed.core.config.bench import Bench
from testbed.core.errors import BenchError, InputError
from testbed.core.units import db
from testbed.drivers.host import find_interpreter
from testbed.drivers.pluto_address import over_usb
from testbed.link.causes import steering
from testbed.link.diagnosis import of_offset, too_faint
from testbed.link.gain_advice import PROPOSED_SNR_DB
from testbed.link.shots import Shots
from testbed.link.state import LinkState
from testbed.records.run_folder import versions
from testbed.tools.calibration.figures import Track
from testbed.tools.calibration.prediction import LINK_TEST_SPARES_DB, Measured
from testbed.tools.calibration.raw_sounder import CLIPPED_REMEDY, RawSounder
from testbed.tools.calibration.store import Store, apply_stored

_BLOCKS = {"pluto": "iio", "usrp": "uhd"}
_UNLOCKED_ABOVE_HZ = 1.0
_SURE_SIGMAS = 10.0
"""Wide, since the standard error itself comes from only eight readings."""
_RELOCK = "check the reference's cables and level, or set clock = 'free'"
_PEAKS_DB = 9.0
"""OFDM at an rms this far below full scale clips about one sample in 10,000."""
_LEAST_SNR_DB = 0.0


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


def software(bench: Bench) -> Check:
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


def calibration(link: LinkState) -> Check:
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


def locks(link: LinkState, measured: Measured, tracked_as_free: bool) -> Check:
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
        finding = f"clock = 'shared', but {label} is {offset_hz:+.1f} Hz from the server"
        if of_offset(link, label, offset_hz):
            return Check("locks", "failed", finding, _RELOCK)
        if abs(offset_hz) > _UNLOCKED_ABOVE_HZ + _SURE_SIGMAS * unsure_hz:
            return _unlocked(link, finding)
    if tracked_as_free:
        return _unlocked(link, "clock = 'shared', but a radio's frequency wanders")
    return Check("locks", "ok", "no radio's carrier differs from the server's")


def _unlocked(link: LinkState, finding: str) -> Check:
    remedy = f"{cause}, so set clock = 'free'" if (cause := steering(link)) else _RELOCK
    return Check("locks", "warning", f"{finding}, and is tracked as a free one", remedy)


def headroom(link: LinkState, sounders: list[RawSounder]) -> Check:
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
    snr_db = _snr_db(link, found[weakest].match)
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
            if link.config.asked_snr_db is not None:
                remedy = "raise link.snr_db"
        return Check("headroom", "warning", finding, remedy)
    return Check("headroom", "ok", finding)


def weakest_link(shots: Shots, sounders: list[RawSounder], snr_db: float) -> Check | None:
    """If a physical radio is heard, but too faintly for sums at this SNR. It probes that radio."""
    link, needed_db = shots.link, min(snr_db + LINK_TEST_SPARES_DB, PROPOSED_SNR_DB)
    matches = {radio: one.match for sounder in sounders for radio, one in sounder.found.items()}
    if link.wiring.channel == "simulated" or not matches:
        return None
    radio = min(matches, key=lambda one: matches[one])
    if _snr_db(link, matches[radio]) >= needed_db:
        return None
    if not (faint := too_faint(shots, radio, needed_db)):
        return None
    finding, _, remedy = faint.text.partition("; ")
    who = link.wiring.radios[radio].label
    return Check("headroom", "warning", f"for a sum at {snr_db:g} dB from {who}, {finding}", remedy)


def _snr_db(link: LinkState, match: float) -> float:
    """Of a preamble, on the subcarriers that it uses. Distortion counts as noise."""
    return db(match / max(1 - match, 1e-6) * link.ofdm.fft_size / link.ofdm.width)
