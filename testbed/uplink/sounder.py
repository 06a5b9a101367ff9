"""Learning the channel from pilots: average gains at the start, and responses in each round."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.control import messages as m
from testbed.core.radio import OverlayLevels, Purpose
from testbed.core.units import Array, amplitude
from testbed.modem.sounding import HEARD_SNR, Estimates
from testbed.schemes.fading_law import exceedance
from testbed.uplink.ranging import Ranger, tracks_frequency
from testbed.uplink.shots import LATE_REMEDY, Attempts, Shots

_SURVEY_SYMBOLS = 16
_FADE_MARGIN = amplitude(10)
_IMPLAUSIBLE = 1e-3
_NUDGE_SAMPLES = 0.5


@dataclass(frozen=True)
class Sounding:
    estimates: Estimates
    ticks: Array
    """The middle of each device's slot."""


class Sounder:
    def __init__(self, shots: Shots, rician_k: float) -> None:
        self._shots = shots
        self._ranger = Ranger(shots)
        self._rician_k = rician_k
        devices = len(shots.radio_of)
        self.mean_reach = np.zeros(devices)
        """Each device's amplitude at the server, at full power and without fading."""
        self.noise_power = 0.0
        self.pilot_level = 0.0
        """The amplitude at which pilots should arrive."""
        self._amplitudes = np.ones(devices)
        self._fade_odds = np.ones(devices)
        self._last: Sounding | None = None

    def survey(self) -> None:
        """Range every radio, measure the average gains and the noise, and set the pilots' power."""
        shots = self._shots
        ranges = [self._ranger.range(radio) for radio in range(len(shots.wiring.radios))]
        if shots.wiring.channel == "overlay":
            weakest = min(one.link_gain for one in ranges)
            noise_power = float(np.median([one.noise_power for one in ranges]))
            gains = dict(enumerate(one.link_gain for one in ranges)) | {m.SERVER_RADIO: weakest}
            level = m.Level(
                {k: OverlayLevels(gain, weakest, noise_power) for k, gain in gains.items()}
            )
            shots.tell_all(level)
        for _ in range(2):  # At full power, and again at the power that the first one suggests.
            estimates = self._measure("survey", 0, _SURVEY_SYMBOLS).estimates
            self.mean_reach, self.noise_power = estimates.reach, estimates.noise_power
            wanted = math.sqrt(self.noise_power) * amplitude(shots.modem.pilot_snr_db)
            self.pilot_level = min(wanted, shots.ofdm.full_power / 2)
            self._amplitudes = np.minimum(self.pilot_level / self.mean_reach, 1.0)
        self.refine_frequencies()

    def refine_frequencies(self) -> None:
        """On free clocks, take the offsets from the phase slope across two soundings."""
        shots = self._shots
        if not tracks_frequency(shots):
            return
        first = self._measure("survey", 0, shots.modem.sounding_symbols)
        self._last = None
        second = self._measure("survey", 0, shots.modem.sounding_symbols)
        products = np.sum(second.estimates.responses * first.estimates.responses.conj(), axis=1)
        for alignment, radio in zip(shots.alignments, shots.wiring.radios, strict=True):
            turns = float(np.angle(products[radio.devices].sum())) / math.tau
            elapsed = second.ticks[0] - first.ticks[0]
            alignment.adjust(int(second.ticks[0]), turns=turns / elapsed)

    def sound(self, round_index: int) -> Sounding:
        return self._measure("sounding", round_index, self._shots.modem.sounding_symbols)

    def _measure(self, purpose: Purpose, round_index: int, symbols: int) -> Sounding:
        """Sound all devices. Radios that have gone missing are ranged again first."""
        shots = self._shots
        attempts = Attempts(shots, purpose)
        found_again: set[int] = set()
        slot_samples = symbols * shots.ofdm.symbol_samples
        while True:
            self._follow_delays()
            frame = m.SoundingFrame(symbols, self._amplitudes)
            parts = [m.Part(k, k, float(size)) for k, size in enumerate(self._amplitudes)]
            level = float(np.max(self._amplitudes * self.mean_reach)) or None
            if level and purpose == "sounding" and not math.isinf(self._rician_k):
                level *= _FADE_MARGIN
            bursts = shots.aligned_bursts(parts, slot_samples)
            fired = shots.fire(purpose, round_index, level, frame, bursts)
            estimates = fired.heard.estimates
            if fired.trouble:
                attempts.failed(fired.trouble, LATE_REMEDY)
            elif fired.clipped:
                self._amplitudes = self._amplitudes / 2
                attempts.failed([f"{fired.clipped[0]} clipped"], "lower the gains, or attenuate")
            elif lost := self._lost_radios(estimates, purpose == "sounding", found_again):
                attempts.failed(
                    [f"{shots.wiring.radios[radio].label} went missing" for radio in lost],
                    "check that radio's stream and clock, and that the link is not too weak",
                )
                for radio in lost:
                    self._ranger.range(radio)
                found_again.update(lost)
            else:
                ticks = fired.tick + slot_samples * (np.arange(len(parts)) + 1.5)
                self._last = Sounding(estimates, ticks)
                return self._last

    def _lost_radios(self, estimates: Estimates, faded: bool, found_again: set[int]) -> list[int]:
        """Radios that slipped far, or whose silence is too unlikely to be a run of deep fades."""
        shots = self._shots
        heard = estimates.heard > 0
        missing = ~heard
        if faded and not math.isinf(self._rician_k):
            elements = shots.modem.sounding_symbols * shots.ofdm.width
            audible = math.sqrt(HEARD_SNR * estimates.noise_power / elements)
            odds = 1 - exceedance(audible / (self._amplitudes * self.mean_reach), self._rician_k)
            excused = np.isin(shots.radio_of, list(found_again))
            self._fade_odds = np.where(heard | excused, 1.0, self._fade_odds * odds)
            missing = self._fade_odds < _IMPLAUSIBLE
        far = np.abs(estimates.delays_samples) > shots.ofdm.prefix / 4
        far &= heard & ("timing" in shots.modem.corrections)
        return [
            index
            for index, radio in enumerate(shots.wiring.radios)
            if far[radio.devices].any()
            or (missing[radio.devices].any() and not (faded and heard[radio.devices].any()))
        ]

    def _follow_delays(self) -> None:
        """Move each radio by the delay that its best-heard device showed in the last sounding."""
        shots, last, self._last = self._shots, self._last, None
        if last is None or "timing" not in shots.modem.corrections:
            return
        strengths = last.estimates.reach * self._amplitudes
        for alignment, radio in zip(shots.alignments, shots.wiring.radios, strict=True):
            best = max(radio.devices, key=strengths.__getitem__)
            delay = float(last.estimates.delays_samples[best])
            if strengths[best] and abs(delay) > _NUDGE_SAMPLES:
                alignment.adjust(int(last.ticks[best]), delay_samples=delay)
