"""Ranging: one radio sends a preamble, and the server finds its delay and frequency offset."""

import math
from dataclasses import dataclass
from functools import partial

from testbed.core.errors import BenchError
from testbed.link.alignment import Alignment
from testbed.link.shots import LATE_REMEDY, Attempts, Shots
from testbed.link.state import LinkState
from testbed.link.tracking import tracks_frequency
from testbed.modem.ofdm import Placement
from testbed.modem.preamble import PREAMBLE_SAMPLES, Detection
from testbed.net import messages as m

_MIN_SEARCH_SAMPLES = PREAMBLE_SAMPLES
_BACK_OFF = 0.25
_FREQUENCY_STEP_HZ = 30.0
"""A preamble is good to about 10 Hz, so a smaller difference does not replace what was tracked."""


@dataclass(frozen=True)
class Range:
    link_gain: float
    noise_power: float


class NotHeard(BenchError):
    def __init__(self, radio: int, message: str) -> None:
        super().__init__(message)
        self.radio = radio


class Ranger:
    def __init__(self, shots: Shots) -> None:
        self._shots = shots
        self._link = shots.link
        self.amplitudes = [1.0] * len(shots.link.wiring.radios)

    def restore(self, amplitudes: list[float]) -> None:
        self.amplitudes = amplitudes

    def finds(self, radio: int, repeats: int) -> bool:
        try:
            self.range(radio, repeats)
        except NotHeard:
            return False
        return True

    def range(self, radio: int, repeats: int | None = None) -> Range:
        """Find a radio afresh and set its alignment."""
        shots, link = self._shots, self._link
        wired = link.wiring.radios[radio]
        attempts = Attempts(shots, "ranging", repeats, partial(NotHeard, radio))
        while True:
            guess, search = search_window(link, radio)
            part = m.Part(wired.devices[0], 0, self.amplitudes[radio])
            frame = m.RangingFrame(PREAMBLE_SAMPLES + 2 * search, link.config.bench.clock == "free")
            fired = shots.fire("ranging", 0, None, frame, _Preamble(radio, part, guess + search))
            found = fired.heard.detection
            if fired.trouble:
                attempts.failed(fired.trouble, LATE_REMEDY)
            elif fired.clipped:
                self.amplitudes[radio] *= _BACK_OFF
                attempts.failed([f"{fired.clipped[0]} clipped"], "lower the gains, or attenuate")
            elif found is None:
                attempts.failed(
                    [f"{wired.label} was not heard"],
                    "check its cable, gains and clock; a link below about -15 dB SNR "
                    "(-6 dB on free clocks) is only for the ideal bench",
                )
            else:
                break

        link.note_echoes({radio: fired.heard.profile})
        middle = fired.tick + search + PREAMBLE_SAMPLES // 2
        offset = guess - (found.start - search if "timing" in link.modem.corrections else 0)
        turns = link.alignments[radio].turns_per_sample
        step_hz = abs(found.turns_per_sample - turns) * link.sample_rate_hz
        if tracks_frequency(link) and (not turns or step_hz > _FREQUENCY_STEP_HZ):
            turns = found.turns_per_sample
        link.align(
            radio, Alignment(link.alignments[radio].carrier_turns_per_sample, middle, offset, turns)
        )
        gain = _gain_of_all_paths(link, found, fired.heard.noise_power)
        return Range(gain / part.amplitude, fired.heard.noise_power)


def _gain_of_all_paths(link: LinkState, found: Detection, noise_power: float) -> float:
    """A detection has the strongest path's. The window's power has all, if noise lets it show."""
    sent = link.ofdm.full_power**2 * link.ofdm.width / link.ofdm.fft_size
    power = found.gain**2 / found.match - noise_power / sent
    return math.sqrt(power) if power * sent > noise_power else found.gain


def search_window(link: LinkState, radio: int) -> tuple[int, int]:
    """A guess of the radio's tick minus the server's, and how far to search around it."""
    before = link.now(m.SERVER_RADIO).rx
    own = link.now(radio).tx
    after = link.now(m.SERVER_RADIO).rx
    guess = own - (before + after) // 2
    ends = [link.states[index].capabilities for index in (radio, m.SERVER_RADIO)]
    if all(end.timing == "timed" and end.clock == "shared" for end in ends):
        seconds = round(guess / link.sample_rate_hz)
        return round(seconds * link.sample_rate_hz), _MIN_SEARCH_SAMPLES
    unsure = sum(end.tick_uncertainty_s for end in ends) * link.sample_rate_hz
    return guess, _MIN_SEARCH_SAMPLES + math.ceil(unsure + (after - before) / 2)


@dataclass(frozen=True)
class _Preamble:
    radio: int
    part: m.Part
    ticks_after_capture: int

    def __call__(self, tick: int) -> list[m.Burst]:
        return [m.Burst(self.radio, Placement(tick + self.ticks_after_capture), [self.part])]
