"""Ranging: one radio sends a preamble, and the server finds its delay and frequency offset."""

import math
from dataclasses import dataclass, replace
from functools import partial

from testbed.link.interference import Patience
from testbed.link.search import search_window
from testbed.link.shots import LATE_REMEDY, SERVER_LABEL, Attempts, Fired, Shots
from testbed.link.state import LinkState
from testbed.link.tracking import Tracker
from testbed.link.unheard import NoSignal, NotHeard, faults_in, reports
from testbed.modem.ofdm import Placement
from testbed.modem.preamble import PREAMBLE_SAMPLES, Detection
from testbed.net import messages as m

_BACK_OFF = 0.25
_MOST_BLANKED = 0.4
"""With more of a preamble gone, its echoes drown in the error of the gaps."""
_RAISED_NOISE = 4.0
_CLEAR_OF_CLIPPING = 0.8
_EXCUSED_MISSES = 3
"""In a busy band every capture is hit, and a radio that is gone must still be found out."""


@dataclass(frozen=True)
class Range:
    link_gain: float
    noise_power: float


class Ranger:
    def __init__(self, shots: Shots, tracker: Tracker) -> None:
        self._tracker = tracker
        self._shots = shots
        self._link = shots.link
        self.amplitudes = [1.0] * len(shots.link.wiring.radios)
        self.noise_power = math.inf
        """The least that ranging heard at start-up, or what rounding may add to a signal."""
        self.most_misses = math.inf
        """Of one radio's preamble, if it is to be given up before its repeats have run out."""
        self.latest: dict[int, Range] = {}
        """Of each radio that has been found since all were last ranged."""

    def restore(self, amplitudes: list[float]) -> None:
        self.amplitudes = amplitudes

    def range_all(self) -> list[Range]:
        """A burst that covers a whole capture shows only beside the noise of the others."""
        link = self._link
        self.noise_power, self.latest = math.inf, {}
        ranges = [self.range(radio) for radio in range(len(link.wiring.radios))]
        step = link.states[m.SERVER_RADIO].capabilities.converter_step
        least = min(one.noise_power for one in ranges)
        self.noise_power = max(least, step**2 / 3)
        return [
            self.range(radio) if one.noise_power > _RAISED_NOISE * self.noise_power else one
            for radio, one in enumerate(ranges)
        ]

    def finds(self, radio: int, repeats: int, wide: bool = False) -> bool:
        """``wide`` begins with a search for a slip."""
        try:
            self._range(radio, repeats, wide)
        except NotHeard:
            return False
        return True

    def range(self, radio: int) -> Range:
        """Find a radio afresh and set its alignment."""
        try:
            return self._range(radio, self._link.modem.max_repeats, wide=False)
        except NoSignal as silence:
            faults = faults_in(reports(self._link, radio))
            raise NoSignal(radio, silence.finding, faults) from None

    def _range(self, radio: int, repeats: int, wide: bool) -> Range:
        shots, link = self._shots, self._link
        wired = link.wiring.radios[radio]
        attempts = Attempts(shots, "ranging", repeats, partial(NotHeard, radio))
        patience = Patience(
            shots, "ranging", repeats, None if repeats else partial(NotHeard, radio)
        )
        misses, excuses = int(wide), _EXCUSED_MISSES * repeats
        while True:
            window = search_window(shots, radio, misses)
            guess, search = window.guess, window.search
            part = m.Part(wired.devices[0], 0, self.amplitudes[radio])
            frame = m.RangingFrame(window.samples, window.beacon, window.beacon)
            fired = shots.fire("ranging", 0, None, frame, _Preamble(radio, part, guess + search))
            found = fired.heard.detection
            clipped, hit = _clipped(fired), self._hit(fired.heard)
            if fired.trouble:
                attempts.failed(fired.trouble, LATE_REMEDY)
            elif hit and (found or excuses or fired.heard.blanked == 1):
                excuses = max(excuses - (not found), 0)
                patience.hit(f"the preamble of {wired.label} was hit by interference")
            elif clipped:
                self.amplitudes[radio] *= _BACK_OFF
                attempts.failed([f"{clipped[0]} clipped"], "lower the gains, or attenuate")
            elif found is None:
                misses += 1
                unheard = f"{'the radio of ' * bool(wired.devices[1:])}{wired.label} was not heard"
                if attempts.exhausted:
                    raise NoSignal(radio, f"{unheard} in {repeats + 1} tries at ranging")
                if misses >= self.most_misses:
                    raise NoSignal(radio, unheard)
                attempts.failed([unheard], "")
            else:
                break

        link.note_echoes({radio: fired.heard.profile})
        middle = fired.tick + round(found.start) + PREAMBLE_SAMPLES // 2
        offset = guess - (found.start - search if "timing" in link.modem.corrections else 0)
        shots.note_hidden_slip(radio, window.hidden_slip(offset))
        self._tracker.note_preamble(radio, middle, found.turns_per_sample)
        link.align(radio, replace(link.alignments[radio].adjusted(middle), offset_samples=offset))
        kept = 1 - fired.heard.blanked
        found = replace(found, gain=found.gain / kept, match=found.match / kept)
        gain = _gain_of_all_paths(link, found, fired.heard.noise_power)
        self.latest[radio] = Range(gain / part.amplitude, fired.heard.noise_power)
        return self.latest[radio]

    def _hit(self, heard: m.Ranged) -> bool:
        """Whether interference may have hidden the preamble, or has taken too much of it."""
        if heard.noise_power > _RAISED_NOISE * self.noise_power:
            return True
        return heard.blanked > (_MOST_BLANKED if heard.detection else 0.0)


def _clipped(fired: Fired) -> list[str]:
    """Without the server, if only bursts came near its full scale."""
    excused = fired.heard.peak < _CLEAR_OF_CLIPPING
    return [who for who in fired.clipped if not (excused and who == SERVER_LABEL)]


def _gain_of_all_paths(link: LinkState, found: Detection, noise_power: float) -> float:
    """A detection has the strongest path's. The window's power has all, if noise lets it show."""
    sent = link.ofdm.full_power**2 * link.ofdm.width / link.ofdm.fft_size
    power = found.gain**2 / found.match - noise_power / sent
    return math.sqrt(power) if power * sent > noise_power else found.gain


@dataclass(frozen=True)
class _Preamble:
    radio: int
    part: m.Part
    ticks_after_capture: int

    def __call__(self, tick: int) -> list[m.Burst]:
        return [m.Burst(self.radio, Placement(tick + self.ticks_after_capture), [self.part])]
