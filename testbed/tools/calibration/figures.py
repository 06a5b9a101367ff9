"""From a record of readings to calibration figures, each with its standard error."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from testbed.core.config.deployment import path_gains
from testbed.core.units import Array, db
from testbed.link.levels import Scale
from testbed.tools.calibration.drift import Steps, latencies_s, noise_variances
from testbed.tools.calibration.paths import fit_paths
from testbed.tools.calibration.raw_sounder import RawSounder
from testbed.tools.calibration.readings import Reading, Record

Figures = dict[str, Any]

RECENT = 8
"""Readings for what drifts: few enough that a straight line fits them."""
DB_PER_NEPER = 20 / math.log(10)
_PLUTO_REFERENCE_HZ = 40_000_000
_ROUNDING_HZ = math.sqrt(1 / 12)


def figure(value: float, uncertainty: float) -> dict[str, float]:
    return {"value": float(value), "uncertainty": float(uncertainty)}


def root_of(power: float, uncertainty: float) -> dict[str, float]:
    """Noise may have made the power negative."""
    root = math.sqrt(max(power, 0))
    return figure(root, math.sqrt(root**2 + uncertainty) - root)


def mean_of(values: Array) -> dict[str, float]:
    return figure(values.mean(), values.std(ddof=1) / math.sqrt(len(values)))


@dataclass(frozen=True)
class Track:
    """One radio's part of a record."""

    sounder: RawSounder
    record: Record
    slot: int

    @property
    def radio(self) -> int:
        return self.sounder.radios[self.slot]

    def oscillator(self) -> Figures:
        """Against the server's. A Pluto's synthesizers divide by ``xo_correction``, so one whose
        carrier is high by e needs its present value times 1 + e."""
        link, state = self.sounder.link, self.sounder.link.states[self.radio]
        offset, unsure = self._latest("turns_per_sample")
        per_turn = link.sample_rate_hz / state.settings.carrier_hz
        figures: Figures = {
            "error_ppm": figure(1e6 * offset * per_turn, 1e6 * unsure * per_turn),
            "offset_hz": figure(offset * link.sample_rate_hz, unsure * link.sample_rate_hz),
            "at_tick": int(self.record[-1][-1].ticks[self.slot]),
        }
        if link.config.bench.clock == "free":
            present_hz = state.capabilities.reference_hz or _PLUTO_REFERENCE_HZ
            corrected_hz = round(present_hz * (1 + offset * per_turn))
            unsure_hz = math.hypot(present_hz * unsure * per_turn, _ROUNDING_HZ)
            figures["xo_correction_hz"] = figure(corrected_hz, unsure_hz)
        return figures

    def link(self) -> Figures:
        """Timed radios count alike but for whole seconds. Between ranged ones, the delay includes
        the offset between their streams."""
        link = self.sounder.link
        delay, unsure = self._latest("delays_samples")
        if link.states[self.radio].capabilities.timing == "timed":
            delay = math.remainder(delay, link.sample_rate_hz)
        readings = [reading for stretch in self.record for reading in stretch]
        amplitude = self.sounder.amplitudes[self.radio]
        experiment, nominal = link.config.experiment, {}
        if link.wiring.channel == "simulated" and not experiment.array:
            reach = Scale.of(link).per_gain * link.trims[self.radio] / link.ofdm.full_power
            nominal["nominal_gain_db"] = db(reach**2 * path_gains(experiment)[self.radio])
        return nominal | {
            "delay_samples": figure(delay, unsure),
            "at_tick": int(self.record[-1][-1].ticks[self.slot]),
            "gain_db": mean_of(20 * np.log10(self._column(readings, "gains"))),
            "snr_db": mean_of(10 * np.log10(self._column(readings, "snrs") / amplitude**2)),
        }

    def echoes(self) -> Figures:
        """Every path, with its share of the link's mean power."""
        link = self.sounder.link
        shapes = [reading.raw_shapes[self.slot] for stretch in self.record for reading in stretch]
        paths = fit_paths(link.ofdm, np.array(shapes))
        return {
            "delays_s": (paths.delays_samples / link.sample_rate_hz).tolist(),
            "powers_db": [db(power) for power in paths.powers],
        }

    def drift(self) -> Figures:
        """The phase that a loop adds, on free clocks past an earlier frequency; and its course."""
        link = self.sounder.link
        tracked = link.config.bench.clock == "free"
        steps = [Steps.of(stretch, link.ofdm) for stretch in self.record]
        surprises = np.concatenate([one.surprises_rad(tracked)[:, self.slot] for one in steps])
        power = float(np.mean(surprises**2))
        noise = noise_variances(self.record, link.ofdm, tracked)[self.slot]
        rms = root_of(power - noise, power * math.sqrt(2 / len(surprises)))
        readings = [reading for stretch in self.record for reading in stretch]
        times_s = self._column(readings, "ticks") / link.sample_rate_hz
        offsets_hz = self._column(readings, "turns_per_sample") * link.sample_rate_hz
        (slope, _), covariance = np.polyfit(times_s - times_s[0], offsets_hz, 1, cov=True)

        longest = max(steps, key=lambda one: len(one.turns))
        turns, samples = longest.turns[:, self.slot], longest.samples[:, self.slot]
        unsteady = np.cumsum(np.r_[0, turns - samples * turns.sum() / samples.sum()])
        return {
            "phase_per_loop_deg": {name: math.degrees(value) for name, value in rms.items()},
            "frequency_hz_per_s": figure(slope, math.sqrt(covariance[0, 0])),
            "curve": {
                "time_s": (np.cumsum(np.r_[0, samples]) / link.sample_rate_hz).round(4).tolist(),
                "phase_deg": (360 * unsteady).round(2).tolist(),
            },
        }

    def _column(self, readings: list[Reading], name: str) -> Array:
        return np.array([getattr(reading, name)[self.slot] for reading in readings], float)

    def _latest(self, name: str) -> tuple[float, float]:
        """A line through the last readings, at the very last; and its standard error there."""
        readings = self.record[-1][-RECENT:]
        ticks, values = self._column(readings, "ticks"), self._column(readings, name)
        times = (ticks - ticks[-1]) / (ticks[-1] - ticks[0])
        (_, change), covariance = np.polyfit(times, values - values[-1], 1, cov=True)
        return values[-1] + change, math.sqrt(covariance[1, 1])


def receive_channels(tracks: list[Track]) -> Figures:
    """Each channel against the first, for the signal of the strongest radio."""
    track = max(tracks, key=lambda one: one.record[-1][-1].snrs[one.slot])
    ratios = np.array([one.channels[:, track.slot] for part in track.record for one in part]).T
    phases = []
    for row in ratios:
        spread = mean_of(np.angle(row * row.sum().conj(), deg=True))
        phases.append(figure(np.angle(row.sum(), deg=True), spread["uncertainty"]))
    gains = [mean_of(20 * np.log10(np.abs(row))) for row in ratios]
    return {"from_radio": track.radio, "phase_deg": phases, "gain_db": gains}


def latency(records: list[Record], sample_rate_hz: float) -> Figures:
    loops_s = np.concatenate([latencies_s(record, sample_rate_hz) for record in records])
    return {
        "mean_s": mean_of(loops_s),
        "longest_s": float(loops_s.max()),
        "loops_s": loops_s.tolist(),
    }
