"""One segment of a payload: send it pre-equalised, judge its check pilots, and mix its repeats."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from testbed.core.units import Array, energy
from testbed.link import causes, compression, levels
from testbed.link.access import AirAccess
from testbed.link.combining import Combination
from testbed.link.in_motion import InMotion, Outcome
from testbed.link.interference import Strike, clipped_by_us, lookout_for, strike_on
from testbed.link.kalman import FREQUENCY, PHASE
from testbed.link.layout import Layout
from testbed.link.pacing import Outlook, Pace, fewest_shots, pace_for, pace_in_motion, spans_of
from testbed.link.rephasing import Pilots, rephase, rephases
from testbed.link.shots import LATE_REMEDY, SERVER_LABEL, Fired, Shots
from testbed.link.sounder import Sounder
from testbed.modem.checks import judge, symbols_needed
from testbed.modem.mixing import Mixer, expected_error
from testbed.net import messages as m


@dataclass(frozen=True)
class Segment:
    """Powers are those of one symbol at the server."""

    received: float
    noise: levels.Noise
    problems: list[str] = field(default_factory=list)
    remedy: str = ""
    overdriven: bool = False
    """The server clipped."""
    power: float = 0.0
    """Of all devices' parts, each on its own."""
    foreseen: float = 0.0
    """The error that the channels' nulls and the estimates' noise should leave."""
    spread: float = 0.0
    """As in ``Layout``."""
    leak: float = 0.0
    """The senders' DC, as ranging measured it."""
    below_one_step: list[int] = field(default_factory=list)
    misalignment: float = 0.0
    """The checks' mean squared error, less what any noise explains."""
    predicted: float = 0.0
    checked: float = 0.0
    """The error by wrong phases and gains, as a share of ``power``: what the tracker expected of
    the first shot, and what the checks show of the result."""
    mix_gain: float = 1.0
    """What mixing has multiplied the noise by; ``noise`` has it."""
    loop_s: float = 0.0
    """Before its last shot."""
    aged: bool = False
    """The channel moves, which may be all of its problems. So the last repeat is kept."""
    interference: str = ""
    """What hit it, if anything."""
    hits: list[int] = field(default_factory=list)
    """The payload's symbols that are lost to that: all, if the pilots were hit."""
    compression: float = 0.0
    """The distortion by that in it or in its sounding, as a share of the signal."""


class Sender:
    """Sends under one sounding, which stays of use while phases stray only as was foreseen."""

    def __init__(
        self, shots: Shots, sounder: Sounder, round_index: int, layout: Layout, access: AirAccess
    ) -> None:
        self._shots, self._sounder, self._round = shots, sounder, round_index
        self._link = link = shots.link
        self._layout, self._access = layout, access
        radios = np.array(link.radio_of)[layout.devices]
        self._radios, self._radio_of = np.unique(radios, return_inverse=True)
        wanted = np.maximum(layout.arriving, max(layout.check, sounder.pilot_level))
        self._pilots = Pilots.of(shots, layout.sounding, layout.devices, layout.equalizers, wanted)
        self._tolerance = link.modem.check_tolerance
        # Noise must not keep the mix from bringing a device within the tolerance.
        noise = min(layout.noise.power / (layout.power or 1.0), self._tolerance**2)
        mixer = Mixer(layout.shares, noise, access.real)
        self._together = Combination(mixer, self._tolerance, 1 / layout.check_snrs, layout.unsure)
        self._moving = InMotion(link, sounder, layout, access) if sounder.motion.moves else None
        self._grids: list[Array] = []
        self._predicted = 0.0
        self._struck = Strike()
        shares = np.bincount(layout.devices, layout.shares, len(link.radio_of))
        self._in_pilots = compression.in_pilots(layout.sounding.estimates, shares)
        self.may_repeat = False

    def pace(self) -> Pace:
        link, layout, tracker = self._link, self._layout, self._sounder.tracker
        symbols = self._access.symbols
        loop_s = float(np.median(tracker.likely_loops_s))
        overhead = self._sounder.combs.length + 2 * layout.check_symbols
        if self._moving and self._access.coherent:
            timing = loop_s, link.symbol_s, symbols, overhead
            return pace_in_motion(link.modem, self._sounder.motion.rate, *timing)
        if not self._access.coherent or len(self._radios) == 1:
            return Pace(spans_of(symbols, fewest_shots(link.modem, symbols, link.symbol_s)))
        next_tick = layout.sounding.ticks.max() + loop_s * link.sample_rate_hz
        outlook = Outlook(
            tracker.expected(next_tick)[self._radios],
            tracker.carriers.own_levels[self._radios],
            np.bincount(self._radio_of, layout.shares),
            np.bincount(self._radio_of, self._pilots.snrs),
            loop_s,
            link.symbol_s,
            self._access.real,
        )
        least = symbols_needed(link.ofdm, len(layout.devices), math.inf)
        least *= rephases(self._shots, self._sounder)
        return pace_for(link.modem, outlook, symbols, overhead, least)

    def send(self, pace: Pace, index: int, insist: bool, lenient: bool) -> tuple[Array, Segment]:
        """The payload as it arrived, and what is known of it. With ``insist`` it goes out even if
        its phases could not be refreshed. ``lenient`` lets faint interference pass."""
        shots, layout, coherent = self._shots, self._layout, self._access.coherent
        span = pace.spans[index]
        frame = m.DataFrame(
            len(layout.devices), layout.check_symbols, span.start, len(span), coherent
        )
        sounder, symbols, self.may_repeat = self._sounder, pace.pilot_symbols, False
        if staged := bool(symbols) and not self._grids:
            shots.stage(self._round, layout.level, frame, layout.parts, layout.weights)
            fired = rephase(shots, sounder, "sounding", self._round, self._pilots, symbols)
            if fired.trouble and not insist:
                return np.zeros(0), Segment(0.0, layout.noise, fired.trouble, LATE_REMEDY)
            if fired.hit and not insist:
                what, lost = "the pilots were hit by interference", list(range(len(span)))
                return np.zeros(0), Segment(0.0, layout.noise, interference=what, hits=lost)
        bursts = sounder.tracker.bursts(layout.parts, len(span) + 2 * layout.check_symbols)
        fired = shots.fire("data", self._round, layout.level, frame, bursts, layout.weights, staged)
        sounder.tracker.loops_s.append(fired.loop_s)

        grid, checks = fired.heard.grid, fired.heard.checks / layout.check
        shots.tally.gauges.note_spectrum(fired.heard.spectrum, layout.noise.power)
        if coherent and len(layout.devices) > 1:
            shots.tally.gauges.note_checks(layout.devices, checks)
        noise_power = max(layout.noise.power, sounder.noise_power)
        lookout = lookout_for(self._link, noise_power, lenient)
        clipped = clipped_by_us(fired, lookout)
        struck = strike_on(fired.heard.gaps, frame, lookout)
        unsure = struck.in_checks / (self._link.ofdm.width * layout.check**2)
        sizes = judge(np.abs(checks), self._error_powers + unsure, self._tolerance)
        segment = Segment(
            energy(grid) / grid.size,
            layout.noise,
            overdriven=SERVER_LABEL in clipped,
            power=layout.power,
            foreseen=float(layout.arriving**2 @ (layout.equalizers.ripple + layout.unsure)),
            spread=layout.spread,
            leak=layout.leak,
            below_one_step=[part.device for part in layout.parts if part.dither],
            misalignment=sizes.misalignment,
            loop_s=fired.loop_s,
            compression=max(struck.compression, self._in_pilots),
        )
        if fired.trouble:
            segment = replace(segment, problems=fired.trouble, remedy=LATE_REMEDY)
        elif clipped:
            remedy = causes.of_clipping(self._link, segment.overdriven)
            segment = replace(segment, problems=[f"{x} clipped" for x in clipped], remedy=remedy)
        elif sizes.faults and not self._moving:
            segment = self._blamed(segment, sizes.faults)
        elif struck.in_checks:
            return grid, replace(segment, interference=struck.what, hits=list(range(len(span))))
        if coherent:  # Its shots are mixed, so each one's hits are in the result.
            struck = self._struck = struck.after(self._struck)
        segment = replace(segment, interference=struck.what, hits=struck.symbols)
        if self._moving and not segment.problems:
            return self._aged(self._moving.add(grid, frame, checks, not sizes.faults), segment)
        return self._mixed(fired, frame, checks, segment) if coherent else (grid, segment)

    @property
    def _error_powers(self) -> Array:
        return self._layout.unsure + 1 / self._layout.check_snrs

    def _mixed(
        self, fired: Fired, frame: m.DataFrame, checks: Array, segment: Segment
    ) -> tuple[Array, Segment]:
        layout, real, whole = self._layout, self._access.real, not segment.problems
        middles, turns = self._expect(fired, frame, segment)
        if whole:
            self._sounder.tracker.note_checks(fired, frame, layout.devices, layout.check_snrs)
        foreseen = self._together.add(checks, middles, turns)
        self._grids.append(fired.heard.grid)
        good = bool((judged := self._together.judged()).good)
        judged = judged if good else self._together.judged(quiet=False)
        along = np.arange(frame.symbols) + (frame.check_symbols + 1) / 2
        weights = self._together.weights(along / (frame.symbols + frame.check_symbols), good)
        grid = np.einsum("sj,jsk->sk", weights.astype(np.complex64), self._grids)

        gain, shares = float(judged.noise_gain), layout.shares
        resolution = gain * float(np.linalg.norm(shares / layout.check_snrs)) / (1 + real)
        segment = replace(
            segment,
            noise=levels.Noise(gain * layout.noise.power, gain * layout.noise.excess),
            misalignment=max(float(np.mean(judged.errors - layout.unsure / (1 + real))), 0.0),
            mix_gain=gain,
            predicted=self._predicted,
            checked=max(float(judged.errors @ shares), resolution),
        )
        if whole and not good:
            strays = judge(checks, self._error_powers, self._tolerance).faults
            slots = (
                strays or np.flatnonzero(judged.failing).tolist() or [int(judged.errors.argmax())]
            )
            segment = self._blamed(segment, dict.fromkeys(slots, "out of phase"))
            self.may_repeat = bool(foreseen) and self._sounder.tracker.steers
        return grid, segment

    def _aged(self, outcome: Outcome, segment: Segment) -> tuple[Array, Segment]:
        grid, error, gain, problems, remedy, self.may_repeat = outcome
        segment = replace(segment, aged=True, problems=problems, remedy=remedy)
        if self._access.coherent:
            noise = replace(segment.noise, power=gain * segment.noise.power)
            segment = replace(segment, noise=noise, mix_gain=gain)
            segment = replace(segment, misalignment=error, predicted=error, checked=error)
        return grid, segment

    def _expect(self, fired: Fired, frame: m.DataFrame, segment: Segment) -> tuple[Array, Array]:
        """The variances of each sender's phase in mid-shot and of its turn, by what was known
        before the shot."""
        layout, tracker, real = self._layout, self._sounder.tracker, self._access.real
        middle = (frame.symbols / 2 + frame.check_symbols) * self._link.ofdm.symbol_samples
        belief = tracker.expected(fired.tick + middle)[self._radios]
        if not self._grids:
            shares = np.bincount(self._radio_of, layout.shares)
            self._predicted = float(expected_error(belief.variance(PHASE), shares, real))
            self._predicted += segment.foreseen / (layout.power or 1.0) / (1 + real)
        span_s = (frame.symbols + frame.check_symbols) * self._link.symbol_s
        walks = tracker.carriers.own_levels[self._radios, PHASE]
        turns = belief.variance(FREQUENCY) * span_s**2 + walks * span_s
        in_company = (np.bincount(self._radio_of) > 1)[self._radio_of]
        middles = belief.variance(PHASE)[self._radio_of] + in_company * layout.unsure / 2
        return middles, turns[self._radio_of]

    def _blamed(self, segment: Segment, faults: dict[int, str]) -> Segment:
        layout = self._layout
        problems = [f"device {layout.devices[slot]} was {what}" for slot, what in faults.items()]
        leak = layout.leak / (len(layout.devices) * layout.check**2)
        remedy = causes.of_faults(self._link, set(faults.values()), leak)
        remedy = compression.remedy_for(remedy, segment.compression, self._tolerance)
        return replace(segment, problems=problems, remedy=remedy)
