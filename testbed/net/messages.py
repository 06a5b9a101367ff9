"""What the controller and its nodes say to each other. Every command gets exactly one reply."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct

from testbed.core.radio import (
    Capabilities,
    Flags,
    OverlayLevels,
    RadioSettings,
    ReadBack,
    Shot,
    Ticks,
)
from testbed.core.reports import Assignment, Evaluation, Reports
from testbed.core.run_config import Payload
from testbed.core.units import Array
from testbed.drivers.corrected import Corrections
from testbed.modem.combs import Combs
from testbed.modem.gaps import Gaps
from testbed.modem.ofdm import Placement
from testbed.modem.preamble import Detection
from testbed.modem.profile import Profile
from testbed.modem.sounding import Estimates
from testbed.net.wire import Message

SERVER_RADIO = -1
"""The server's radio; the devices' radios count from 0."""


class RawFrame(Message, frozen=True):
    """The bursts bring their own samples, and the capture comes back as it is."""

    samples: int


class RangingFrame(Message, frozen=True):
    samples: int
    any_offset: bool
    beacon: bool = False
    """Whether one follows the preamble."""


class SoundingFrame(Message, frozen=True):
    symbols: int
    """In each slot."""
    amplitudes: Array
    """Each slot's pilots, as a share of full power."""
    each_antenna: bool = False
    prefix: int | None = None
    """The cyclic prefix; the modem's own if not given."""
    combs: int = 1
    """How many slots share the band at a time."""
    silent: int | None = None
    """The symbols of silence at the start; as many as a slot has if not given."""

    @property
    def layout(self) -> Combs:
        return Combs(len(self.amplitudes), self.symbols, self.combs, self.silent or self.symbols)


class DataFrame(Message, frozen=True):
    participants: int
    check_symbols: int
    first_symbol: int
    symbols: int
    coherent: bool = True
    prefix: int | None = None


Frame = RawFrame | RangingFrame | SoundingFrame | DataFrame


# A shot has these two for each device, so they go without their fields' names.


class Part(Struct, frozen=True, array_like=True):
    """One device's part in a shot."""

    device: int
    slot: int
    amplitude: float
    check_amplitude: float = 0.0
    dither: bool = False
    """Rounding would lose so faint a payload, and with dither it only adds noise."""


class Burst(Struct, frozen=True, array_like=True):
    radio: int
    placement: Placement
    parts: list[Part]
    samples: Array | None = None
    """complex64 ``[samples]``, for a raw frame; sent at the placement's tick, and not bent."""


@dataclass(frozen=True)
class RadioOrder:
    radio: int
    spec_json: str
    devices: list[int]


@dataclass(frozen=True)
class RadioState:
    capabilities: Capabilities
    settings: RadioSettings
    max_tx_gain_db: float | None = None
    """The bench's cap, or its node's own if that is lower."""


class Setup(Message, frozen=True):
    experiment_json: str
    bench_json: str
    dimension: int
    payload: Payload
    overlay: bool
    radios: list[RadioOrder]
    folder: str | None = None
    """The run's. Only a node that the controller has started writes there."""


class Configure(Message, frozen=True):
    """It moves the phase, and may move a ranged radio's ticks."""

    settings: dict[int, RadioSettings]


class Correct(Message, frozen=True):
    corrections: dict[int, Corrections]


class Level(Message, frozen=True):
    levels: dict[int, OverlayLevels]


class Move(Message, frozen=True):
    positions_m: Array | None
    """``None`` homes the stage, or puts a simulated one in the sealed state."""
    sealed: str | None = None


class Place(Message, frozen=True):
    """For overlays: what the stage has answered."""

    positions_m: Array
    sealed: str | None


class Age(Message, frozen=True):
    """A simulated channel runs this far ahead of the round's number, as the stage has travelled."""

    rounds: float
    moved_s: float = 0.0


class Prepare(Message, frozen=True):
    work: Assignment


class Evaluate(Message, frozen=True):
    """For a user's clients: the model after this round."""

    round: int
    model: Array


class KeepMemory(Message, frozen=True):
    pass


class ReadClock(Message, frozen=True):
    radio: int


class ReadRadio(Message, frozen=True):
    """For a radio that ``reads_back``."""

    radio: int


class Send(Message, frozen=True):
    shot: Shot
    frame: Frame
    bursts: list[Burst]
    equalizers: Array | None = None
    """``[parts, subcarriers]`` of a data frame, in the order of the bursts' parts."""


class Stage(Message, frozen=True):
    """Build these bursts now. Where they go, and at which phase, follows in ``Release``."""

    send: Send


class Release(Message, frozen=True):
    shot_id: int
    placements: list[Placement]
    """Of the staged bursts, in their order."""


class Listen(Message, frozen=True):
    shot: Shot
    frame: Frame
    tick: int
    keep_samples: bool = False


class Collect(Message, frozen=True):
    pass


Command = (
    Setup
    | Configure
    | Correct
    | Level
    | Move
    | Place
    | Age
    | Prepare
    | Evaluate
    | KeepMemory
    | ReadClock
    | ReadRadio
    | Send
    | Stage
    | Release
    | Listen
    | Collect
)


class Done(Message, frozen=True):
    pass


class Ready(Message, frozen=True):
    radios: dict[int, RadioState]


class Prepared(Message, frozen=True):
    reports: Reports


class Evaluated(Message, frozen=True):
    evaluations: tuple[Evaluation, ...]


class Leads(Struct, frozen=True, array_like=True):
    """Those of a radio's capabilities that follow its computer's load."""

    min_lead_s: float
    tick_uncertainty_s: float

    @classmethod
    def of(cls, capabilities: Capabilities) -> "Leads":
        return cls(capabilities.min_lead_s, capabilities.tick_uncertainty_s)


class Clocked(Message, frozen=True):
    ticks: Ticks
    leads: Leads


class RadioRead(Message, frozen=True):
    read_back: ReadBack | None
    failure: str = ""
    """Why there is none. That alone is no reason for its node to leave."""


class Moved(Message, frozen=True):
    positions_m: Array
    halted: str | None
    """Why the stage moves no more until it is homed."""
    virtual_s: float | None = None
    """How long a simulated stage took."""
    sealed: str | None = None
    """Its true state, for checkpoints and overlays alone."""


class Sent(Message, frozen=True):
    flags: dict[int, Flags]
    """Of the radios that raised any."""
    leads: dict[int, Leads] = {}  # noqa: RUF012
    """Of those for which they have changed."""
    energies: tuple[Annotated[float, Meta(ge=0, le=1e30)], ...] = ()
    """Of each part's samples, in the order of the bursts, in units of a symbol at full power."""


class Captured(Message, frozen=True, kw_only=True):
    flags: Flags
    samples: Array | None = None
    """``[channels, samples]``, for a raw frame or when asked for."""


class Ranged(Captured, frozen=True):
    detection: Detection | None
    noise_power: float
    profile: Profile | None = None
    blanked: float = 0.0
    """The share that bursts took of the preamble, or of the capture if none was found."""
    peak: float = 1.0
    """The largest I or Q between the bursts, if there were any."""


class Sounded(Captured, frozen=True):
    estimates: Estimates
    gaps: Gaps


class Summed(Captured, frozen=True):
    grid: Array
    """``[symbols, subcarriers]``, still scrambled."""
    checks: Array
    gaps: Gaps
    spectrum: Array


Heard = Captured | Ranged | Sounded | Summed
Reply = Done | Ready | Prepared | Evaluated | Clocked | RadioRead | Moved | Sent | Heard
