"""The hosted program behind ``PlutoRadio``: one device, and its streams while it is configured."""

import importlib
from typing import Any, Protocol

from .pluto_device import Device
from .pluto_pyadi import Pumps
from .pluto_streams import Incoming, Outgoing, Samples, Stream
from .serve import Refusal, serve

_BLOCK_MULTIPLE = 1024
_POLL_S = 0.2


class Streaming(Protocol):
    def halt(self) -> None:
        """Stop, and destroy the device's buffers with whatever is in them."""


class PlutoService:
    def __init__(self) -> None:
        self._device: Device
        self._claimed = False
        self._streaming: Streaming | None = None
        self._outgoing: Outgoing | None = None
        self._incoming: Incoming | None = None

    def open(self, uri: str, libraries: dict[str, str], options: dict[str, Any]) -> dict[str, Any]:
        """``libraries`` says where the parent has pyadi-iio and libiio's bindings.

        Nothing is written until ``claim``, since this may turn out to be somebody else's radio.
        """
        self._uri, self._options = uri, options
        if options["streaming"] == "gr-iio":
            # First, so that the bindings find the libiio that gr-iio was built against.
            importlib.import_module("gnuradio.iio")
        self._device = Device(uri, libraries)
        return {
            "serial": self._device.serial,
            "carrier_hz": self._device.carrier_range_hz(),
            "reference_hz": options["xo_correction_hz"] or self._device.assumed_reference_hz(),
        }

    def claim(self) -> None:
        """Silence the radio, now and at the end."""
        self._claimed = True
        self.make_safe()

    def configure(self, settings: dict[str, float], shared_clock: bool) -> dict[str, float]:
        """The gain comes up last, when the transmitter is tuned and already sending zeros.

        Carrier and rate are returned as they were set, once the radio has confirmed them. It reads
        them rounded down, which is further from the truth, and setting a reading would move it.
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
        self._start_streams(settings["sample_rate_hz"])
        applied = {key: float(value) for key, value in whole.items()}
        return applied | {"tx_gain_db": device.set_tx_gain(settings["tx_gain_db"])}

    def now(self) -> dict[str, int]:
        """A direction that does not stream shows the other's count."""
        ticks = {direction: stream.now() for direction, stream in self._streams().items()}
        return dict.fromkeys(("tx", "rx"), max(ticks.values())) | ticks

    def transmit(self, tick: int, samples: Samples) -> dict[str, bool]:
        if not self._outgoing:
            raise Refusal("it only receives; set options.directions to 'tx' or 'both'")
        return self._outgoing.schedule(tick, samples[0])

    def receive(self, tick: int, count: int) -> dict[str, bool]:
        if not self._incoming:
            raise Refusal("it only transmits; set options.directions to 'rx' or 'both'")
        return self._incoming.schedule(tick, count)

    def await_tick(self, direction: str, tick: int) -> dict[str, bool]:
        """Returns soon either way, so that the watchdog need not know how long a shot takes."""
        if not self._streams()[direction].reaches(tick, _POLL_S):
            return {"reached": False}
        return {"reached": True, "overflowed": self._device.had_gap(direction)}

    def collect(self) -> dict[str, Any]:
        assert self._incoming
        samples, clipped = self._incoming.collect()
        return {"samples": samples, "clipped": clipped}

    def read_back(self) -> dict[str, str]:
        return self._device.identity | self._device.settings()

    def make_safe(self) -> None:
        self._stop()
        self._device.power_down_transmitter()

    def close(self) -> None:
        if self._claimed:
            self.make_safe()

    def _stop(self) -> None:
        if self._outgoing:
            self._outgoing.cancel()
        self._device.attenuate()
        streaming, self._streaming = self._streaming, None
        if streaming:
            streaming.halt()
        self._outgoing = self._incoming = None
        self._device.zero_tones()

    def _streams(self) -> dict[str, Stream]:
        both = {"tx": self._outgoing, "rx": self._incoming}
        return {direction: stream for direction, stream in both.items() if stream}

    def _start_streams(self, rate_hz: float) -> None:
        options = self._options
        block = int(options["buffer_s"] * rate_hz) // _BLOCK_MULTIPLE * _BLOCK_MULTIPLE
        buffers, timeout_s = options["kernel_buffers"], options["timeout_s"]
        if options["directions"] != "rx":
            self._outgoing = Outgoing(block, (buffers + 1) * block, timeout_s)
        if options["directions"] != "tx":
            self._incoming = Incoming(block, timeout_s)
        for direction in self._streams():
            self._device.set_kernel_buffers(direction, buffers)
        if options["streaming"] == "gr-iio":
            from .pluto_flowgraph import Flowgraph

            self._streaming = Flowgraph(self._uri, self._outgoing, self._incoming)
        else:
            self._streaming = Pumps(self._device.sdr, self._outgoing, self._incoming)
        # A count means something only once the queues have settled. Gaps before that are harmless.
        for direction in self._streams():
            while not self.await_tick(direction, buffers * block)["reached"]:
                pass


if __name__ == "__main__":
    serve(PlutoService())
