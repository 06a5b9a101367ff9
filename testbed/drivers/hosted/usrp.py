"""The requests that ``testbed.drivers.usrp`` makes of a USRP: settings, bursts and captures."""

import gc
import time
from typing import Any

import numpy as np
from gnuradio import uhd
from numpy.typing import NDArray

from .serve import Refusal, serve
from .usrp_device import Device
from .usrp_flowgraph import Flowgraph
from .usrp_span import IDLE_POLL_S, POLL_S, HandOver, Span

# A network USRP hides for three seconds after the death of the last program that used it.
_CLAIM_S = 4.0
_NEAREST_START_S = 0.001
_EVENT_PATIENCE_S = 1.0
_SAMPLE_PATIENCE_S = 0.5
_LONGEST_WAIT_S = 0.05
_LOCK_INTERVAL_S = 0.5
_WARM_UP_BURSTS = 2
_WARM_UP_SAMPLES = 1000
_WARM_UP_LEAD_S = 0.05


class Usrp:
    _graph: Flowgraph
    _device: Device

    def __init__(self) -> None:
        self._opened = False
        self._asked_rate_hz = self._rate_hz = 0.0
        self._aligned = False
        self._burst: Span | None = None
        self._capture: Span | None = None
        self._hurried = self._earlier_trouble = False
        self._locks_read_at = 0.0
        self._hand_over: HandOver | None = None

    def open(self, options: dict[str, Any]) -> dict[str, Any]:
        self._transmits = options["transmits"]
        self._pps = options["pps"]
        self._channels = len(options["rx_channels"])
        self._graph = _claim(options)
        self._device = Device(self._graph.sink, self._graph.source, options)
        self._device.select_inputs()
        self._graph.top.start()
        self._opened = True
        gc.freeze()  # A collection that went through the libraries would outlast a short lead.
        return self._device.describe()

    def configure(
        self,
        carrier_hz: float,
        sample_rate_hz: float,
        tx_gain_db: float,
        rx_gain_db: float,
        hurried: bool,
    ) -> dict[str, Any]:
        """``hurried`` keeps acknowledgements and lock sensors out of the time between shots."""
        self.make_safe()
        self._hurried = False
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
        self._hurried, self._earlier_trouble = hurried, False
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
            self._hand_over = HandOver(burst, self._graph.all_sent, self._now_s)
        return {"over_in_s": burst.end_s - burst.scheduled_s}

    def receive(self, tick: int, count: int) -> dict[str, float]:
        self._capture = capture = self._span(tick, count)
        if not capture.skipped:
            self._graph.listen(uhd.time_spec.from_ticks(tick, self._rate_hz), count)
            # gr-uhd only logs a late command, so see for ourselves when the radio had it.
            capture.handed_s = self._now_s()
        return {"over_in_s": capture.end_s - capture.scheduled_s}

    def burst_outcome(self) -> dict[str, Any] | None:
        """The burst's flags, or after a short wait ``None``.

        It is good if it is acknowledged or, in a hurry, if the radio had all of it before its time
        and has said nothing against it so far.
        """
        burst = self._burst
        assert burst is not None
        trusted = False
        if not burst.skipped:
            now_s = self._pause(burst)
            self._earlier_trouble |= burst.take_events(self._graph.new_events(), not self._hurried)
            trusted = self._hurried and burst.spare_s is not None
            if now_s < burst.end_s:
                return None
            if not (trusted or burst.events) and now_s < burst.end_s + _EVENT_PATIENCE_S:
                time.sleep(IDLE_POLL_S)
                return None
        self._burst = None
        self._stop_watching()
        self._check_locks(waiting=False)
        late = burst.skipped or "time_error" in burst.events
        good = burst.events == {"burst_ack"} or (trusted and not burst.events)
        earlier_trouble, self._earlier_trouble = self._earlier_trouble, False
        return {
            "late": late,
            "overflowed": not (late or good),
            "spare_s": burst.spare_s,
            "earlier_trouble": earlier_trouble,
        }

    def capture_outcome(self) -> dict[str, Any] | None:
        """The samples and their flags, or after a short wait ``None``."""
        capture = self._capture
        assert capture is not None
        samples, whole = np.zeros((self._channels, capture.count), np.complex64), False
        if not capture.skipped:
            now_s = self._pause(capture)
            if now_s < capture.end_s:
                return None
            if (heard := self._await_samples(capture.count)) != capture.heard:
                capture.heard, capture.heard_s = heard, now_s
            dried_up = now_s > max(capture.end_s, capture.heard_s) + _SAMPLE_PATIENCE_S
            if heard >= capture.count or dried_up:
                samples, whole = self._graph.capture(capture.tick, capture.count, self._rate_hz)
            if not (whole or dried_up):
                time.sleep(POLL_S)
                return None
        self._capture = None
        self._check_locks(waiting=False)
        late = capture.skipped or (capture.spare_s is None and not capture.heard)
        flags = {"late": late, "overflowed": not (whole or late)}
        return flags | {"samples": samples, "spare_s": capture.spare_s}

    def read_back(self) -> dict[str, Any]:
        return {"values": self._device.values(), "faults": self._device.lock_faults()}

    def make_safe(self) -> None:
        """Attenuate, and cancel what is scheduled by moving the radio's time beyond it.

        UHD has no call that withdraws a queued burst, but a radio drops one whose time has passed.
        """
        self._device.attenuate()
        spans = [span for span in (self._burst, self._capture) if span and not span.skipped]
        end_s = max((span.end_s for span in spans), default=0.0)
        if end_s > self._now_s():
            self._aligned = False
            self._device.jump_to(end_s + 1)
        self._burst = self._capture = None
        self._stop_watching()
        # Writes are queued, and a read returns only once they have all been carried out.
        self._device.now()

    def close(self) -> None:
        if self._opened:
            self.make_safe()
        if hasattr(self, "_device"):
            del self._device
            self._graph.release()

    def _now_s(self) -> float:
        return self._device.now().get_real_secs()

    def _span(self, tick: int, count: int) -> Span:
        now_s, start_s = self._now_s(), tick / self._rate_hz
        end_s, too_near = (tick + count) / self._rate_hz, start_s < now_s + _NEAREST_START_S
        return Span(tick, count, now_s, start_s, end_s, skipped=too_near)

    def _stop_watching(self) -> None:
        hand_over, self._hand_over = self._hand_over, None
        if hand_over:
            hand_over.stop()

    def _pause(self, span: Span) -> float:
        """Sleep towards the end of a span, and return the radio's time."""
        self._check_locks(waiting=True)
        until = time.monotonic() + _LONGEST_WAIT_S
        while (now_s := self._now_s()) < span.end_s and (left_s := until - time.monotonic()) > 0:
            time.sleep(min(max(span.end_s - now_s, POLL_S), left_s))
        return now_s

    def _await_samples(self, count: int) -> int:
        until = time.monotonic() + _LONGEST_WAIT_S
        while (heard := self._graph.heard()) < count and time.monotonic() < until:
            time.sleep(POLL_S)
        return heard

    def _check_locks(self, waiting: bool) -> None:
        """After every span or, in a hurry, now and then while waiting for one."""
        due = time.monotonic() > self._locks_read_at + _LOCK_INTERVAL_S
        if not ((waiting and due) if self._hurried else not waiting):
            return
        try:
            self._device.require_locks()
        except Refusal:
            self._aligned = False
            raise
        self._locks_read_at = time.monotonic()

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
