"""Firing a shot: pick a tick, arm everyone, collect, and repeat if a radio reports trouble."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from testbed.core.errors import BenchError, NodesLost, abridged
from testbed.core.radio import Flags, Purpose, Shot
from testbed.core.units import Array
from testbed.link.gauges import Gauges
from testbed.link.lead import Lead
from testbed.link.state import LinkState
from testbed.link.wiring import SERVER_NODE
from testbed.modem.combs import Combs
from testbed.net import messages as m
from testbed.node.receiver import frame_samples

SERVER_LABEL = "the server"

_SUSPECT_LEAD_FACTOR = 3.0
"""A radio that is late even with so much lead may have slipped ahead."""


@dataclass
class Tally:
    """What has gone on the air since it was last taken."""

    energies: Array
    """Each device's, in units of E_s."""
    gauges: Gauges
    shots: int = 0
    airtime_s: float = 0.0
    repeats: list[str] = field(default_factory=list)

    @classmethod
    def empty(cls, devices: int) -> "Tally":
        return cls(np.zeros(devices), Gauges(devices))


@dataclass(frozen=True)
class Fired:
    tick: int
    heard: Any
    """The server's reply for this kind of frame."""
    trouble: list[str]
    """Late, underflowed or overflowed radios. Worth repeating as it is."""
    clipped: list[str]
    loop_s: float = 0.0
    """Since the end of the shot before."""
    hit: bool = False
    """By interference, once that has been looked for."""


class Shots:
    def __init__(self, link: LinkState) -> None:
        self.link = link
        self.tally = Tally.empty(len(link.radio_of))
        self.on_capture: Callable[[Shot, m.Frame, Fired], None] | None = None
        """If set, it gets every shot, with the server's samples in ``heard.samples``."""
        self.hidden_slips: Mapping[int, int] = {}
        """The radios that were found far from where their clocks said, and how far."""
        self.lead = Lead()
        self._last_id = self._last_end = 0

    @property
    def lead_s(self) -> float:
        return self.link.min_lead_s * self.lead.factor

    @property
    def last_id(self) -> int:
        return self._last_id

    def restore(self, last_id: int) -> None:
        self._last_id = last_id

    def note_hidden_slip(self, radio: int, samples: int) -> None:
        known = {**self.hidden_slips, radio: samples}
        self.hidden_slips = {index: slip for index, slip in known.items() if slip}

    def take_tally(self) -> Tally:
        tally, self.tally = self.tally, Tally.empty(len(self.link.radio_of))
        return tally

    def aligned_bursts(
        self, parts: Sequence[m.Part], combs: Combs | None = None
    ) -> Callable[[int], list[m.Burst]]:
        """Bursts that reach the server at the shot's tick, or in a sounding with their group."""
        link = self.link
        by_radio, trims = defaultdict(list), link.trims.tolist()
        for part in parts:
            if (trim := trims[part.device]) != 1:
                amplitudes = part.amplitude / trim, part.check_amplitude / trim
                part = msgspec.structs.replace(
                    part, amplitude=amplitudes[0], check_amplitude=amplitudes[1]
                )
            by_radio[link.radio_of[part.device]].append(part)
        starts = {
            radio: combs.start(own[0].slot) * link.ofdm.symbol_samples if combs else 0
            for radio, own in by_radio.items()
        }
        return lambda tick: [
            m.Burst(radio, link.alignments[radio].place(tick + starts[radio]), own)
            for radio, own in by_radio.items()
        ]

    def stage(
        self, round_index: int, level: float, frame: m.Frame, parts: list[m.Part], equalizers: Array
    ) -> None:
        """Have the nodes build the data shot that is to be fired, ``staged``, after one other."""
        shot, frame, _ = self._compose(self._last_id + 2, "data", round_index, level, frame)
        sends = self._sends(shot, frame, self.aligned_bursts(parts)(0), equalizers)
        self.link.hub.ask({node: m.Stage(send) for node, send in sends.items()})

    def fire(
        self,
        purpose: Purpose,
        round_index: int,
        level: float | None,
        frame: m.Frame,
        bursts_at: Callable[[int], list[m.Burst]],
        equalizers: Array | None = None,
        staged: bool = False,
    ) -> Fired:
        """One attempt. ``bursts_at`` makes the bursts for the tick at which the capture starts.

        ``equalizers`` is ``[slots, subcarriers]``, for a data frame.
        """
        link = self.link
        self._last_id += 1
        shot, frame, samples = self._compose(self._last_id, purpose, round_index, level, frame)
        self.tally.shots += 1
        self.tally.airtime_s += samples / link.sample_rate_hz
        tick = self._next_tick()
        orders: dict[str, m.Command] = {
            SERVER_NODE: m.Listen(shot, frame, tick, self.on_capture is not None)
        }
        sends = self._sends(shot, frame, bursts_at(tick), equalizers)
        for node, send in sends.items():
            placements = [burst.placement for burst in send.bursts]
            orders[node] = m.Release(shot.id, placements) if staged else send
        try:
            link.hub.ask(orders)
        except NodesLost as loss:
            with suppress(NodesLost):  # Let the others' bursts pass, or they would be in the next.
                link.hub.ask(dict.fromkeys(loss.replies, m.Collect()))
            raise
        replies = link.hub.ask(dict.fromkeys(orders, m.Collect()))

        heard = replies.pop(SERVER_NODE)
        flags = {SERVER_LABEL: heard.flags}
        hurried = self._react(m.SERVER_RADIO, heard.flags)
        for node, sent in replies.items():
            devices = [part.device for burst in sends[node].bursts for part in burst.parts]
            for device, own in zip(devices, sent.energies, strict=False):
                self.tally.energies[device] += own * link.trims[device] ** 2
            link.note_leads(sent.leads)
            for radio, raised in sent.flags.items():
                flags[link.wiring.radios[radio].label] = raised
                hurried |= self._react(radio, raised)
        trouble = [
            f"{who} {'was late' if own.late else 'lost samples'}"
            for who, own in flags.items()
            if own.late or own.overflowed
        ]
        self.lead.note(hurried)
        clipped = [who for who, own in flags.items() if own.clipped]
        fired = Fired(tick, heard, trouble, clipped, (tick - self._last_end) / link.sample_rate_hz)
        self._last_end = tick + samples
        if self.on_capture:
            self.on_capture(shot, frame, fired)
        return fired

    def _next_tick(self) -> int:
        now = self.link.now(m.SERVER_RADIO).rx
        lead = math.ceil(self.lead_s * self.link.sample_rate_hz)
        # A radio that has slipped needs its bursts that much earlier.
        return now + lead - min([0, *self.hidden_slips.values()])

    def _compose(
        self, shot_id: int, purpose: Purpose, round_index: int, level: float | None, frame: m.Frame
    ) -> tuple[Shot, m.Frame, int]:
        """The shot, its frame with the link's prefix, and its samples on the air."""
        link, shot = self.link, Shot(shot_id, purpose, round_index, level)
        if isinstance(frame, m.SoundingFrame | m.DataFrame):
            frame = msgspec.structs.replace(frame, prefix=link.ofdm.prefix)
        samples, array = frame_samples(link.ofdm, frame), link.config.experiment.array
        if array and isinstance(frame, m.SoundingFrame) and frame.each_antenna:
            turns = tuple(range(array.antennas)) * (link.wiring.channel == "overlay")
            # There and back, so that what is left of a frequency offset turns all antennas alike.
            turns += turns[::-1] * link.declares_free
            shot = replace(shot, antenna_samples=samples, antenna_turns=turns)
            samples *= len(turns) or 1
        elif shot.overlaid:
            shot = replace(shot, beam=link.beam)
        return shot, frame, samples

    def _sends(
        self, shot: Shot, frame: m.Frame, bursts: list[m.Burst], equalizers: Array | None
    ) -> dict[str, m.Send]:
        by_node, sends = defaultdict(list), {}
        for burst in bursts:
            by_node[self.link.wiring.radios[burst.radio].node].append(burst)
        for node, own in by_node.items():
            slots = [part.slot for burst in own for part in burst.parts]
            sends[node] = m.Send(
                shot, frame, own, None if equalizers is None else equalizers[slots]
            )
        return sends

    def _react(self, radio: int, flags: Flags) -> bool:
        """Whether a longer lead would help. A gap in a running stream calls for ranging instead."""
        link = self.link
        if flags.overflowed and link.states[radio].capabilities.timing == "ranged":
            link.note_slip(link.present_radios if radio == m.SERVER_RADIO else [radio])
            return flags.late
        if flags.late and radio != m.SERVER_RADIO and self.lead.factor > _SUSPECT_LEAD_FACTOR:
            link.note_slip([radio])
        return flags.late or flags.overflowed


class Attempts:
    """Counts the repeats of one step, and gives up with their reasons."""

    def __init__(
        self,
        shots: Shots,
        step: str,
        repeats: int | None = None,
        error: Callable[[str], BenchError] = BenchError,
    ) -> None:
        self._shots = shots
        self._step = step
        self._left = self._repeats = shots.link.modem.max_repeats if repeats is None else repeats
        self._error = error

    @property
    def exhausted(self) -> bool:
        return self._left == 0

    def failed(
        self, reasons: Sequence[str], remedy: str, error: Callable[[str], BenchError] | None = None
    ) -> None:
        shown = abridged(reasons, 5)
        if self.exhausted:
            tries = self._repeats + 1
            finding = f"{self._step} failed {tries} times, at last as {shown}"
            raise (error or self._error)(f"{finding}; {remedy}")
        self._left -= 1
        self._shots.tally.repeats.append(f"{self._step}: {shown}")


LATE_REMEDY = "lighten the computer's load, lower the sample rate, or remove any options.lead_s"
