"""Why the server does not hear a radio: from the radios' read-back, and else from a probe."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from testbed.core.errors import BenchError
from testbed.core.units import from_db
from testbed.link import gain_advice
from testbed.link.probe import Arrival, Probed, probe
from testbed.link.shots import Shots
from testbed.link.state import LinkState
from testbed.link.unheard import Missing, NoSignal, TooWeak, faults_in, reports
from testbed.net.messages import SERVER_RADIO

Cause = Literal["read-back", "carrier", "reference", "gain", "timing", "no signal", "unknown"]

_CRYSTALS_PPM = 60.0
"""Two oscillators of 25 ppm, warming up, differ by no more."""
_LOCKED_TURNS = 5e-5
"""A fifth of a turn over a preamble."""
_AMPLE_SNR_DB = -10.0
"""Ranging finds a preamble at this SNR every time."""


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause
    text: str
    """A finding, a semicolon and a remedy."""
    proposed: gain_advice.Proposal = field(default_factory=dict)


@contextmanager
def explained(shots: Shots) -> Iterator[None]:
    """For start-up, where a radio that is not heard is the end: the probe upsets the others."""
    try:
        yield
    except NoSignal as silence:
        found = diagnose(shots, silence.radio)
        if _by_design(shots.link, found):
            raise TooWeak(silence.radio, f"{silence.finding}: {found.text}") from None
        raise NoSignal(silence.radio, silence.finding, found.text) from None
    except Missing as missing:
        found = diagnose(shots, missing.radio)
        if found.cause in ("timing", "no signal", "unknown"):  # Its preamble was heard, on time.
            raise
        finding = f"{shots.link.wiring.radios[missing.radio].label} keeps going missing"
        error = TooWeak if _by_design(shots.link, found) else Missing
        raise error(missing.radio, f"{finding}: {found.text}") from None


def diagnose(shots: Shots, radio: int) -> Diagnosis:
    link = shots.link
    try:
        told = reports(link, radio)
        if faults := faults_in(told):
            return Diagnosis("read-back", faults)
        probed = probe(shots, radio)
    except BenchError as error:
        return Diagnosis("unknown", f"the search for the cause ended early, as {error}")
    if not (arrival := probed.arrival):
        return _nothing(link, radio, probed, list(told))
    mistuned = of_offset(link, "a tone from it", arrival.offset_hz)
    faint = _faint(link, radio, probed, arrival, _AMPLE_SNR_DB)
    if mistuned and faint:
        return Diagnosis(mistuned.cause, f"{mistuned.text}; also, {faint.text}", faint.proposed)
    return mistuned or faint or _mistimed(link, radio, arrival)


def too_faint(shots: Shots, radio: int, needed_snr_db: float) -> Diagnosis | None:
    """For a radio that is heard. The probe tells its noise from its distortion."""
    probed = probe(shots, radio)
    if not probed.arrival:
        return None
    return _faint(shots.link, radio, probed, probed.arrival, needed_snr_db)


def of_offset(link: LinkState, what: str, offset_hz: float) -> Diagnosis | None:
    """Unless the bench's clock allows for it."""
    ppm = 1e6 * offset_hz / link.states[SERVER_RADIO].settings.carrier_hz
    finding = f"{what} arrives {offset_hz:+,.0f} Hz off"
    if abs(ppm) > _CRYSTALS_PPM:
        return Diagnosis(
            "carrier",
            f"{finding}, which is more than an oscillator's error, so it and the server are on "
            "different carriers; close any other program that tunes them, and check the frequency "
            "of their reference and any correction to it",
        )
    if link.config.bench.clock == "free" or abs(offset_hz) < _LOCKED_TURNS * link.sample_rate_hz:
        return None
    return Diagnosis(
        "reference",
        f"{finding} ({ppm:+.2f} ppm), so it or the server is off the shared reference; check the "
        "reference's cables and level, and that it was on before the radios, or set clock = 'free'",
    )


def _faint(
    link: LinkState, radio: int, probed: Probed, arrival: Arrival, needed_snr_db: float
) -> Diagnosis | None:
    floor, tx_gain_db = probed.as_set, link.states[radio].settings.tx_gain_db
    snr_db = arrival.level_db + tx_gain_db - floor.referred_db
    level_db = arrival.level_db + tx_gain_db + floor.gain_db
    step = link.states[SERVER_RADIO].capabilities.converter_step
    rounded_away = from_db(level_db) + floor.measured < step**2 / 2
    if snr_db >= needed_snr_db and not rounded_away:
        return None
    if _simulated(link):
        remedy, proposed = gain_advice.for_simulation(link, snr_db)
        finding = f"its link is too weak, at an SNR of {snr_db:.0f} dB"
        return Diagnosis("gain", f"{finding}; {remedy}", proposed)
    under = f"{abs(snr_db):.0f} dB {'under' if snr_db < 0 else 'over'} the noise"
    remedy, proposed = gain_advice.for_radios(link, radio, probed, arrival)
    finding = (
        f"there is too little gain, as at tx_gain_db = {tx_gain_db:g} and the server's rx_gain_db "
        f"= {floor.gain_db:g} it arrives at {level_db:.0f} dBFS, "
        f"{'under one step of the converter' if rounded_away else under}"
    )
    return Diagnosis("gain", f"{finding}; {remedy}", proposed)


def _mistimed(link: LinkState, radio: int, arrival: Arrival) -> Diagnosis:
    ends = [link.states[end].capabilities for end in (radio, SERVER_RADIO)]
    finding = "a tone from it arrives strongly and on its carrier"
    if arrival.late_s is not None and abs(arrival.late_s) * link.sample_rate_hz > 2048:
        when = "late" if arrival.late_s > 0 else "early"
        finding += f", but {1e3 * abs(arrival.late_s):.0f} ms {when}"
    if _simulated(link):
        remedy = "lessen the slips in simulation.faults, or simulation.echoes"
    elif any(end.timing == "ranged" for end in ends):
        remedy = (
            "a stream loses samples or holds more than it declares, so lower the sample rate, "
            "lighten the computer's load, and raise or remove options.kernel_buffers"
        )
    elif all(end.pps for end in ends):
        remedy = "check that every radio gets the same PPS, and that no other program sets its time"
    else:
        remedy = "check that no other program sets its time or the server's, and start again"
    return Diagnosis("timing", f"{finding}, so its timing is at fault; {remedy}")


def _nothing(link: LinkState, radio: int, probed: Probed, asked: list[str]) -> Diagnosis:
    if _simulated(link):
        snr_db = probed.reach_db
        remedy, _ = gain_advice.for_simulation(link, snr_db, at_least=True)
        finding = f"its link is too weak, at an SNR below {snr_db:.0f} dB"
        return Diagnosis("no signal", f"{finding}; {remedy}")
    tx_gain_db = link.states[radio].settings.tx_gain_db
    finding = (
        f"nor was a tone, at any time in the capture, within {link.sample_rate_hz / 2e3:.0f} kHz "
        f"of the carrier and down to {-probed.reach_db:.0f} dB under the noise, at tx_gain_db = "
        f"{tx_gain_db:g} and the server's rx_gain_db = {probed.best.gain_db:g}"
    )
    if asked:
        finding += f", and the read-back of {' and '.join(asked)} shows no fault"
    remedy = "check its cable and attenuators, and that they are on the ports that the bench uses"
    if tx_gain_db + 1 <= gain_advice.most_tx_gain_db(link, radio):
        remedy += f", and then raise its tx_gain_db towards {gain_advice.tx_limit(link, radio)}"
    return Diagnosis("no signal", f"{finding}; {remedy}")


def _by_design(link: LinkState, found: Diagnosis) -> bool:
    """Whether the experiment's link budget is the cause, and no radio can be at fault."""
    weak = found.cause in ("gain", "no signal")
    return weak and _simulated(link) and not link.config.bench.simulation.faults


def _simulated(link: LinkState) -> bool:
    return link.wiring.channel == "simulated"
