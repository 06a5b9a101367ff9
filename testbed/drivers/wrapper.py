"""A base for radios that change some of what another radio does."""

from testbed.core.radio import Capabilities, Capture, Flags, Radio, RadioSettings, Shot, Ticks
from testbed.core.units import Array


class RadioWrapper:
    def __init__(self, radio: Radio) -> None:
        self._radio = radio

    @property
    def capabilities(self) -> Capabilities:
        return self._radio.capabilities

    def configure(self, settings: RadioSettings) -> RadioSettings:
        return self._radio.configure(settings)

    def now(self) -> Ticks:
        return self._radio.now()

    def transmit(self, shot: Shot, tick: int, samples: Array) -> None:
        self._radio.transmit(shot, tick, samples)

    def wait_transmitted(self) -> Flags:
        return self._radio.wait_transmitted()

    def receive(self, shot: Shot, tick: int, count: int) -> None:
        self._radio.receive(shot, tick, count)

    def wait_received(self) -> Capture:
        return self._radio.wait_received()

    def make_safe(self) -> None:
        self._radio.make_safe()

    def close(self) -> None:
        self._radio.close()
