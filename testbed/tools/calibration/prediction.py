"""The error that a coherent sum would have, and the changes that would lessen it.

Drift comes from what the link's tracker has learnt of the oscillators and the loop, through a
forecast. The radios' distortion and the channels' nulls come from a record of raw soundings.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from testbed.core.config.bench import Modem
from testbed.core.units import amplitude, db, from_db
from testbed.link.causes import drift_remedy, loop_setting, of_distortion
from testbed.link.compression import remedy_for
from testbed.link.kalman import DRIFT, PHASE
from testbed.link.levels import leaks
from testbed.link.radio_uplink import RadioUplink
from testbed.link.rephasing import rephases
from testbed.link.state import LinkState
from testbed.modem.equalizer import LEAST_FLOOR, equalizers_for
from testbed.modem.payload import Scrambler
from testbed.modem.sounding import HEARD_SNR
from testbed.tools.calibration.forecast import Case, Forecast, forecast
from testbed.tools.calibration.raw_sounder import RawSounder
from testbed.tools.calibration.readings import Record

MAX_DRIFT_ERROR_DB = -10.0
MAX_STOP_CHANCE = 1e-3
"""For one shot, so that about four runs of 200 rounds in five finish at this limit."""
LINK_TEST_SPARES_DB = 6.0
LINK_TEST_SYMBOLS = 3925

_SURE_SIGMAS = 3.0
_AMPLE_SNR = 1e4
_LINE_SUBCARRIERS = 2
_WORTH_IT = from_db(0.3)

Measured = list[tuple[RawSounder, Record]]


@dataclass(frozen=True)
class Flaws:
    """Powers, relative to the sum's; 0 where the noise hides them."""

    distortion: float = 0.0
    """The radios' images, DC and the like."""
    leak: float = 0.0
    """The part of that which is DC, and so does not fall with a sender's power."""
    ripple: float = 0.0
    """What the channels' nulls leave, with the power that ``link-test`` has to spare."""
    folded: float = 0.0
    """The most of any radio's band that its carrier's offset folds over."""
    compression: float = 0.0
    """The part of the distortion which is that."""

    @classmethod
    def of(cls, measured: Measured) -> "Flaws":
        """For all of a bench's radios, from records of some or all of them."""
        if not measured:
            return cls()
        each = [(*_distortion(record), _ripple(record)) for _, record in measured]
        weights = [len(sounder.radios) for sounder, _ in measured]
        distortion, leak, ripple = np.average(each, axis=0, weights=weights).tolist()
        # What is folded arrives at a phase that changes from shot to shot.
        echoes = measured[0][0].link.echoes
        distortion += 2 * float(np.mean([one.folded for one in echoes.profiles.values()]))
        bent = np.mean([one.compression for _, record in measured for one in record[-1]])
        return cls(distortion, leak, ripple, echoes.folded, float(bent))

    def exceed(self, modem: Modem) -> bool:
        """What a payload's check allows, or one device's."""
        return self.distortion > modem.check_tolerance**2 or 3 * self.folded > modem.check_tolerance


@dataclass(frozen=True)
class Prediction:
    """For the experiment that the bench was opened with."""

    case: Case
    drift: Forecast
    flaws: Flaws

    @classmethod
    def of(cls, uplink: RadioUplink, flaws: Flaws) -> "Prediction":
        """Call it after the survey, and some practice."""
        link, sounder, tracker = uplink.link, uplink.sounder, uplink.sounder.tracker
        per_symbol = link.config.experiment.link.values_per_symbol
        # A device sends only in rounds in which it is heard.
        least = 2 * HEARD_SNR / (link.modem.sounding_symbols * link.ofdm.width)
        snrs = np.minimum(sounder.mean_reach, sounder.pilot_level) ** 2 / sounder.noise_power
        case = Case(
            link.modem,
            link.ofdm,
            link.sample_rate_hz,
            tracker.carriers.levels,
            tracker.carriers.own_share,
            np.diagonal(tracker.carriers.latest.spread, axis1=1, axis2=2),
            tracker.likely_loops_s,
            np.array(link.radio_of),
            np.maximum(snrs, least),
            Scrambler.symbols_for(link.ofdm.width, link.config.dimension, per_symbol, spare=True),
            per_symbol == 1,
            sounder.combs.length,
            rephases(uplink.shots, sounder),
        )
        return cls(case, forecast(case), flaws)

    @property
    def holds_phase(self) -> bool:
        drift = self.drift
        return db(drift.first_error) < MAX_DRIFT_ERROR_DB and drift.stop_chance < MAX_STOP_CHANCE

    @property
    def coherent_ok(self) -> bool:
        return self.holds_phase and not self.flaws.exceed(self.case.modem)

    def describe(self) -> dict[str, Any]:
        distortion = self.flaws.distortion
        return {
            "coherent_ok": self.coherent_ok,
            "drift_error_db": db(self.drift.first_error),
            "distortion_db": db(distortion) if distortion else None,
            "repeat_chance": self.drift.repeat_chance,
            "loop_latency_s": float(self.case.loops_s.mean()),
        }

    def finding(self) -> str:
        return (
            f"over a loop of {1e3 * self.case.loops_s.mean():.0f} ms, phase drift leaves an error "
            f"of {db(self.drift.first_error):.1f} dB, and {self.drift.repeat_chance:.0%} of shots "
            "would fail their check"
        ) + f", {self.drift.stop_chance:.1%} on every repeat" * bool(self.drift.stop_chance)

    def of_link_test(self, link: LinkState, snr_db: float, values_per_symbol: int) -> "Prediction":
        """DC weighs more in it: its devices have power to spare, and an overlay leaves room for
        all of them to add in phase."""
        case = replace(
            self.case,
            snrs=np.full(len(self.case.snrs), from_db(snr_db)),
            symbols=Scrambler.symbols_for(self.case.ofdm.width, LINK_TEST_SYMBOLS, 1, spare=True),
            real=values_per_symbol == 1,
        )
        under_full_power = from_db(LINK_TEST_SPARES_DB)
        if link.wiring.channel == "overlay":
            under_full_power = len(link.wiring.radios) * len(link.radio_of)
        more = self.flaws.leak * (under_full_power - 1)
        flaws = replace(self.flaws, distortion=self.flaws.distortion + more)
        return Prediction(case, forecast(case), flaws)

    @property
    def nmse(self) -> float:
        """For devices that all arrive at their pilots' level. Real values have half the noise."""
        noise = 1 / float(self.case.snrs.sum()) + self.flaws.distortion
        white = noise * self.drift.noise_gain + self.flaws.ripple
        return white / (1 + self.case.real) + self.drift.error

    def improvements(self, link: LinkState) -> list[dict[str, Any]]:
        """The most helpful first. Fewer repeats count as much as less error."""
        found = [
            (other.nmse * other.drift.shots, change, other) for change, other in self._changed(link)
        ]
        return [
            {"change": change, "nmse_db": db(other.nmse), "shots_a_sum": other.drift.shots}
            for cost, change, other in sorted(found, key=lambda one: one[0])
            if cost * _WORTH_IT < self.nmse * self.drift.shots
        ]

    def _changed(self, link: LinkState) -> Iterator[tuple[str, "Prediction"]]:
        case = self.case
        cases = {f"half the loop ({loop_setting(link)})": replace(case, loops_s=case.loops_s / 2)}
        if not case.real:
            cases["one value a symbol (link.values_per_symbol = 1)"] = replace(case, real=True)
        if case.levels[:, DRIFT].any():
            walks = case.levels * (np.arange(3) == PHASE)
            cases["one reference for all radios (clock = 'shared')"] = replace(
                case, levels=walks, variances=0 * case.variances, rephases=False
            )
        for change, other in cases.items():
            yield change, Prediction(other, forecast(other), self.flaws)
        if self.flaws.distortion and not link.corrections:
            clean = replace(self.flaws, distortion=0.0)
            yield "no images or DC (`testbed calibrate --step iq`)", replace(self, flaws=clean)


def what_would_work(link: LinkState, prediction: Prediction) -> tuple[str, str]:
    """Why a coherent sum fails, and the remedy."""
    problems = [] if prediction.holds_phase else [(prediction.finding(), drift_remedy(link))]
    if prediction.flaws.exceed(link.modem):
        problems.append(why_distorted(link, prediction.flaws))
    findings, remedies = zip(*problems, strict=True)
    return ", and ".join(findings), ", and ".join(remedies)


def why_distorted(link: LinkState, flaws: Flaws) -> tuple[str, str]:
    found = of_distortion(link, float(leaks(link).mean()))
    found = remedy_for(found, flaws.compression, link.modem.check_tolerance)
    cause, _, remedy = found.partition("; ")
    return f"pilots arrive distorted by {db(flaws.distortion):.0f} dB: {cause}", remedy


def _distortion(record: Record) -> tuple[float, float]:
    """All of it, and what of it lies in one line. Strong links show it best, so they count most;
    what noise could be is left out."""
    readings = [reading for stretch in record for reading in stretch]
    values = np.array([reading.distortions for reading in readings])
    weights = np.minimum(np.mean([reading.snrs for reading in readings], axis=0), _AMPLE_SNR) ** 2
    means = np.average(values.mean(axis=-1), axis=1, weights=weights)
    if means.mean() <= _SURE_SIGMAS * means.std(ddof=1) / math.sqrt(len(means)):
        return 0.0, 0.0
    spectra = values.mean(axis=0)
    spectra -= np.median(spectra, axis=-1, keepdims=True)
    lines = np.sort(spectra, axis=-1)[:, -_LINE_SUBCARRIERS:].sum(axis=-1) / spectra.shape[-1]
    return float(means.mean()), float(min(np.average(lines, weights=weights), means.mean()))


def _ripple(record: Record) -> float:
    shapes = record[-1][-1].shapes
    needed = np.sqrt(np.mean(np.abs(shapes) ** 2, axis=1)) / amplitude(LINK_TEST_SPARES_DB)
    return float(equalizers_for(shapes, needed, np.full(len(shapes), LEAST_FLOOR)).ripple.mean())
