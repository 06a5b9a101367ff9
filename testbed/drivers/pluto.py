"""The ADALM-Pluto as a ranged Radio. libiio runs in a child process: see ``hosted.pluto``.

A gap in a stream shifts that stream's ticks for good. The next burst or capture to end is flagged
``overflowed``, and the radio must then be ranged again. So it is when a queue changes its length,
which ``capabilities`` then follows.
"""

import importlib.util
import logging
import sys
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from testbed.core.config.bench import Bench, RadioSpec
from testbed.core.errors import BenchError
from testbed.core.radio import Capabilities, Capture, Flags, RadioSettings, ReadBack, Shot, Ticks
from testbed.core.units import Array
from testbed.drivers.host import Host, find_interpreter
from testbed.drivers.hosted.pluto_depth import Queue
from testbed.drivers.hosted.pluto_device import FULL_ATTENUATION_DB
from testbed.drivers.lead import Allowance
from testbed.drivers.locks import locked
from testbed.drivers.pluto_address import present_uri
from testbed.drivers.pluto_faults import faults
from testbed.drivers.pluto_options import read_options
from testbed.drivers.pluto_queues import ladder, reach

_MIN_RATE_HZ = 521e3
_USB_RATE_HZ = 5e6
_RX_FULL_SCALE_DBM = 0.0
_RX_GAIN_DB_UP_TO_HZ = {1.3e9: (-1.0, 73.0), 4e9: (-3.0, 71.0), float("inf"): (-10.0, 62.0)}
_RX_GAIN_DB_IN_EVERY_BAND = (-1.0, 62.0)
_WATCHDOG_MARGIN_S = 1.0
_SETUP_S = 20.0
_GENEROUS_LEAD_S = 0.1
_GENEROUS_TRIP_S = 0.03
_LEAST_UNCERTAINTY_S = 0.03
_USUAL_BACKLOG_BLOCKS = 8

_log = logging.getLogger(__name__)


class PlutoRadio:
    """Opening one silences it, whatever an earlier program left running."""

    def __init__(self, spec: RadioSpec, bench: Bench) -> None:
        options = read_options(spec, bench)
        if not bench.safety.transmit:
            options = options.model_copy(update={"directions": "rx"})
        self._options = options
        self._address = spec.address
        self._serial = options.serial
        self._name = f"Pluto {spec.address}"
        self._lease_s = bench.control.lease_s
        self._may_radiate = False
        self._configured: dict[str, str] | None = None
        """The read-back as ``configure`` left it."""
        self._scheduled: dict[str, tuple[dict[str, Any], int]] = {}
        """The host's reply to each direction's burst or capture, and the tick at which it ends."""
        self._rate_hz = 0.0
        self._queues: dict[str, Queue] = {}
        self._trip = Allowance.fixed(_GENEROUS_TRIP_S)
        gr_iio = options.streaming == "gr-iio"
        self._python = find_interpreter("iio", options.python) if gr_iio else sys.executable
        with ExitStack() as held:
            self._host, described = self._open(held if bench.safety.transmit else None)
            self._held = held.pop_all()
        self._serial = described["serial"] or None
        self._capabilities = Capabilities(
            timing="ranged",
            clock=bench.clock,
            tx_channels=1,
            rx_channels=1,
            carrier_hz=tuple(described["carrier_hz"]),
            sample_rate_hz=(_MIN_RATE_HZ, _USB_RATE_HZ / (1 + (options.directions == "both"))),
            tx_gain_db=(FULL_ATTENUATION_DB, 0.0),
            rx_gain_db=_rx_gain_range_db(bench.carrier_hz),
            rx_full_scale_dbm=_RX_FULL_SCALE_DBM,
            converter_bits=12,
            min_lead_s=options.lead_s or _GENEROUS_LEAD_S,
            tick_uncertainty_s=_LEAST_UNCERTAINTY_S,
            reference_hz=described["reference_hz"],
            serial=self._serial,
            reads_back=True,
        )

    @property
    def capabilities(self) -> Capabilities:
        return self._capabilities

    def configure(self, settings: RadioSettings) -> RadioSettings:
        """Restarts the streams, and with them the ticks."""
        self._capabilities.check(self._name, settings)
        self._configured, self._may_radiate, self._scheduled = None, True, {}
        options, clock, rate_hz = self._options, self._capabilities.clock, settings.sample_rate_hz
        try:
            applied = self._host.call(
                "configure",
                extra_s=_SETUP_S,
                settings=asdict(settings),
                shared_clock=clock == "shared",
                ladders={side: ladder(options, clock, rate_hz, side) for side in options.streamed},
            )
            self._configured = self._host.call("read_back")
            if clock == "free" and rate_hz != self._rate_hz:
                self._trip = Allowance.measured(lambda: self.now().rx, rate_hz)
            self._rate_hz = rate_hz
            self._read_queues()
        except BenchError:
            self.make_safe()
            raise
        self._follow_the_queues()
        return RadioSettings(**applied)

    def now(self) -> Ticks:
        self._require_configured()
        return Ticks(**self._host.call("now"))

    def transmit(self, shot: Shot, tick: int, samples: Array) -> None:
        self._require_configured()
        if samples.ndim != 2 or len(samples) != 1 or not np.isfinite(samples).all():
            raise BenchError(f"{self._name}: a burst must be finite samples of shape [1, samples]")
        reply = self._host.call("transmit", tick=tick, samples=samples)
        self._scheduled["tx"] = (reply, tick + samples.shape[1])

    def wait_transmitted(self) -> Flags:
        return _flags(self._wait("tx", "burst"))

    def receive(self, shot: Shot, tick: int, count: int) -> None:
        self._require_configured()
        self._scheduled["rx"] = (self._host.call("receive", tick=tick, count=count), tick + count)

    def wait_received(self) -> Capture:
        outcome = self._wait("rx", "capture")
        return Capture(outcome["samples"], _flags(outcome))

    def read_back(self) -> ReadBack:
        values = self._host.call("read_back")
        found = faults(self._configured or {}, values, self._options.streamed)
        for side, queue in self._queues.items() if self._configured else ():
            values[f"{side}_queue"] = f"{queue.buffers} x {queue.block}"
        return ReadBack(values, found, self._host.log())

    def make_safe(self) -> None:
        """If the child process cannot do it, a new one tries. A radio that is gone is logged."""
        self._configured, self._scheduled = None, {}
        if not self._may_radiate:
            return
        try:
            self._host.call("make_safe")
        except BenchError:
            self._host.close()
            try:
                self._open()[0].close()
            except BenchError:
                _log.warning("%s could not be reached to silence it; unplug it", self._name)
        self._may_radiate = False

    def close(self) -> None:
        try:
            self.make_safe()
        finally:
            self._host.close()
            self._held.close()

    def _open(self, held: ExitStack | None = None) -> tuple[Host, dict[str, Any]]:
        """A child process that holds the silenced radio, and its serial, range and reference.

        ``held`` gets the lock on the serial, so that no other address reaches the same radio.
        Silencing takes none: whoever holds it may be stuck.
        """
        libraries = {name: self._locate(name) for name in ("iio", "adi")}
        uri, options = present_uri(self._address), self._options.model_dump()
        timeout_s = self._options.timeout_s + _WATCHDOG_MARGIN_S
        host = Host(self._name, "pluto", self._python, timeout_s, lease_s=self._lease_s)
        try:
            described = host.call(
                "open", extra_s=_SETUP_S, uri=uri, libraries=libraries, options=options
            )
            self._require_serial(described["serial"])
            if held and described["serial"]:
                held.enter_context(locked(f"the Pluto with the serial {described['serial']}"))
            host.call("claim", extra_s=_SETUP_S)
        except BaseException:
            host.close()
            raise
        return host, described

    def _require_serial(self, serial: str) -> None:
        if self._serial and serial.lower() != self._serial.lower():
            found = f"has the serial {serial}" if serial else "has none"
            raise BenchError(
                f"{self._name}: the serial {self._serial} is expected, but the radio there "
                f"{found}, and was left alone; correct the address or the serial"
            )

    def _locate(self, module: str) -> str:
        spec = importlib.util.find_spec(module)
        if spec is None or spec.origin is None:
            raise BenchError(f"{self._name}: run `pip install pyadi-iio 'pylibiio<1'`")
        return spec.origin

    def _require_configured(self) -> None:
        if not self._configured:
            raise BenchError(f"{self._name} is not configured")

    def _wait(self, direction: str, what: str) -> dict[str, Any]:
        self._require_configured()
        if direction not in self._scheduled:
            raise BenchError(f"{self._name}: no {what} is scheduled")
        reply, end_tick = self._scheduled.pop(direction)
        awaited = None if reply["spare"] < 0 else end_tick
        while not (outcome := self._host.call("outcome", direction=direction, end_tick=awaited)):
            pass
        if not outcome["fits"]:
            self._host.call("refit", extra_s=_SETUP_S, direction=direction)
            self._read_queues()
        if not outcome["overflowed"]:
            self._trip.note(reply["spare"] / self._rate_hz)
        self._follow_the_queues()
        return reply | outcome

    def _read_queues(self) -> None:
        self._queues = {side: Queue(*queue) for side, queue in self._host.call("queues").items()}

    def _follow_the_queues(self) -> None:
        """A receive queue is empty but after a pause, so only the length of one block counts."""
        sending, hearing = self._queues.get("tx"), self._queues.get("rx")
        ahead = max(reach(sending) if sending else 0, hearing.block if hearing else 0)
        behind = min(hearing.samples, _USUAL_BACKLOG_BLOCKS * hearing.block) if hearing else 0
        unsure_s = max(sending.samples if sending else 0, behind) / self._rate_hz
        least_s = _GENEROUS_LEAD_S * (self._capabilities.clock == "shared")
        lead_s = self._options.lead_s or max(ahead / self._rate_hz + self._trip.seconds, least_s)
        self._capabilities = replace(
            self._capabilities,
            min_lead_s=lead_s,
            tick_uncertainty_s=max(unsure_s, _LEAST_UNCERTAINTY_S),
        )


def _flags(outcome: dict[str, Any]) -> Flags:
    return Flags(outcome["spare"] < 0, outcome.get("clipped", False), outcome["overflowed"])


def _rx_gain_range_db(carrier_hz: float | None) -> tuple[float, float]:
    """The transceiver has a gain table for each of three bands."""
    if carrier_hz is None:
        return _RX_GAIN_DB_IN_EVERY_BAND
    return next(gains for top_hz, gains in _RX_GAIN_DB_UP_TO_HZ.items() if carrier_hz <= top_hz)
