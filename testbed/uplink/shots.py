"""Firing a shot: pick a tick, arm everyone, collect, and repeat if a radio reports trouble."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from testbed.control import messages as m
from testbed.control.nodes import Nodes
from testbed.control.receiver import frame_samples
from testbed.core.errors import BenchError, NodesLost, abridged
from testbed.core.radio import Flags, Purpose, RadioSettings, Shot, Ticks
from testbed.core.units import Array
from testbed.core.uplink import Job
from testbed.drivers.corrected import Corrections
from testbed.modem.ofdm import Ofdm
from testbed.modem.profile import Profile
from testbed.uplink.alignment import Alignment
from testbed.uplink.echoes import Echoes
from testbed.uplink.wiring import SERVER_NODE, Wiring

SERVER_LABEL = "the server"

_LEAD_GROWTH = 1.5
_MAX_LEAD_FACTOR = 8.0
_LEAD_DECAY = 0.99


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
    def __init__(self, hub: Nodes, job: Job, wiring: Wiring, states: dict[int, m.RadioState]):
        self.hub = hub
        self.job = job
        self.wiring = wiring
        self.states = states
        self.modem = job.bench.modem
        self.echoes = Echoes(self.modem)
        self.forced = False
        """Go on with more noise than the experiment has."""
        self.build_up = 1.0
        """The power of the latest sum over that of its parts, with a margin; at least 1."""
        server = states[m.SERVER_RADIO].settings
        self.sample_rate_hz = server.sample_rate_hz
        self.alignments = [
            Alignment(server.carrier_hz / self.sample_rate_hz) for _ in wiring.radios
        ]
        self.radio_of = [index for index, radio in enumerate(wiring.radios) for _ in radio.devices]
        self.tally = Tally()
        self.corrections: dict[int, Corrections] = {}
        self.instructions: dict[type, m.Command] = {}
        """What a node that joins again must be told."""
        self.lost_nodes: set[str] = set()
        self.absent: set[int] = set()
        """The radios that are left out."""
        self.slipped: set[int] = set()
        """Radios to range again, since their stream or the server's has lost count of samples."""
        self.beam: Array | None = None
        self.on_capture: Callable[[Shot, m.Frame, Fired], None] | None = None
        """If set, it gets every shot, with the server's samples in ``heard.samples``."""
        self.min_lead_s = max(state.capabilities.min_lead_s for state in states.values())
        self._lead_factor = 1.0
        self.last_id = 0

    @property
    def ofdm(self) -> Ofdm:
        return self.echoes.ofdm

    @property
    def trims(self) -> Array:
        """The amplitude that each device's transmit gain leaves it, as a share of full power."""
        if self.wiring.spare_gains_db is None:
            return np.ones(len(self.radio_of))
        turned_db = [
            round(self.states[index].settings.tx_gain_db - (radio.spec.tx_gain_db or 0))
            for index, radio in enumerate(self.wiring.radios)
        ]
        return (10 ** (np.subtract(turned_db, self.wiring.spare_gains_db) / 20))[self.radio_of]

    @property
    def present_radios(self) -> list[int]:
        return [radio for radio in range(len(self.alignments)) if radio not in self.absent]

    @property
    def present_devices(self) -> list[int]:
        return [device for device, radio in enumerate(self.radio_of) if radio not in self.absent]

    def state(self) -> dict[str, Any]:
        return {
            "alignments": [asdict(alignment) for alignment in self.alignments],
            "lead_factor": self._lead_factor,
            "absent": sorted(self.absent),
            "build_up": self.build_up,
            "tx_gains_db": [
                self.states[k].settings.tx_gain_db for k in range(len(self.alignments))
            ],
            "profiles": msgspec.to_builtins(list(self.echoes.profiles.items())),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.alignments = [Alignment(**fields) for fields in state["alignments"]]
        self._lead_factor = state["lead_factor"]
        self.absent = set(state["absent"])
        self.build_up = state.get("build_up", 1.0)
        self.echoes.note(
            dict(msgspec.convert(state.get("profiles", []), list[tuple[int, Profile]]))
        )
        self.configure(
            {
                radio: replace(self.states[radio].settings, tx_gain_db=gain_db)
                for radio, gain_db in enumerate(state.get("tx_gains_db", ()))
            }
        )

    def now(self, radio: int) -> Ticks:
        node = SERVER_NODE if radio == m.SERVER_RADIO else self.wiring.radios[radio].node
        return self.ask(node, m.ReadClock(radio)).ticks

    def configure(self, settings: dict[int, RadioSettings]) -> None:
        """Retune these radios. That moves their phase, and may move a stream's count."""
        for reply in self.tell_all(m.Configure(settings)).values():
            self.states |= reply.radios

    def correct(self, corrections: dict[int, Corrections]) -> None:
        self.corrections |= corrections
        self.instruct(m.Correct(self.corrections))

    def instruct(self, command: m.Command) -> None:
        self.instructions[type(command)] = command
        self.tell_all(command)

    def ask(self, node: str, command: m.Command) -> Any:
        return self.hub.ask({node: command})[node]

    def tell_all(self, command: m.Command) -> dict[str, Any]:
        nodes = self.wiring.nodes
        return self.hub.ask({node: command for node in nodes if node not in self.lost_nodes})

    def tell_devices(self, command: m.Command) -> dict[str, Any]:
        nodes = self.wiring.device_nodes
        return self.hub.ask({node: command for node in nodes if node not in self.lost_nodes})

    def take_tally(self) -> Tally:
        tally, self.tally = self.tally, Tally()
        return tally

    def aligned_bursts(
        self, parts: Sequence[m.Part], slot_samples: int = 0
    ) -> Callable[[int], list[m.Burst]]:
        """Bursts that reach the server at the shot's tick, or in slots after a silent one."""
        by_radio, trims = defaultdict(list), self.trims.tolist()
        for part in parts:
            if (trim := trims[part.device]) != 1:
                amplitudes = part.amplitude / trim, part.check_amplitude / trim
                part = replace(part, amplitude=amplitudes[0], check_amplitude=amplitudes[1])
            by_radio[self.radio_of[part.device]].append(part)
        return lambda tick: [
            m.Burst(
                radio, self.alignments[radio].place(tick + (own[0].slot + 1) * slot_samples), own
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
    ) -> Fired:
        """One attempt. ``bursts_at`` makes the bursts for the tick at which the capture starts."""
        self.last_id += 1
        if isinstance(frame, m.SoundingFrame | m.DataFrame):
            frame = msgspec.structs.replace(frame, prefix=self.ofdm.prefix)
        samples = frame_samples(self.ofdm, frame)
        shot = Shot(self.last_id, purpose, round_index, level)
        array = self.job.experiment.array
        if array and isinstance(frame, m.SoundingFrame) and frame.each_antenna:
            shot = replace(shot, antenna_samples=samples)
            samples *= array.antennas if self.wiring.channel == "overlay" else 1
        elif shot.overlaid:
            shot = replace(shot, beam=self.beam)
        self.tally.shots += 1
        self.tally.airtime_s += samples / self.sample_rate_hz
        lead = math.ceil(self.min_lead_s * self._lead_factor * self.sample_rate_hz)
        tick = self.now(m.SERVER_RADIO).rx + lead
        by_node = defaultdict(list)
        for burst in bursts_at(tick):
            by_node[self.wiring.radios[burst.radio].node].append(burst)
        orders: dict[str, m.Command] = {
            SERVER_NODE: m.Listen(shot, frame, tick, self.on_capture is not None)
        }
        orders |= {node: m.Send(shot, frame, bursts) for node, bursts in by_node.items()}
        try:
            self.hub.ask(orders)
        except NodesLost as loss:
            with suppress(NodesLost):  # Let the others' bursts pass, or they would be in the next.
                self.hub.ask(dict.fromkeys(loss.replies, m.Collect()))
            raise
        replies = self.hub.ask(dict.fromkeys(orders, m.Collect()))

        heard = replies.pop(SERVER_NODE)
        flags = {SERVER_LABEL: heard.flags}
        hurried = self._react(m.SERVER_RADIO, heard.flags)
        for sent in replies.values():
            for radio, own in sent.flags.items():
                flags[self.wiring.radios[radio].label] = own
                hurried |= self._react(radio, own)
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
        if flags.overflowed and self.states[radio].capabilities.timing == "ranged":
            self.slipped.update(self.present_radios if radio == m.SERVER_RADIO else [radio])
            return flags.late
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
        self._left = self._repeats = shots.modem.max_repeats if repeats is None else repeats
        self._error = error

    @property
    def exhausted(self) -> bool:
        return self._left == 0

    def failed(self, reasons: Sequence[str], remedy: str) -> None:
        shown = abridged(reasons, 5)
        if self.exhausted:
            tries = self._repeats + 1
            raise self._error(f"{self._step} failed {tries} times, at last as {shown}; {remedy}")
        self._left -= 1
        self._shots.tally.repeats.append(f"{self._step}: {shown}")


LATE_REMEDY = "lighten the computer's load, lower the sample rate or raise the radios' lead"
