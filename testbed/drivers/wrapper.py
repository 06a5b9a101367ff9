"""A base for radios that change some of what another radio does."""

from typing import cast

from testbed.core.errors import BenchError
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


def read_back_of(radio: Radio) -> ReadBack:
    """Of a radio that ``reads_back``. One that cannot answer has that as its fault."""
    try:
        return cast(SelfReporting, radio).read_back()
    except BenchError as error:
        return ReadBack({}, [str(error)], "")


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
        return read_back_of(self._radio)

    def make_safe(self) -> None:
        self._radio.make_safe()

    def close(self) -> None:
        self._radio.close()
