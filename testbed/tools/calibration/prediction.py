"""The error that a coherent sum would have, from the measured drift and latency.

With phase errors e_m against the phase that the server removes, N equal signals add with a relative
error of mean |exp(j e_m) - 1|^2. On a shared clock, e_m is the phase that a radio gains in a loop.
On free clocks it is what the frequency tracker did not foresee, so the tracker is replayed on the
measured phases, with its checks and its repeats.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import erf

from testbed.core.units import Array, amplitude, db, from_db
from testbed.link.causes import drift_remedy, of_distortion
from testbed.link.levels import leaks
from testbed.link.segments import TRACKING_GAIN
from testbed.link.state import LinkState
from testbed.modem.equalizer import LEAST_FLOOR, equalizers_for
from testbed.tools.calibration.drift import Steps, latencies_s, noise_variances, wrapped
from testbed.tools.calibration.raw_sounder import RawSounder
from testbed.tools.calibration.readings import Record

MAX_DRIFT_ERROR_DB = -10.0
MAX_STOP_CHANCE = 1e-3
"""For one shot, so that about four runs of 200 rounds in five finish at this limit."""
LINK_TEST_SPARES_DB = 6.0

_NOISE_SIGMAS = 4.0
_SURE_SIGMAS = 3.0
_REPLAY_STARTS = 8
_AMPLE_SNR = 1e4
_ROUNDING = 1e-20


@dataclass(frozen=True)
class Prediction:
    """Errors are powers, relative to the sum's; 0 where the noise hides them."""

    drift_error: float
    distortion: float
    """The radios' images, DC and the like."""
    repeat_chance: float
    """That a shot fails its check pilots."""
    stop_chance: float
    """That it does so on every repeat, which ends a run."""
    latency_s: float
    ripple: float = 0.0
    """What the channels' nulls leave, with the power that ``link-test`` has to spare."""
    tolerated: float = math.inf
    """The distortion that a payload's check allows."""

    @property
    def coherent_ok(self) -> bool:
        return self.holds_phase and self.distortion <= self.tolerated

    @property
    def holds_phase(self) -> bool:
        return db(self.drift_error) < MAX_DRIFT_ERROR_DB and self.stop_chance < MAX_STOP_CHANCE

    def nmse_db(self, devices: int, snr_db: float) -> float:
        """What ``link-test`` would measure."""
        return db(from_db(-snr_db) / devices + self.drift_error + self.distortion + self.ripple)

    def describe(self) -> dict[str, Any]:
        return {
            "coherent_ok": self.coherent_ok,
            "drift_error_db": db(self.drift_error) if self.drift_error else None,
            "distortion_db": db(self.distortion) if self.distortion else None,
            "repeat_chance": self.repeat_chance,
            "loop_latency_s": self.latency_s,
        }

    def finding(self) -> str:
        drift = f"{db(self.drift_error):.1f} dB" if self.drift_error else "less than the noise"
        return (
            f"over a loop of {1e3 * self.latency_s:.0f} ms, phase drift leaves an error of "
            f"{drift}, and {self.repeat_chance:.0%} of shots would fail their check"
        )


def what_would_work(link: LinkState, prediction: Prediction) -> tuple[str, str]:
    """Why a coherent sum fails, and the remedy."""
    problems = [] if prediction.holds_phase else [(prediction.finding(), drift_remedy(link))]
    if prediction.distortion > prediction.tolerated:
        cause, _, remedy = of_distortion(link, float(leaks(link).mean())).partition("; ")
        finding = f"pilots arrive distorted by {db(prediction.distortion):.0f} dB: {cause}"
        problems.append((finding, remedy))
    findings, remedies = zip(*problems, strict=True)
    return ", and ".join(findings), ", and ".join(remedies)


def predict(measured: list[tuple[RawSounder, Record]]) -> Prediction:
    """For all of a bench's radios, from records of some or all of them."""
    link = measured[0][0].link
    loops = [_Loop(sounder, record) for sounder, record in measured]
    weights = [loop.devices.sum() for loop in loops]
    probed = sum(len(sounder.radios) for sounder, _ in measured)
    passing = math.prod(loop.pass_chance() for loop in loops) ** (len(link.wiring.radios) / probed)
    latencies = [latencies_s(record, link.sample_rate_hz) for _, record in measured]
    return Prediction(
        drift_error=float(np.average([loop.error() for loop in loops], weights=weights)),
        distortion=float(np.average([loop.distortion() for loop in loops], weights=weights)),
        repeat_chance=1 - passing,
        stop_chance=(1 - passing) ** (link.modem.max_repeats + 1),
        latency_s=float(np.concatenate(latencies).mean()),
        ripple=float(np.average([loop.ripple() for loop in loops], weights=weights)),
        tolerated=link.modem.check_tolerance**2,
    )


class _Loop:
    """The loop from sounding to data, for the radios of one record."""

    def __init__(self, sounder: RawSounder, record: Record) -> None:
        link = sounder.link
        self._ofdm, self._modem = link.ofdm, link.modem
        self._tracked = link.config.bench.clock == "free"
        self._readings = [reading for stretch in record for reading in stretch]
        self._steps = [Steps.of(stretch, link.ofdm) for stretch in record]
        self.devices = np.array([len(link.wiring.radios[k].devices) for k in sounder.radios])
        self._shares = shares = self.devices / self.devices.sum()
        own = noise_variances(record, link.ofdm, self._tracked)
        self._noise = own * (1 - 2 * shares) + own @ shares**2
        self._limits = np.maximum(link.modem.check_tolerance, _NOISE_SIGMAS * np.sqrt(self._noise))
        surprises = [steps.surprises_rad(self._tracked) for steps in self._steps]
        self._first_tries = self._misalignments(np.concatenate(surprises))

    def error(self) -> float:
        kept = [
            powers
            for steps in self._steps
            for way in (steps, steps.reversed())
            for start in range(_REPLAY_STARTS)
            for powers in self._replay(way, start)
        ]
        powers = np.mean(kept or self._first_tries**2 - self._noise, axis=0)
        error = float(powers @ self._shares)
        return error if error > _ROUNDING else 0.0

    def pass_chance(self) -> float:
        """Errors are taken as Gaussian, and drift counts only where it stands clear of noise."""
        powers = np.mean(self._first_tries**2, axis=0)
        noise = self._noise * (1 + _SURE_SIGMAS * math.sqrt(2 / len(self._first_tries)))
        return float(np.prod(erf(self._limits / np.sqrt(2 * np.maximum(powers - noise, 1e-12)))))

    def distortion(self) -> float:
        """Strong links show it best, so they count most; what noise could be is left out."""
        values = np.array([reading.distortions for reading in self._readings])
        snrs = np.mean([reading.snrs for reading in self._readings], axis=0)
        means = np.average(values, axis=1, weights=np.minimum(snrs, _AMPLE_SNR) ** 2)
        unsure = means.std(ddof=1) / math.sqrt(len(means))
        return float(means.mean()) if means.mean() > _SURE_SIGMAS * unsure else 0.0

    def ripple(self) -> float:
        shapes = self._readings[-1].shapes
        needed = np.sqrt(np.mean(np.abs(shapes) ** 2, axis=1)) / amplitude(LINK_TEST_SPARES_DB)
        floors = np.full(len(shapes), LEAST_FLOOR)
        return float(equalizers_for(shapes, needed, floors).ripple @ self._shares)

    def _misalignments(self, phases_rad: Array) -> Array:
        """|exp(j e_m) - 1|, once the server has removed the common phase."""
        arriving = np.exp(1j * phases_rad)
        return np.abs(arriving - np.exp(1j * np.angle(arriving @ self._shares))[..., None])

    def _replay(self, steps: Steps, start: int) -> Iterator[Array]:
        """The squared misalignments of the shots that would be kept, less the readings' noise.

        Every shot takes one reading. A settled tracker of gain g passes 1 / (2 - g) of the noise
        that a fresh frequency estimate does.
        """
        frequencies = np.zeros(len(self.devices))
        index, failures, afresh = start, 0, self._tracked
        while index + 2 * afresh < len(steps.turns):
            noise = self._noise / (2 - TRACKING_GAIN if self._tracked and not afresh else 1)
            if afresh:
                frequencies = steps.turns[index] / steps.samples[index]
                index += 2
            gained = wrapped(steps.turns[index] - frequencies * steps.samples[index])
            errors = self._misalignments(math.tau * gained)
            failed = bool((errors > self._limits).any())
            afresh = failed and failures < self._modem.max_repeats and self._tracked
            if failed and failures < self._modem.max_repeats:
                failures += 1
            else:
                failures = 0
                yield errors**2 - noise
            if self._tracked and not failed:
                frequencies = frequencies + TRACKING_GAIN * gained / steps.samples[index]
            index += 2
