"""USRP B2xx, N210 and X310 through gr-uhd. The flowgraph runs in a host, as ``hosted.usrp``."""

import logging
import time
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from testbed.core.config.bench import Bench, RadioSpec
from testbed.core.errors import BenchError
from testbed.core.radio import Capabilities, Capture, Flags, RadioSettings, ReadBack, Shot, Ticks
from testbed.core.units import Array
from testbed.drivers.framing import Framing
from testbed.drivers.host import Host, find_interpreter
from testbed.drivers.lead import Allowance
from testbed.drivers.usrp_opening import open_in
from testbed.drivers.usrp_options import read_address, read_options

_CONVERTER_BITS = {"b200": 12, "usrp2": 14, "x300": 14}
_CONFIGURE_S = 10.0
_MOST_SAMPLES = 2**20
_LARGEST_RAIL = 32767 / 32768
_CLIPPED_RAIL = 0.995
_OVERDUE_WAITS = 20
_GENEROUS_LEAD_S = 0.1

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Scheduled:
    tick: int
    deadline: float
    """On ``time.monotonic``."""
    clipped: bool = False


class UsrpRadio:
    """A timed radio. With a PPS, ``configure`` sets its time to a whole second at an edge.

    That time base holds until the sample rate changes or ``make_safe`` cancels something. The next
    ``configure`` then sets it anew, to another whole second. Without a PPS it counts as it finds.

    On a free clock the lead follows what the computer sustains, and a burst that the radio had in
    time counts as good without its acknowledgement, which gr-uhd passes on up to 100 ms later.
    """

    def __init__(self, spec: RadioSpec, bench: Bench) -> None:
        arguments, options = read_address(spec.address), read_options(spec)
        identity = arguments.get("addr") or arguments.get("serial") or arguments["resource"]
        self._name = f"USRP {identity}"
        self._lease_s = bench.control.lease_s
        self._options = options
        self._python = find_interpreter("uhd", options.python)
        # A B210 cannot stream two channels one way and one the other.
        receive_only = options.receive_only or (
            arguments["type"] == "b200" and len(options.rx_channels) > 1
        )
        self._opening = options.model_dump() | {
            "address": ",".join(f"{key}={value}" for key, value in arguments.items()),
            "family": arguments["type"],
            "chooses_master_clock": arguments["type"] == "b200"
            and "master_clock_rate" not in arguments,
            "pps": options.pps,
            "clock_source": options.clock_source
            or ("external" if bench.clock == "shared" else "internal"),
            "transmits": bench.safety.transmit and not receive_only,
        }
        self._armed = self._configured = False
        self._framing = Framing(0, (0.0, 0.0))
        self._burst: _Scheduled | None = None
        self._capture: _Scheduled | None = None
        self._lead = Allowance.fixed(options.lead_s or _GENEROUS_LEAD_S)
        self._rate_hz = 0.0
        described = self._open()
        ranges: dict[str, Any] = {name: tuple(ends) for name, ends in described["ranges"].items()}
        self._capabilities = Capabilities(
            timing="timed",
            clock="free" if described["steers_its_crystal"] else bench.clock,
            tx_channels=0 if receive_only else 1,
            rx_channels=len(options.rx_channels),
            rx_full_scale_dbm=options.rx_full_scale_dbm,
            converter_bits=_CONVERTER_BITS[arguments["type"]],
            min_lead_s=self._lead.seconds,
            tick_uncertainty_s=0.0,
            pps=options.pps,
            serial=described["serial"] or None,
            reads_back=True,
            **ranges,
        )

    @property
    def capabilities(self) -> Capabilities:
        return self._capabilities

    def configure(self, settings: RadioSettings) -> RadioSettings:
        self._capabilities.check(self._name, settings)
        self._armed |= self._host.alive
        self._configured = False
        self._burst = self._capture = None
        hurried = self._capabilities.clock == "free"
        applied = self._host.call(
            "configure", extra_s=_CONFIGURE_S, hurried=hurried, **asdict(settings)
        )
        shift_turns, rate_hz = tuple(applied.pop("shift_turns")), applied["sample_rate_hz"]
        self._framing = Framing.of(rate_hz, shift_turns)
        self._configured = True
        if hurried and not self._options.lead_s and rate_hz != self._rate_hz:
            self._lead = Allowance.measured(lambda: self.now().rx, rate_hz)
        self._rate_hz = rate_hz
        self._capabilities = replace(
            self._capabilities, shift_turns=shift_turns, min_lead_s=self._lead.seconds
        )
        return RadioSettings(**applied)

    def now(self) -> Ticks:
        tick = self._call("now")["tick"]
        return Ticks(tick, tick)

    def transmit(self, shot: Shot, tick: int, samples: Array) -> None:
        if not self._opening["transmits"]:
            raise BenchError(
                f"{self._name} only receives; to transmit, set safety.transmit, leave out "
                "options.receive_only, and on a B210 use one receive channel"
            )
        if samples.ndim != 2 or len(samples) != 1 or not np.isfinite(samples).all():
            raise BenchError(f"{self._name}: a burst must be finite samples of shape [1, samples]")
        if self._burst:
            self.wait_transmitted()
        self._require_fitting(samples.shape[1])
        start, framed = self._framing.burst(tick, samples)
        rails = framed[0].view(np.float32)
        limited = rails.clip(-_LARGEST_RAIL, _LARGEST_RAIL).view(np.complex64)
        reply = self._call("transmit", tick=start, samples=limited)
        clipped = _peak(samples) > 1 or _peak(framed) > 1
        self._burst = _Scheduled(tick, self._deadline(reply), clipped)

    def wait_transmitted(self) -> Flags:
        burst, self._burst = self._burst, None
        if burst is None:
            raise BenchError(f"{self._name}: no burst is scheduled")
        flags = self._outcome("burst_outcome", burst)
        return Flags(clipped=burst.clipped and not flags["late"], **flags)

    def receive(self, shot: Shot, tick: int, count: int) -> None:
        if self._capture:
            self.wait_received()
        self._require_fitting(count)
        start, length = self._framing.window(tick, count)
        reply = self._call("receive", tick=start, count=length)
        self._capture = _Scheduled(tick, self._deadline(reply))

    def wait_received(self) -> Capture:
        capture, self._capture = self._capture, None
        if capture is None:
            raise BenchError(f"{self._name}: no capture is scheduled")
        outcome = self._outcome("capture_outcome", capture)
        heard = outcome.pop("samples")
        clipped = _peak(heard[:, self._framing.guard :]) >= _CLIPPED_RAIL
        return Capture(
            self._framing.capture(capture.tick, heard), Flags(clipped=clipped, **outcome)
        )

    def read_back(self) -> ReadBack:
        return ReadBack(**self._host.call("read_back"), log=self._host.log())

    def make_safe(self) -> None:
        """A radio that cannot be reached is logged, so as not to hide the error that led here."""
        self._configured, self._burst, self._capture = False, None, None
        if not self._armed:
            return
        try:
            if self._host.alive:
                self._host.call("make_safe")
            else:
                # A host that was killed left the gain up. Opening the radio turns it down.
                self._host.close()
                self._open()
        except BenchError as error:
            _log.warning("Could not turn the transmit gain down. %s", error)
        self._armed = False

    def close(self) -> None:
        try:
            self.make_safe()
        finally:
            self._host.close()

    def _open(self) -> dict[str, Any]:
        self._host = Host(
            self._name, "usrp", self._python, self._options.timeout_s, lease_s=self._lease_s
        )
        return open_in(self._host, self._name, self._opening)

    def _require_fitting(self, count: int) -> None:
        if not 0 < count <= _MOST_SAMPLES:
            raise BenchError(
                f"{self._name}: a shot has 1 to {_MOST_SAMPLES:,} samples, not {count:,}; "
                "lower modem.coherence_s"
            )

    def _call(self, method: str, **arguments: Any) -> dict[str, Any]:
        if not self._configured:
            raise BenchError(f"{self._name} is not configured")
        return self._host.call(method, **arguments)

    def _deadline(self, reply: dict[str, Any]) -> float:
        return time.monotonic() + max(0.0, reply["over_in_s"]) + self._options.timeout_s

    def _outcome(self, method: str, scheduled: _Scheduled) -> dict[str, Any]:
        """Ask in short waits, so that ``make_safe`` never queues behind a long one."""
        overdue = 0
        while not (outcome := self._call(method)):
            overdue += time.monotonic() > scheduled.deadline
            if overdue > _OVERDUE_WAITS:
                raise BenchError(
                    f"{self._name}: its time does not reach the end of the shot; check its "
                    "reference clock, and that no other program uses it"
                )
        spare_s = outcome.pop("spare_s")
        if outcome.pop("earlier_trouble", False) or outcome["late"]:
            self._lead.note_late()
        elif spare_s is not None:
            self._lead.note(spare_s)
        self._capabilities = replace(self._capabilities, min_lead_s=self._lead.seconds)
        return outcome


def _peak(samples: Array) -> float:
    """On either rail."""
    return float(max(np.abs(samples.real).max(), np.abs(samples.imag).max()))
