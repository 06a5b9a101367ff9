"""The requests that ``testbed.drivers.usrp`` makes of a USRP: settings, bursts and captures."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gnuradio import uhd
from numpy.typing import NDArray

from .serve import Refusal, serve
from .usrp_device import Device
from .usrp_flowgraph import Flowgraph

# A network USRP hides for three seconds after the death of the last program that used it.
_CLAIM_S = 4.0
_NEAREST_START_S = 0.003
_EVENT_PATIENCE_S = 1.0
_SAMPLE_PATIENCE_S = 0.5
_LONGEST_WAIT_S = 0.05
_POLL_S = 0.005
_WARM_UP_BURSTS = 2
_WARM_UP_SAMPLES = 1000
_WARM_UP_LEAD_S = 0.05


@dataclass
class _Span:
    """A burst or a capture. Times are the radio's."""

    tick: int
    count: int
    scheduled_s: float
    end_s: float
    skipped: bool
    """It was too near to hand to the radio."""
    late: bool = False
    events: set[str] = field(default_factory=set)
    heard: int = 0
    heard_s: float = 0.0


class Usrp:
    _graph: Flowgraph
    _device: Device

    def __init__(self) -> None:
        self._opened = False
        self._asked_rate_hz = self._rate_hz = 0.0
        self._aligned = False
        self._burst: _Span | None = None
        self._capture: _Span | None = None

    def open(self, options: dict[str, Any]) -> dict[str, Any]:
        self._transmits = options["transmits"]
        self._pps = options["pps"]
        self._channels = len(options["rx_channels"])
        self._graph = _claim(options)
        self._device = Device(self._graph.sink, self._graph.source, options)
        self._device.select_inputs()
        self._graph.top.start()
        self._opened = True
        return self._device.describe()

    def configure(
        self, carrier_hz: float, sample_rate_hz: float, tx_gain_db: float, rx_gain_db: float
    ) -> dict[str, Any]:
        self.make_safe()
        device = self._device
        # A B210 changes its master clock with the rate, and its time with that.
        if sample_rate_hz not in (self._asked_rate_hz, self._rate_hz):
            self._aligned, self._asked_rate_hz, self._rate_hz = False, 0.0, 0.0
            self._rate_hz = device.set_rate(sample_rate_hz)
            self._asked_rate_hz = sample_rate_hz
        applied: dict[str, Any] = {"sample_rate_hz": self._rate_hz}
        applied["carrier_hz"], shifts_hz = device.tune(carrier_hz)
        applied["shift_turns"] = [shift_hz / self._rate_hz for shift_hz in shifts_hz]
        applied["rx_gain_db"] = device.set_gain("rx", rx_gain_db)
        device.require_locks(patient=True)
        if self._pps and not self._aligned:
            device.align_time()
            self._aligned = True
        self._warm_up()
        try:
            return applied | {"tx_gain_db": device.set_gain("tx", tx_gain_db)}
        except Refusal:
            device.attenuate()
            raise

    def now(self) -> dict[str, int]:
        return {"tick": self._device.now().to_ticks(self._rate_hz)}

    def transmit(self, tick: int, samples: NDArray[np.complex64]) -> dict[str, float]:
        self._burst = burst = self._span(tick, len(samples))
        if not burst.skipped:
            self._graph.send(uhd.time_spec.from_ticks(tick, self._rate_hz), samples)
        return {"over_in_s": burst.end_s - burst.scheduled_s}

    def receive(self, tick: int, count: int) -> dict[str, float]:
        self._capture = capture = self._span(tick, count)
        if not capture.skipped:
            self._graph.listen(uhd.time_spec.from_ticks(tick, self._rate_hz), count)
            # gr-uhd only logs a late command, so see for ourselves when the radio had it.
            capture.late = self.now()["tick"] >= tick
        return {"over_in_s": capture.end_s - capture.scheduled_s}

    def burst_outcome(self) -> dict[str, bool] | None:
        """The burst's flags, or after a short wait ``None``. Only an acknowledged one is good."""
        burst = self._burst
        assert burst is not None
        if not burst.skipped:
            now_s = self._pause(burst)
            burst.events |= self._graph.new_events(burst.scheduled_s)
            if now_s < burst.end_s + (0 if burst.events else _EVENT_PATIENCE_S):
                return None
        self._burst = None
        self._require_locks()
        late = burst.skipped or "time_error" in burst.events
        return {"late": late, "overflowed": not late and burst.events != {"burst_ack"}}

    def capture_outcome(self) -> dict[str, Any] | None:
        """The samples and their flags, or after a short wait ``None``."""
        capture = self._capture
        assert capture is not None
        samples, whole = np.zeros((self._channels, capture.count), np.complex64), False
        if not capture.skipped:
            now_s = self._pause(capture)
            if (heard := self._graph.heard()) != capture.heard:
                capture.heard, capture.heard_s = heard, now_s
            dried_up = now_s > max(capture.end_s, capture.heard_s) + _SAMPLE_PATIENCE_S
            if heard >= capture.count or dried_up:
                samples, whole = self._graph.capture(capture.tick, capture.count, self._rate_hz)
            if not (whole or dried_up):
                return None
        self._capture = None
        self._require_locks()
        late = capture.skipped or (capture.late and not capture.heard)
        return {"samples": samples, "late": late, "overflowed": not (whole or late)}

    def read_back(self) -> dict[str, Any]:
        return {"values": self._device.values(), "faults": self._device.lock_faults()}

    def make_safe(self) -> None:
        """Attenuate, and cancel what is scheduled by moving the radio's time beyond it.

        UHD has no call that withdraws a queued burst, but a radio drops one whose time has passed.
        """
        self._device.attenuate()
        spans = [span for span in (self._burst, self._capture) if span and not span.skipped]
        end_s = max((span.end_s for span in spans), default=0.0)
        if end_s > self._device.now().get_real_secs():
            self._aligned = False
            self._device.jump_to(end_s + 1)
        self._burst = self._capture = None
        # Writes are queued, and a read returns only once they have all been carried out.
        self._device.now()

    def close(self) -> None:
        if self._opened:
            self.make_safe()
        if hasattr(self, "_device"):
            del self._device
            self._graph.release()

    def _span(self, tick: int, count: int) -> _Span:
        now_s = self._device.now().get_real_secs()
        too_near = tick / self._rate_hz < now_s + _NEAREST_START_S
        return _Span(tick, count, now_s, (tick + count) / self._rate_hz, skipped=too_near)

    def _pause(self, span: _Span) -> float:
        """Sleep towards the end of a span, and return the radio's time."""
        left_s = span.end_s - self._device.now().get_real_secs()
        time.sleep(min(max(left_s, _POLL_S), _LONGEST_WAIT_S))
        return self._device.now().get_real_secs()

    def _require_locks(self) -> None:
        try:
            self._device.require_locks()
        except Refusal:
            self._aligned = False
            raise

    def _warm_up(self) -> None:
        """The first bursts of a stream are often mistimed, so spend them on zeros."""
        for _ in range(_WARM_UP_BURSTS):
            tick = self.now()["tick"] + round(_WARM_UP_LEAD_S * self._rate_hz)
            self.receive(tick, _WARM_UP_SAMPLES)
            if self._transmits:
                self.transmit(tick, np.zeros(_WARM_UP_SAMPLES, np.complex64))
            while self._burst:
                self.burst_outcome()
            while self._capture:
                self.capture_outcome()


def _claim(options: dict[str, Any]) -> Flowgraph:
    deadline = time.monotonic() + _CLAIM_S
    while True:
        last_try = time.monotonic() > deadline
        try:
            return Flowgraph(
                options["address"],
                options["tx_channel"],
                options["rx_channels"],
                options["transmits"],
            )
        except RuntimeError as error:
            if "No devices found" not in str(error):
                raise
            if last_try:
                raise Refusal(
                    "no radio answers; check its power, cable and address, and that no other "
                    "program uses it"
                ) from error
        time.sleep(0.2)


if __name__ == "__main__":
    serve(Usrp())
