"""A radio with its DC and its IQ imbalance taken out."""

from dataclasses import dataclass

import numpy as np

from testbed.core.radio import Capture, Radio, Shot
from testbed.core.units import Array
from testbed.drivers.wrapper import RadioWrapper


@dataclass(frozen=True)
class Impairment:
    """A chain turns x into x + image conj(x) + dc. Both are complex ``[channels]``."""

    dc: Array
    image: Array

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

    def transmit(self, shot: Shot, tick: int, samples: Array) -> None:
        tx = self.corrections.tx
        self._radio.transmit(shot, tick, tx.undo(samples) if tx else samples)

    def wait_received(self) -> Capture:
        capture, rx = self._radio.wait_received(), self.corrections.rx
        if rx is None or capture.flags.late:
            return capture
        return Capture(rx.undo(capture.samples), capture.flags)
