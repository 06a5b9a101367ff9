"""The simulated radio: the Radio interface to one station of a running world."""

from contextlib import suppress

from sim_backend import client
from testbed.core.config.bench import Bench, RadioSpec
from testbed.core.errors import BenchError
from testbed.core.radio import Capabilities, Capture, Flags, RadioSettings, Shot, Ticks
from testbed.core.units import Array
from testbed.drivers.framing import Framing


class SimRadio:
    def __init__(self, spec: RadioSpec, bench: Bench) -> None:
        self._index: int = spec.options["index"]
        self._world = client.Client(spec.address, bench.control.timeout_s)
        try:
            described = self._world.call(client.Describe(self._index))
        except BaseException:
            self._world.close()
            raise
        self.capabilities: Capabilities = described.capabilities
        self._is_usrp = bench.simulation.profile != "generic"
        self._framing: Framing | None = None
        """As the USRP driver's."""
        self._capture_tick = 0

    def configure(self, settings: RadioSettings) -> RadioSettings:
        applied = self._world.call(client.Configure(self._index, settings)).settings
        if self._is_usrp:
            self.capabilities = self._world.call(client.Describe(self._index)).capabilities
            self._framing = Framing.of(applied.sample_rate_hz, self.capabilities.shift_turns)
        return applied

    def now(self) -> Ticks:
        return self._world.call(client.Now(self._index)).ticks

    def transmit(self, shot: Shot, tick: int, samples: Array) -> None:
        if self._framing:
            tick, samples = self._framing.burst(tick, samples)
        self._world.call(client.Transmit(self._index, shot, tick, samples))

    def wait_transmitted(self) -> Flags:
        return self._world.call(client.WaitTransmitted(self._index)).flags

    def receive(self, shot: Shot, tick: int, count: int) -> None:
        self._capture_tick = tick
        if self._framing:
            tick, count = self._framing.window(tick, count)
        self._world.call(client.Receive(self._index, tick, count))

    def wait_received(self) -> Capture:
        capture = self._world.call(client.WaitReceived(self._index)).capture
        if self._framing:
            samples = self._framing.capture(self._capture_tick, capture.samples)
            return Capture(samples, capture.flags)
        return capture

    def place(self, positions_m: Array) -> None:
        self._world.call(client.Place(positions_m))

    def age(self, rounds: float, moved_s: float) -> None:
        self._world.call(client.Age(rounds, moved_s))

    def make_safe(self) -> None:
        with suppress(BenchError):  # A world that has ended is silent already.
            self._world.call(client.MakeSafe(self._index))

    def close(self) -> None:
        self.make_safe()
        self._world.close()
