"""A radio with its DC and its IQ imbalance taken out."""

from dataclasses import dataclass

import numpy as np

from testbed.core.radio import Capture, Radio, Shot
from testbed.core.units import Array
from testbed.drivers.framing import shifter_phasors
from testbed.drivers.wrapper import RadioWrapper


@dataclass(frozen=True)
class Impairment:
    """A chain turns x into x + image conj(x) + dc. Both are complex ``[channels]``."""

    dc: Array
    image: Array

    def undo_shifted(self, samples: Array, shift_turns: float, tick: int) -> Array:
        """The chain lies beyond a radio's shifter, where the samples have turned."""
        if not shift_turns:
            return self.undo(samples)
        turned = shifter_phasors(shift_turns, tick, np.arange(samples.shape[1]))
        return self.undo(samples * turned) * turned.conj()

    def undo(self, samples: Array) -> Array:
        """The inverse, which corrects before a transmit chain and after a receive chain."""
        centred, image = samples - self.dc[:, None], self.image[:, None]
        return ((centred - image * centred.conj()) / (1 - abs(image) ** 2)).astype(np.complex64)


@dataclass(frozen=True)
class Corrections:
    tx: Impairment | None = None
    rx: Impairment | None = None


class CorrectedRadio(RadioWrapper):
    def __init__(self, radio: Radio) -> None:
        super().__init__(radio)
        self.corrections = Corrections()
        self._capture_tick = 0

    def transmit(self, shot: Shot, tick: int, samples: Array) -> None:
        if tx := self.corrections.tx:
            samples = tx.undo_shifted(samples, self.capabilities.shift_turns[0], tick)
        self._radio.transmit(shot, tick, samples)

    def receive(self, shot: Shot, tick: int, count: int) -> None:
        self._capture_tick = tick
        self._radio.receive(shot, tick, count)

    def wait_received(self) -> Capture:
        capture, rx = self._radio.wait_received(), self.corrections.rx
        if rx is None or capture.flags.late:
            return capture
        shift_turns = self.capabilities.shift_turns[1]
        samples = rx.undo_shifted(capture.samples, shift_turns, self._capture_tick)
        return Capture(samples, capture.flags)
