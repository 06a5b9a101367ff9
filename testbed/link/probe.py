"""Probing a link that ranging cannot find, with a long tone against a silent capture.

A tone needs no timing, is heard far below a preamble, and shows the frequency at which it arrives.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from testbed.core.units import Array, db
from testbed.link.search import search_window
from testbed.link.shots import LATE_REMEDY, Attempts, Fired, Shots
from testbed.link.state import LinkState
from testbed.modem.ofdm import Placement
from testbed.modem.preamble import noise_power
from testbed.modem.tone import THRESHOLD, Line, find_line, tone
from testbed.net import messages as m

_SAMPLES = (2**14, 2**19)
_LONGEST_S = 1.0
_MOST_BYTES = 2**25
_NOISE_SAMPLES = 2**14
_TONES_TURNS = (0.047, 0.071)
"""An interferer does not follow from one to the other."""
_SAME_OFFSET_TURNS = 0.002
_RX_STEP_DB = 10.0
_WORTHWHILE_DB = 2.0
_LOUD_STEPS = 10.0
"""Noise of this many steps of the converter is the antenna's, which more gain does not lessen."""
_BACK_OFF = 0.1


@dataclass(frozen=True)
class Floor:
    """The server's noise at one receive gain."""

    gain_db: float
    measured: float
    rounding: float

    @property
    def referred_db(self) -> float:
        """As at a gain of 0 dB. Silence below one step reads as none, but a signal is rounded."""
        return db(max(self.measured, self.rounding)) - self.gain_db


@dataclass(frozen=True)
class Arrival:
    level_db: float
    """Of the modem's full power, in dBFS, as at gains of 0 dB on both radios."""
    offset_hz: float
    """From where the radio was tuned."""
    late_s: float | None
    """Against where ranging looked, if the tone is strong enough to show it."""


@dataclass(frozen=True)
class Probed:
    as_set: Floor
    best: Floor
    """At the receive gain that hears most."""
    reach_db: float
    """The least SNR at which a tone would have been heard."""
    arrival: Arrival | None


def probe(shots: Shots, radio: int) -> Probed:
    """The transmit gain stays as it is.

    The receive gain is put back, but changing it moves phases and streams: range afterwards.
    """
    link, samples = shots.link, _length(shots.link)
    with _gain_put_back(link):
        as_set, best = _raise_rx_gain(shots)
        silence = _capture(shots, samples).heard.samples
        margin = min(search_window(shots, radio).search, samples // 4)
        tones = _Tones(shots, radio, silence, margin)
        reach_db = db(THRESHOLD * samples / tones.count**2)
        return Probed(as_set, best, reach_db, tones.arrival())


class _Tones:
    def __init__(self, shots: Shots, radio: int, silence: Array, margin: int) -> None:
        self._shots, self._link, self._radio = shots, shots.link, radio
        self._silence, self._margin = silence, margin
        self.count = silence.shape[1] - 2 * margin
        self._share = 1.0

    def arrival(self) -> Arrival | None:
        link, offsets = self._link, []
        own, server = (link.states[end].settings for end in (self._radio, m.SERVER_RADIO))
        tuned_turns = (own.carrier_hz - server.carrier_hz) / link.sample_rate_hz
        for turns in _TONES_TURNS:
            if not (line := self._hear(turns)):
                return None
            offsets.append(math.remainder(line.turns_per_sample - turns - tuned_turns, 1))
        if abs(math.remainder(offsets[1] - offsets[0], 1)) > _SAME_OFFSET_TURNS:
            return None
        assert line
        late_s = None
        if line.span:  # The capture may have cut one of its ends off.
            start, end = line.span
            late_s = ((start or end - self.count) - self._margin) / link.sample_rate_hz
        level_db = db(line.power / self._share**2) - own.tx_gain_db - server.rx_gain_db
        return Arrival(level_db, offsets[1] * link.sample_rate_hz, late_s)

    def _hear(self, turns: float) -> Line | None:
        shots, link = self._shots, self._link
        # No stronger than the preamble, which leaves the subcarriers at the edges empty.
        full_power = link.ofdm.full_power * math.sqrt(link.ofdm.width / link.ofdm.fft_size)
        attempts = Attempts(shots, "the probe")
        while True:
            offset = search_window(shots, self._radio).guess + self._margin
            sent = tone(turns, self.count) * np.float32(full_power * self._share)
            burst = m.Burst(self._radio, Placement(offset), [], sent)
            fired = _capture(shots, self._silence.shape[1], [burst])
            if not fired.clipped:
                break
            attempts.failed([f"{fired.clipped[0]} clipped"], "lower the gains, or attenuate")
            self._share *= _BACK_OFF
        channels = zip(fired.heard.samples, self._silence, strict=True)
        lines = [find_line(*pair, self.count, _rounding(link)) for pair in channels]
        return max(filter(None, lines), key=lambda line: line.power, default=None)


def _capture(shots: Shots, samples: int, bursts: Sequence[m.Burst] = ()) -> Fired:
    """The bursts are placed from the start of the capture."""

    def bursts_at(tick: int) -> list[m.Burst]:
        return [
            m.Burst(one.radio, Placement(tick + one.placement.tick), [], one.samples)
            for one in bursts
        ]

    attempts = Attempts(shots, "the probe")
    while (fired := shots.fire("calibration", 0, None, m.RawFrame(samples), bursts_at)).trouble:
        attempts.failed(fired.trouble, LATE_REMEDY)
    return fired


def _raise_rx_gain(shots: Shots) -> tuple[Floor, Floor]:
    """Until the noise is the antenna's, and not the converter's. The first floor and the last."""
    link = shots.link
    server = link.states[m.SERVER_RADIO].capabilities
    step_power, most_db = server.converter_step**2, server.rx_gain_db[1]
    first = floor = _floor(shots)
    asked_db = floor.gain_db
    while floor.measured < _LOUD_STEPS**2 * step_power and asked_db < most_db:
        asked_db = min(asked_db + _RX_STEP_DB, most_db)
        settings = replace(link.states[m.SERVER_RADIO].settings, rx_gain_db=asked_db)
        link.configure({m.SERVER_RADIO: settings})
        before, floor = floor, _floor(shots)
        if floor.measured > step_power and before.referred_db - floor.referred_db < _WORTHWHILE_DB:
            break
    return first, floor


def _floor(shots: Shots) -> Floor:
    link = shots.link
    silence = _capture(shots, _NOISE_SAMPLES).heard.samples[0]
    gain_db = link.states[m.SERVER_RADIO].settings.rx_gain_db
    return Floor(gain_db, noise_power(silence), _rounding(link))


def _rounding(link: LinkState) -> float:
    return link.states[m.SERVER_RADIO].capabilities.rounding_power


def _length(link: LinkState) -> int:
    most_bytes = min(_MOST_BYTES, link.config.bench.control.max_message_mb * 900_000)
    fitting = most_bytes / 8 / link.states[m.SERVER_RADIO].capabilities.rx_channels
    wanted = np.clip(min(_LONGEST_S * link.sample_rate_hz, fitting), *_SAMPLES)
    return 2 ** int(math.log2(wanted))


@contextmanager
def _gain_put_back(link: LinkState) -> Iterator[None]:
    before = link.states[m.SERVER_RADIO].settings
    try:
        yield
    finally:
        if link.states[m.SERVER_RADIO].settings != before:
            link.configure({m.SERVER_RADIO: before})
