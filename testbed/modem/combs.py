"""Who sends where in a sounding: silence, then groups in turn, each device on a comb of its own."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from testbed.core.seeds import generator
from testbed.core.units import Array
from testbed.modem.ofdm import Ofdm, pilots

_LEAST_TEETH = 16
_LEAST_ELEMENTS = 64
"""With fewer, another device's pilots could pass for one's own."""
_TEETH_FOR_A_PATH = 24


@dataclass(frozen=True)
class Combs:
    """Slot k is in group k // combs. With one comb, the devices take turns on the whole band."""

    slots: int
    symbols: int
    """Of each group."""
    combs: int
    silent: int
    """Symbols before the first group, in which the noise is read."""

    @property
    def groups(self) -> int:
        return -(-self.slots // self.combs)

    @property
    def length(self) -> int:
        return self.silent + self.groups * self.symbols

    def start(self, slot: int) -> int:
        return self.silent + slot // self.combs * self.symbols

    @property
    def middles(self) -> Array:
        """Of each slot, in symbols."""
        return self.silent + (np.arange(self.slots) // self.combs + 0.5) * self.symbols

    def columns(self, ofdm: Ofdm) -> Array:
        """Each slot's subcarriers, as indices ``[slots, teeth]``."""
        return teeth(ofdm.width, self.combs)[np.arange(self.slots) % self.combs]

    def grid(self, ofdm: Ofdm, shot_id: int, slot: int) -> Array:
        """``[symbols, subcarriers]``. A device puts a whole symbol's energy on its comb."""
        grid = np.zeros((self.symbols, ofdm.width), np.complex64)
        own = teeth(ofdm.width, self.combs)[slot % self.combs]
        grid[:, own] = self._pilots(ofdm, shot_id, slot) * self.boost(ofdm)
        return grid

    def boost(self, ofdm: Ofdm) -> float:
        return math.sqrt(ofdm.width / (ofdm.width // self.combs))

    def despread(self, ofdm: Ofdm, shot_id: int, frame: Array) -> tuple[Array, float]:
        """Each slot's elements less their pilots, ``[..., slots, symbols, teeth]``, and the power
        of the silence."""
        sent = np.array([self._pilots(ofdm, shot_id, slot) for slot in range(self.slots)])
        rows = (self.middles - self.symbols / 2).astype(int)[:, None] + np.arange(self.symbols)
        values = frame[..., rows[:, :, None], self.columns(ofdm)[:, None]]
        silence = float(np.mean(np.abs(frame[..., : self.silent, :]) ** 2))
        return values * sent.conj() / np.float32(self.boost(ofdm)), silence

    def _pilots(self, ofdm: Ofdm, shot_id: int, slot: int) -> Array:
        return pilots("sounding", shot_id, (self.symbols, ofdm.width // self.combs), slot)


def most_combs(ofdm: Ofdm, symbols: int, paths: int) -> int:
    """As many as still leave each enough subcarriers for a channel of so many paths."""
    least = max(
        _LEAST_TEETH, -(-_LEAST_ELEMENTS // symbols), (paths > 1) * paths * _TEETH_FOR_A_PATH
    )
    return max(ofdm.width // least, 1)


@cache
def teeth(width: int, combs: int) -> Array:
    """``[combs, teeth]``. Each run of neighbouring subcarriers is dealt out at random, so a comb
    covers the band evenly and has no period in which one delay looks like another."""
    count = width // combs
    edges = np.arange(count + 1) * width // count
    runs = np.repeat(np.arange(count), np.diff(edges))
    order = np.argsort(runs + generator(0, "combs", combs).random(width))
    return order[edges[:-1] + np.arange(combs)[:, None]]
