"""A base for radios that change some of what another radio does."""

from typing import cast

from testbed.core.radio import (
    Capabilities,
    Capture,
    Flags,
    Radio,
    RadioSettings,
    ReadBack,
    SelfReporting,
    Shot,
    Ticks,
)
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

    def read_back(self) -> ReadBack:
        """Only if the radio ``reads_back``."""
        return cast(SelfReporting, self._radio).read_back()

    def make_safe(self) -> None:
        self._radio.make_safe()

    def close(self) -> None:
        self._radio.close()
