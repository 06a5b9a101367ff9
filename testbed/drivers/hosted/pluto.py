"""The hosted program behind ``PlutoRadio``: one device, and its streams while it is configured."""

import gc
import importlib
from typing import Any

from .pluto_depth import Depth, Queue
from .pluto_device import Device
from .pluto_lane import Lane, Streaming
from .pluto_pyadi import Pump
from .pluto_streams import Incoming, Outgoing, Samples
from .serve import Refusal, serve

_MEASURED_S = 0.25
_AMPLE_PAUSE_S = 0.04


class PlutoService:
    def __init__(self) -> None:
        self._device: Device
        self._claimed = False
        self._lanes: dict[str, Lane] = {}
        self._depths: dict[str, Depth] = {}

    def open(self, uri: str, libraries: dict[str, str], options: dict[str, Any]) -> dict[str, Any]:
        """``libraries`` says where the parent has pyadi-iio and libiio's bindings.

        Nothing is written until ``claim``, since this may turn out to be somebody else's radio.
        """
        self._uri, self._options = uri, options
        if options["streaming"] == "gr-iio":
            # First, so that the bindings find the libiio that gr-iio was built against.
            importlib.import_module("gnuradio.iio")
        self._device = Device(uri, libraries)
        gc.freeze()  # A collection that went through the libraries would outlast a short queue.
        return {
            "serial": self._device.serial,
            "carrier_hz": self._device.carrier_range_hz(),
            "reference_hz": options["xo_correction_hz"] or self._device.assumed_reference_hz(),
        }

    def claim(self) -> None:
        """Silence the radio, now and at the end."""
        self._claimed = True
        self.make_safe()

    def configure(
        self, settings: dict[str, float], shared_clock: bool, ladders: dict[str, list[list[int]]]
    ) -> dict[str, float]:
        """The gain comes up last, when the transmitter is tuned and already sending zeros.

        Carrier and rate are returned as they were set, once the radio has confirmed them. It reads
        them rounded down, which is further from the truth, and setting a reading would move it.
        ``ladders`` has the queues to choose from, for each direction that is to stream.
        """
        device = self._device
        self._stop()
        if shared_clock:
            device.require_external_reference()
        elif self._options["xo_correction_hz"]:
            device.correct_reference(self._options["xo_correction_hz"])
        whole = {
            key: round(settings[key]) for key in ("carrier_hz", "sample_rate_hz", "rx_gain_db")
        }
        transmits = self._options["directions"] != "rx"
        device.tune(whole["carrier_hz"], whole["sample_rate_hz"], whole["rx_gain_db"], transmits)
        for direction, ladder in ladders.items():
            self._start(direction, [Queue(*queue) for queue in ladder], settings["sample_rate_hz"])
        applied = {key: float(value) for key, value in whole.items()}
        return applied | {"tx_gain_db": device.set_tx_gain(settings["tx_gain_db"])}

    def now(self) -> dict[str, int]:
        """A direction that does not stream shows the other's count."""
        ticks = {direction: lane.stream.now() for direction, lane in self._lanes.items()}
        return dict.fromkeys(("tx", "rx"), max(ticks.values())) | ticks

    def transmit(self, tick: int, samples: Samples) -> dict[str, int]:
        if "tx" not in self._lanes:
            raise Refusal("it only receives; set options.directions to 'tx' or 'both'")
        return self._lanes["tx"].stream.schedule(tick, samples[0])

    def receive(self, tick: int, count: int) -> dict[str, int]:
        if "rx" not in self._lanes:
            raise Refusal("it only transmits; set options.directions to 'rx' or 'both'")
        return self._lanes["rx"].stream.schedule(tick, count)

    def outcome(self, direction: str, end_tick: int | None) -> dict[str, Any] | None:
        """Returns soon either way, so that the watchdog need not know how long a shot takes."""
        lane = self._lanes[direction]
        if (overflowed := lane.outcome(end_tick)) is None:
            return None
        outcome: dict[str, Any] = {"overflowed": overflowed, "fits": lane.fits}
        if direction == "rx":
            outcome["samples"], outcome["clipped"] = lane.stream.collect()
        return outcome

    def refit(self, direction: str) -> None:
        self._lanes[direction].refit()

    def queues(self) -> dict[str, Queue]:
        return {direction: lane.queue for direction, lane in self._lanes.items()}

    def read_back(self) -> dict[str, str]:
        return self._device.identity | self._device.settings()

    def make_safe(self) -> None:
        self._stop()
        self._device.power_down_transmitter()

    def close(self) -> None:
        if self._claimed:
            self.make_safe()

    def _stop(self) -> None:
        if "tx" in self._lanes:
            self._lanes["tx"].stream.cancel()
        self._device.attenuate()
        while self._lanes:
            self._lanes.popitem()[1].halt()
        self._device.zero_tones()

    def _start(self, direction: str, ladder: list[Queue], rate_hz: float) -> None:
        """What was learnt of the computer holds for as long as the choice stays the same."""
        known = direction in self._depths and self._depths[direction].ladder == ladder
        if not known:
            self._depths[direction] = Depth(ladder, rate_hz, receives=direction == "rx")
        lane = Lane(
            self._device,
            direction,
            self._depths[direction],
            self._options["timeout_s"],
            self._streaming,
        )
        self._lanes[direction] = lane
        lane.start()
        if not known and ladder[1:] and ladder[0].pause < _AMPLE_PAUSE_S * rate_hz:
            lane.measure(round(_MEASURED_S * rate_hz))

    def _streaming(self, stream: Outgoing | Incoming) -> Streaming:
        if self._options["streaming"] == "pyadi":
            return Pump(self._device.sdr, stream)
        from .pluto_flowgraph import Flowgraph

        return Flowgraph(self._uri, stream)


if __name__ == "__main__":
    serve(PlutoService())
