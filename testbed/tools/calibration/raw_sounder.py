"""Raw shots from a few radios. They bypass the overlay and the fading, and move nothing of the
uplink's own alignment."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from testbed.core.errors import BenchError
from testbed.core.radio import Ticks
from testbed.core.units import Array
from testbed.link.alignment import Alignment
from testbed.link.diagnosis import Diagnosis, of_offset
from testbed.link.interference import Patience, raw_pilots_hit
from testbed.link.search import search_window
from testbed.link.shots import LATE_REMEDY, Attempts, Fired, Shots
from testbed.link.state import LinkState
from testbed.link.unheard import Missing, NoSignal, Unheard
from testbed.modem.combs import Combs
from testbed.modem.mending import burst_samples
from testbed.modem.ofdm import Placement
from testbed.modem.preamble import (
    PREAMBLE_SAMPLES,
    Detection,
    Search,
    beacon,
    find_bursts,
    find_by_beacon,
    preamble,
)
from testbed.modem.profile import profile_of
from testbed.modem.tone import tone
from testbed.net import messages as m
from testbed.tools.calibration.readings import RawCapture, Reading, Record, read_slots

GROUP = 10
"""Sounded together. With more, the first radio would drift away while the last are being found."""
STRETCH = 4
"""The fewest readings that show how well one loop predicts a later one."""
CLIPPED_REMEDY = (
    "lower the server's rx_gain_db or the radio's tx_gain_db, attenuate, or raise modem.backoff_db"
)

_BACK_OFF = 0.25
_FRAME_SYMBOLS = 44
_SLOT_SYMBOLS = (4, 16)
_LOCKED_BELOW_HZ = 50.0
"""A preamble's estimate is noisier than any locked radio, so a smaller offset counts as none."""
_USABLE_MATCH = 0.05
"""About -12 dB on a subcarrier, where a short slot is still heard every time."""
_FOLLOW_ABOVE_HZ = 5.0
_FOLLOW_SIGMAS = 4.0
_LONGEST_GAP_S = 60.0


class RawSounder:
    def __init__(
        self,
        shots: Shots,
        radios: Sequence[int],
        may_back_off: bool = True,
        any_channel: bool = False,
    ) -> None:
        """With ``any_channel``, it also finds a radio that stands in the first antenna's null."""
        self.shots = shots
        self.link = shots.link
        self.radios = list(radios)
        self.amplitudes = dict.fromkeys(radios, 1.0)
        """As a share of full power: less than 1 where that clipped."""
        self.alignments: dict[int, Alignment] = {}
        self.found: dict[int, Detection] = {}
        self.offsets_hz: dict[int, list[tuple[float, float]]] = {radio: [] for radio in radios}
        """The time since the first shot and the carrier's offset, whenever a radio was found."""
        self._elapsed_s = 0.0
        self._may_back_off = may_back_off
        self._channels = slice(None if any_channel else 1)
        self._heard_on: dict[int, int] = {}
        self._key = 0
        self._shapes: Array | None = None

    def label(self, radio: int) -> str:
        return f"the radio of {self.link.wiring.radios[radio].label}"

    def fire(self, samples: int, bursts_at: Callable[[int], list[m.Burst]]) -> Fired:
        fired = self.shots.fire("calibration", 0, None, m.RawFrame(samples), bursts_at)
        # Retuning may start the server's count anew.
        gap_s = fired.loop_s if self._elapsed_s and 0 < fired.loop_s < _LONGEST_GAP_S else 0.0
        self._elapsed_s += max(gap_s, self.link.min_lead_s) + samples / self.link.sample_rate_hz
        return fired

    def lo_offset(self, radio: int) -> float:
        """How far above the server's the radio is tuned, in turns per sample."""
        own, server = (self.link.states[k].settings.carrier_hz for k in (radio, m.SERVER_RADIO))
        return (own - server) / self.link.sample_rate_hz

    def find(self, radio: int) -> Alignment:
        """Find a radio's count and frequency afresh, from a preamble."""
        link = self.link
        attempts, misses = Attempts(self.shots, "ranging"), 0
        patience = Patience(self.shots, "ranging", error=Unheard)
        while True:
            self._key += 1
            window = search_window(self.shots, radio, misses)
            guess, search = window.guess, window.search
            unaligned = Alignment(1.0, offset_samples=guess + search)
            template = preamble(link.ofdm, self._key) * self.amplitudes[radio]
            after = [beacon(link.ofdm) * self.amplitudes[radio]] * window.beacon
            fired = self.send(radio, np.concatenate([template, *after]), window.samples, unaligned)
            if fired.trouble:
                attempts.failed(fired.trouble, LATE_REMEDY)
            elif fired.clipped and self._has_bursts(fired):
                patience.hit("interference clipped the server")
            elif fired.clipped:
                self._back_off([radio], fired, attempts)
            elif found := self._detect(radio, fired.heard.samples[self._channels], template):
                break
            elif self._has_bursts(fired):
                patience.hit(f"{self.label(radio)} was not heard through interference")
            elif attempts.exhausted:
                raise NoSignal(radio, f"no signal from {self.label(radio)}")
            else:
                misses += 1
                attempts.failed([f"{self.label(radio)} was not heard"], "")

        heard = fired.heard.samples[self._heard_on[radio]]
        link.note_echoes({radio: profile_of(link.ofdm, heard, template, found)})
        turns = found.turns_per_sample - self.lo_offset(radio)
        self.offsets_hz[radio].append((self._elapsed_s, turns * link.sample_rate_hz))
        small = abs(turns) * link.sample_rate_hz < _LOCKED_BELOW_HZ
        self.alignments[radio] = Alignment(
            link.states[radio].settings.carrier_hz / link.sample_rate_hz,
            anchor=fired.tick + search + PREAMBLE_SAMPLES // 2,
            offset_samples=guess + search - found.start,
            turns_per_sample=0.0 if small and link.config.bench.clock == "shared" else turns,
        )
        self.shots.note_hidden_slip(radio, window.hidden_slip(guess + search - found.start))
        self.found[radio] = found
        return self.alignments[radio]

    def find_all(self) -> list[NoSignal]:
        """Go on without the radios that are too weak to follow. Says which were not heard."""
        problems = []
        for radio in list(self.radios):
            try:
                self.find(radio)
            except NoSignal as silence:
                problems.append(silence)
        heard = [radio for radio in self.radios if self._heard_on.get(radio) == 0]
        self.radios = [radio for radio in heard if self.found[radio].match > _USABLE_MATCH]
        return problems

    def offsets(self) -> Iterator[Diagnosis]:
        """Of the radios that were found at a frequency which the bench's clock does not explain."""
        for radio in self.radios:
            offset_hz = self.alignments[radio].turns_per_sample * self.link.sample_rate_hz
            if found := of_offset(self.link, self.label(radio), offset_hz):
                yield found

    def require_one_carrier(self) -> None:
        """A radio's clock is taken to be as far off as its carrier, so it could not be followed."""
        for found in self.offsets():
            if found.cause == "carrier":
                raise BenchError(found.text)

    def send(self, radio: int, samples: Array, count: int, alignment: Alignment) -> Fired:
        """One radio's samples, not bent. They start with the capture, to the nearest tick."""
        burst = samples.astype(np.complex64)

        def bursts_at(tick: int) -> list[m.Burst]:
            return [m.Burst(radio, Placement(tick + round(alignment.offset_at(tick))), [], burst)]

        return self.fire(count, bursts_at)

    def capture(self, radio: int, samples: Array, may_clip: bool = False) -> RawCapture:
        """Send samples as they are, from a radio that has just been found."""
        attempts = Attempts(self.shots, "a measurement")
        while True:
            alignment = self.find(radio)
            fired = self.send(radio, samples, len(samples), alignment)
            if fired.trouble:
                attempts.failed(fired.trouble, LATE_REMEDY)
            elif fired.clipped and not may_clip:
                raise _clipped(fired)
            else:
                offset = alignment.offset_at(fired.tick)
                sent_at = offset - round(offset) + np.arange(len(samples)) * (1 + alignment.drift)
                ticks = Ticks(fired.tick + round(offset), fired.tick)
                return RawCapture(fired.heard.samples, sent_at, ticks)

    def record(self, count: int, earlier: Record | None = None) -> Record:
        """At least ``count`` more readings, one a loop."""
        record = [list(stretch) for stretch in earlier or [[]]]
        wanted = count + sum(map(len, record))
        for radio in self.radios:
            if radio not in self.alignments:
                self.find(radio)
        attempts = Attempts(self.shots, "sounding", error=Unheard)
        patience = Patience(self.shots, "sounding", error=Unheard)
        while sum(map(len, record)) < wanted or len(record[-1]) < STRETCH:
            if reading := self._sound(attempts, patience):
                record[-1].append(reading)
            elif len(record[-1]) < STRETCH:
                record[-1] = []
            else:
                record.append([])
                attempts = Attempts(self.shots, "sounding", error=Unheard)
                patience.renew()
        return record

    def _sound(self, attempts: Attempts, patience: Patience) -> Reading | None:
        link, ofdm = self.link, self.link.ofdm
        self._key += 1
        symbols = int(np.clip(_FRAME_SYMBOLS // (len(self.radios) + 1), *_SLOT_SYMBOLS))
        in_turn = Combs(len(self.radios), symbols, 1, symbols)
        slot_samples = symbols * ofdm.symbol_samples
        used = (len(self.radios) + 1) * slot_samples
        amplitudes = np.array([self.amplitudes[radio] for radio in self.radios])

        def bursts_at(tick: int) -> Iterator[m.Burst]:
            for slot, radio in enumerate(self.radios):
                placement = self.alignments[radio].place(tick + (slot + 1) * slot_samples)
                grid = in_turn.grid(ofdm, self._key, slot) * amplitudes[slot]
                yield m.Burst(radio, placement, [], ofdm.modulate(grid, placement))

        fired = self.fire(used, lambda tick: list(bursts_at(tick)))
        if fired.trouble:
            attempts.failed(fired.trouble, LATE_REMEDY)
            return None
        span = fired.tick, fired.tick + used
        heard = fired.heard.samples
        left = read_slots(ofdm, heard, self._key, amplitudes, span, self._shapes)
        lost = (left.snrs == 0) | (np.abs(left.delays_samples) > link.echoes.slip_samples)
        astray = lost.any() or any(map(self.lo_offset, self.radios))
        hit = raw_pilots_hit(link, heard[0], in_turn, astray)
        if self._has_bursts(fired) if fired.clipped else hit:
            patience.hit("the pilots were hit by interference")
            return None
        if fired.clipped:
            self._back_off(self.radios, fired, attempts)
            return None
        if not lost.any():
            self._shapes = left.shapes if self._shapes is None else self._shapes
            return self._follow(left)
        radios = np.array(self.radios)[lost].tolist()
        attempts.failed(
            [f"{self.label(radio)} went missing" for radio in radios],
            "check that radio's stream and clock, and that the link is not too weak",
            partial(Missing, radios[0]),
        )
        for radio in radios:
            self.find(radio)
        return None

    def _has_bursts(self, fired: Fired) -> bool:
        step = self.link.states[m.SERVER_RADIO].capabilities.converter_step
        return bool(burst_samples(self.link.ofdm, fired.heard.samples[0], step).any())

    def _follow(self, left: Reading) -> Reading:
        """Add back what the radios' corrections took out, and keep those near the truth."""
        link = self.link
        unsure = _FOLLOW_SIGMAS * left.frequency_errors(link.ofdm)
        limits = np.maximum(unsure, _FOLLOW_ABOVE_HZ / link.sample_rate_hz)
        taken_out = []
        for slot, radio in enumerate(self.radios):
            alignment, tick = self.alignments[radio], int(left.ticks[slot])
            turned = alignment.phase_at(tick)
            taken_out.append((alignment.offset_at(tick), alignment.turns_per_sample, turned))
            if abs(left.turns_per_sample[slot]) > limits[slot]:
                turns = float(left.turns_per_sample[slot])
                self.alignments[radio] = alignment.adjusted(tick, turns=turns)
        offsets, frequencies, phases = np.array(taken_out).T
        return replace(
            left,
            delays_samples=left.delays_samples - offsets,
            turns_per_sample=left.turns_per_sample + frequencies,
            phases_turns=left.phases_turns + phases,
        )

    def _detect(self, radio: int, samples: Array, template: Array) -> Detection | None:
        """A search at the tuned frequency hears weaker radios, and one at any finds unlocked."""
        offset = self.lo_offset(radio)
        anywhere = partial(find_bursts, any_offset=True)
        shared = self.link.config.bench.clock == "shared"
        searches: list[Search] = [find_bursts, anywhere] if shared else [anywhere, find_by_beacon]
        for (channel, row), search in product(enumerate(samples), searches):
            for found in search((row - row.mean()) * tone(-offset, len(row)), template):
                self._heard_on[radio] = channel
                return replace(found, turns_per_sample=found.turns_per_sample + offset)
        return None

    def _back_off(self, radios: Sequence[int], fired: Fired, attempts: Attempts) -> None:
        if not self._may_back_off:
            raise _clipped(fired)
        attempts.failed([f"{fired.clipped[0]} clipped"], CLIPPED_REMEDY)
        for radio in radios:
            self.amplitudes[radio] *= _BACK_OFF


def groups(link: LinkState) -> list[list[int]]:
    count = len(link.wiring.radios)
    return [part.tolist() for part in np.array_split(np.arange(count), math.ceil(count / GROUP))]


def _clipped(fired: Fired) -> BenchError:
    return BenchError(f"the signal clipped at {fired.clipped[0]}; {CLIPPED_REMEDY}")
