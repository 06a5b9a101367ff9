"""Where to look for a radio's preamble: where its clock says, and further if it is not there."""

import math
from dataclasses import dataclass

from testbed.link.shots import Shots
from testbed.modem.preamble import BEACON_SAMPLES, PREAMBLE_SAMPLES
from testbed.net import messages as m

WIDE_SAMPLES = 2**17
"""How far a timed radio may have slipped without its clock showing it."""

_LEAST_SAMPLES = PREAMBLE_SAMPLES


@dataclass(frozen=True)
class Window:
    guess: int
    """Of the radio's tick minus the server's."""
    search: int
    """How far to each side of it the capture reaches."""
    by_clocks: int
    """What the two clocks said."""
    doubt: int
    """How far from that a radio may be found that has not slipped."""
    beacon: bool
    """Whether the frequency is unknown too."""

    @property
    def samples(self) -> int:
        """More than half of them are silent."""
        return PREAMBLE_SAMPLES + 2 * self.search + 2 * BEACON_SAMPLES * self.beacon

    def hidden_slip(self, offset_samples: float) -> int:
        """The part of an offset that was found which the clocks do not show."""
        hidden = round(offset_samples) - self.by_clocks
        return hidden if abs(hidden) > self.doubt else 0


def search_window(shots: Shots, radio: int, misses: int = 0) -> Window:
    """After a miss, every other window is wide. The count of a stream shows its slips itself."""
    link = shots.link
    before = link.now(m.SERVER_RADIO).rx
    own = link.now(radio).tx
    after = link.now(m.SERVER_RADIO).rx
    by_clocks = own - (before + after) // 2
    ends = [link.states[index].capabilities for index in (radio, m.SERVER_RADIO)]
    unsure = sum(end.tick_uncertainty_s for end in ends) * link.sample_rate_hz
    unsure = math.ceil(unsure + (after - before) / 2)
    guess, search = by_clocks, _LEAST_SAMPLES + unsure
    if misses % 2 and any(end.timing == "timed" for end in ends):
        search += WIDE_SAMPLES
    elif all(end.timing == "timed" and end.clock == "shared" and end.pps for end in ends):
        seconds = round(round(by_clocks / link.sample_rate_hz) * link.sample_rate_hz)
        if abs(seconds - by_clocks) <= unsure + _LEAST_SAMPLES // 2:
            guess, search = seconds, _LEAST_SAMPLES
    guess += shots.hidden_slips.get(radio, 0)
    return Window(
        guess, search, by_clocks, _LEAST_SAMPLES + unsure, link.config.bench.clock == "free"
    )
