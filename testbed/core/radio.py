"""The Radio interface, which simulated and physical radios share.

Time is an integer count of the radio's own samples, a *tick*. On a ``timed`` radio, transmit and
receive ticks are one count. With a PPS, that count agrees between the radios of a bench up to a
whole number of seconds. On a ``ranged`` radio each count starts wherever its stream happened to
start. Samples are complex64 ``[channels, samples]``, with full scale 1 on each of I and Q.
"""

from dataclasses import dataclass
from typing import Literal, Protocol

from testbed.core.errors import BenchError
from testbed.core.units import Array

Timing = Literal["timed", "ranged"]
"""A ``timed`` radio has timestamps. A ``ranged`` one only counts the samples of its streams."""
Clock = Literal["shared", "free"]
"""Whether the radios share a frequency reference, or each runs on its own oscillator."""
Purpose = Literal["calibration", "ranging", "survey", "sounding", "data"]


@dataclass(frozen=True)
class RadioSettings:
    """How a radio is tuned. Gains are on its own scale, as its vendor's tools show them."""

    carrier_hz: float
    sample_rate_hz: float
    tx_gain_db: float
    rx_gain_db: float


@dataclass(frozen=True)
class Capabilities:
    """What a radio can do. Each pair is the lowest and the highest value of that setting."""

    timing: Timing
    clock: Clock
    tx_channels: int
    rx_channels: int
    carrier_hz: tuple[float, float]
    sample_rate_hz: tuple[float, float]
    tx_gain_db: tuple[float, float]
    rx_gain_db: tuple[float, float]
    rx_full_scale_dbm: float
    """The nominal input power of a unit-magnitude sample, at a receive gain of 0 dB."""
    converter_bits: int
    """The resolution of each of I and Q."""
    min_lead_s: float
    """How far after ``now()`` to schedule a shot, so that it is not late on any radio like this.
    It may change from one shot to the next, as may ``tick_uncertainty_s``."""
    tick_uncertainty_s: float
    """How far the ticks of ``now()`` may be from those at the antenna. Ranging searches this."""
    reference_hz: int | None = None
    """What the radio takes its own oscillator to run at, if it can be told: ``xo_correction``."""
    pps: bool = True
    """Whether a timed radio's count was set at a PPS edge. If not, ranging finds its offset."""
    serial: str | None = None
    """The serial number that the radio reports. Stored calibration follows it."""
    shift_turns: tuple[float, float] = (0.0, 0.0)
    """As last configured: how far a digital shifter puts the carrier above the transmitter's and
    the receiver's oscillator, in turns per sample. Its phase is 0 at tick 0."""
    reads_back: bool = False
    """Whether the radio also has ``read_back()``, which returns a ``ReadBack``."""

    @property
    def converter_step(self) -> float:
        """One step of the converters, at full scale 1."""
        return 2.0 ** (1 - self.converter_bits)

    @property
    def rounding_power(self) -> float:
        """The noise that rounding both rails to the converter's steps adds to a sample."""
        return self.converter_step**2 / 6

    def check(self, name: str, settings: RadioSettings) -> None:
        """Refuse settings that are outside the radio's ranges."""
        for field, value in vars(settings).items():
            low, high = getattr(self, field)
            if not low <= value <= high:
                raise BenchError(
                    f"{name}: {field} = {value:g} is outside this radio's range; "
                    f"choose a value from {low:g} to {high:g}"
                )


@dataclass(frozen=True)
class Ticks:
    """The time on a radio's transmit and receive streams, as counts of its own samples.

    On a timed radio the two are one count. On a ranged radio each starts wherever its stream did.
    """

    tx: int
    rx: int


@dataclass(frozen=True)
class Shot:
    """What a burst belongs to. Hardware needs none of it; a simulated channel is keyed by it."""

    id: int
    """It differs from shot to shot, and decides the pilots."""
    purpose: Purpose
    round: int = 0
    level: float | None = None
    """A bound on the rms that the controller expects at the server, as a share of full scale."""
    beam: Array | None = None
    """q, if the server is to take q^H y of an array."""
    antenna_samples: int = 0
    """The capture's length, if it is wanted from each antenna of an array on its own."""
    antenna_turns: tuple[int, ...] = ()
    """In an overlay, such a shot goes out once for each of these antennas, back to back."""

    @property
    def faded(self) -> bool:
        """Whether a simulated channel fades for it."""
        return self.purpose in ("sounding", "data")

    @property
    def overlaid(self) -> bool:
        """Whether it passes through an overlay's channel."""
        return self.purpose not in ("calibration", "ranging")


@dataclass(frozen=True)
class Flags:
    """What went wrong with a burst or a capture, if anything did."""

    late: bool = False
    """The tick had passed, or was too near; nothing was sent or captured."""
    clipped: bool = False
    """A sample reached beyond full scale."""
    overflowed: bool = False
    """The stream lost samples: an underflow when transmitting, an overflow when receiving."""

    def names(self) -> list[str]:
        """The names of the flags that are raised."""
        return [name for name, raised in vars(self).items() if raised]


@dataclass(frozen=True)
class Capture:
    """What a radio received. It always has the requested shape: lost samples are zero, and
    flagged."""

    samples: Array
    """Complex64 ``[channels, count]``, with full scale 1 on each of I and Q."""
    flags: Flags


class Radio(Protocol):
    """Sends and receives samples at given ticks, which are counts of the radio's own samples.

    A node makes it as ``Driver(spec, bench)``, where ``spec`` has the radio's ``address`` and
    ``options``. One burst and one capture may be outstanding at a time. Failures raise
    ``BenchError``.
    """

    @property
    def capabilities(self) -> Capabilities:
        """Its timing, clock and ranges, and the lead that a burst needs."""

    def configure(self, settings: RadioSettings) -> RadioSettings:
        """Apply the settings and return what the device reports, or refuse them."""

    def now(self) -> Ticks:
        """The present time on the radio's own sample clocks."""

    def transmit(self, shot: Shot, tick: int, samples: Array) -> None:
        """Schedule a burst of complex64 ``[1, samples]`` at full scale 1, without waiting for it.
        A late burst never goes out."""

    def wait_transmitted(self) -> Flags:
        """Wait until the scheduled burst is over."""

    def receive(self, shot: Shot, tick: int, count: int) -> None:
        """Schedule a capture of ``count`` samples, without waiting for it."""

    def wait_received(self) -> Capture:
        """Wait until the scheduled capture is over, and return it."""

    def make_safe(self) -> None:
        """Cancel what is scheduled and stay silent until the next ``configure``.

        Idempotent, and callable in any state, also after ``close``.
        """

    def close(self) -> None:
        """Make safe and release the device."""


@dataclass(frozen=True)
class ReadBack:
    """What a radio says of itself now, whatever it was told before.

    A radio's ``read_back()`` changes nothing, transmits nothing, and works before ``configure``.
    """

    values: dict[str, str]
    """The radio's settings, under the vendor's own names."""
    faults: list[str]
    """What among them keeps it from working: each a finding, a semicolon and a remedy."""
    log: str
    """What the vendor's library has written since the radio was opened."""


class SelfReporting(Protocol):
    def read_back(self) -> ReadBack:
        """Changes nothing and transmits nothing. Callable between shots, configured or not."""


@dataclass(frozen=True)
class OverlayLevels:
    """What ranging has measured of the radios beneath an overlay, in units of full scale."""

    link_gain: float
    """The amplitude gain from this radio to the server's."""
    weakest_link_gain: float
    noise_power: float

    def headroom(self, full_power: float) -> float:
        """The amplitude at the server's radio to which the overlay lifts every shot."""
        return full_power * min(self.weakest_link_gain, 1.0)


class Scene(Protocol):
    """A simulated channel, which has to be told what a room would know by itself."""

    def place(self, positions_m: Array) -> None:
        """Where the server's antennas really are."""

    def age(self, rounds: float, moved_s: float) -> None:
        """Fading runs this far ahead of the round's number, and a move has just taken so long."""


class Overlay(Radio, Scene, Protocol):
    """A radio with the experiment's channel laid over it: a transmit channel for each device.

    Calibration and ranging shots bypass the channel. Other shots need ``level`` first.
    """

    def level(self, levels: OverlayLevels) -> None: ...
