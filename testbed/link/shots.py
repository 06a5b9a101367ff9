"""Firing a shot: pick a tick, arm everyone, collect, and repeat if a radio reports trouble."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from testbed.core.errors import BenchError, NodesLost, abridged
from testbed.core.radio import Flags, Purpose, Shot
from testbed.core.units import Array
from testbed.link.state import LinkState
from testbed.link.wiring import SERVER_NODE
from testbed.net import messages as m
from testbed.node.receiver import frame_samples

SERVER_LABEL = "the server"

_LEAD_GROWTH = 1.5
_MAX_LEAD_FACTOR = 8.0
_LEAD_DECAY = 0.99
_SUSPECT_LEAD_FACTOR = 3.0
"""A radio that is late even with so much lead may have slipped ahead."""


@dataclass
class Tally:
    """What has gone on the air since it was last taken."""

    shots: int = 0
    airtime_s: float = 0.0
    repeats: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Fired:
    tick: int
    heard: Any
    """The server's reply for this kind of frame."""
    trouble: list[str]
    """Late, underflowed or overflowed radios. Worth repeating as it is."""
    clipped: list[str]


class Shots:
    def __init__(self, link: LinkState) -> None:
        self.link = link
        self.tally = Tally()
        self.on_capture: Callable[[Shot, m.Frame, Fired], None] | None = None
        """If set, it gets every shot, with the server's samples in ``heard.samples``."""
        self.hidden_slips: Mapping[int, int] = {}
        """The radios that were found far from where their clocks said, and how far."""
        self._lead_factor = 1.0
        self._last_id = 0

    def state(self) -> dict[str, Any]:
        return {"last_shot": self._last_id, "lead_factor": self._lead_factor}

    def restore(self, last_shot: int, lead_factor: float) -> None:
        self._last_id, self._lead_factor = last_shot, lead_factor

    def note_hidden_slip(self, radio: int, samples: int) -> None:
        known = {**self.hidden_slips, radio: samples}
        self.hidden_slips = {index: slip for index, slip in known.items() if slip}

    def take_tally(self) -> Tally:
        tally, self.tally = self.tally, Tally()
        return tally

    def aligned_bursts(
        self, parts: Sequence[m.Part], slot_samples: int = 0
    ) -> Callable[[int], list[m.Burst]]:
        """Bursts that reach the server at the shot's tick, or in slots after a silent one."""
        link = self.link
        by_radio, trims = defaultdict(list), link.trims.tolist()
        for part in parts:
            if (trim := trims[part.device]) != 1:
                amplitudes = part.amplitude / trim, part.check_amplitude / trim
                part = msgspec.structs.replace(
                    part, amplitude=amplitudes[0], check_amplitude=amplitudes[1]
                )
            by_radio[link.radio_of[part.device]].append(part)
        return lambda tick: [
            m.Burst(
                radio, link.alignments[radio].place(tick + (own[0].slot + 1) * slot_samples), own
            )
            for radio, own in by_radio.items()
        ]

    def fire(
        self,
        purpose: Purpose,
        round_index: int,
        level: float | None,
        frame: m.Frame,
        bursts_at: Callable[[int], list[m.Burst]],
        equalizers: Array | None = None,
    ) -> Fired:
        """One attempt. ``bursts_at`` makes the bursts for the tick at which the capture starts.

        ``equalizers`` is ``[slots, subcarriers]``, for a data frame.
        """
        link = self.link
        self._last_id += 1
        if isinstance(frame, m.SoundingFrame | m.DataFrame):
            frame = msgspec.structs.replace(frame, prefix=link.ofdm.prefix)
        samples = frame_samples(link.ofdm, frame)
        shot = Shot(self._last_id, purpose, round_index, level)
        array = link.config.experiment.array
        if array and isinstance(frame, m.SoundingFrame) and frame.each_antenna:
            shot = replace(shot, antenna_samples=samples)
            samples *= array.antennas if link.wiring.channel == "overlay" else 1
        elif shot.overlaid:
            shot = replace(shot, beam=link.beam)
        self.tally.shots += 1
        self.tally.airtime_s += samples / link.sample_rate_hz
        lead = math.ceil(link.min_lead_s * self._lead_factor * link.sample_rate_hz)
        lead -= min([0, *self.hidden_slips.values()])  # Its bursts have to be that much earlier.
        tick = link.now(m.SERVER_RADIO).rx + lead
        by_node = defaultdict(list)
        for burst in bursts_at(tick):
            by_node[link.wiring.radios[burst.radio].node].append(burst)
        orders: dict[str, m.Command] = {
            SERVER_NODE: m.Listen(shot, frame, tick, self.on_capture is not None)
        }
        for node, bursts in by_node.items():
            slots = [part.slot for burst in bursts for part in burst.parts]
            rows = None if equalizers is None else equalizers[slots]
            orders[node] = m.Send(shot, frame, bursts, rows)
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
        for sent in replies.values():
            for radio, raised in sent.flags.items():
                flags[link.wiring.radios[radio].label] = raised
                hurried |= self._react(radio, raised)
        trouble = [
            f"{who} {'was late' if own.late else 'lost samples'}"
            for who, own in flags.items()
            if own.late or own.overflowed
        ]
        factor = self._lead_factor * (_LEAD_GROWTH if hurried else _LEAD_DECAY)
        self._lead_factor = min(max(factor, 1.0), _MAX_LEAD_FACTOR)
        fired = Fired(tick, heard, trouble, [who for who, own in flags.items() if own.clipped])
        if self.on_capture:
            self.on_capture(shot, frame, fired)
        return fired

    def _react(self, radio: int, flags: Flags) -> bool:
        """Whether a longer lead would help. A gap in a running stream calls for ranging instead."""
        link = self.link
        if flags.overflowed and link.states[radio].capabilities.timing == "ranged":
            link.note_slip(link.present_radios if radio == m.SERVER_RADIO else [radio])
            return flags.late
        if flags.late and radio != m.SERVER_RADIO and self._lead_factor > _SUSPECT_LEAD_FACTOR:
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


LATE_REMEDY = "lighten the computer's load, lower the sample rate or raise the radios' lead"
