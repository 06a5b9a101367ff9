"""Quantised vectors, one device at a time, at the rate log2(1 + SNR / gap).

The channel code is modelled and not sent: it makes no errors, and takes bits over rate.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from testbed.baselines.inversion import Cutoff, clear_of_fades
from testbed.core.coding import Access, CodingContext, Encoded, Sender
from testbed.core.scheme import ChannelKnowledge, LinkStatistics, Plan
from testbed.core.units import Array

_SCALE_BITS = 32
Bits = Annotated[int, Field(ge=1, le=24, description="For each entry; the scale takes 32 more.")]
Gap = Annotated[float, Field(ge=0, le=30, description="How far its code is from capacity.")]


@dataclass(frozen=True)
class Quantized:
    """2^bits even levels from -max |g| to max |g|. Rounding at random leaves no bias."""

    bits: Bits = 4

    @property
    def access(self) -> Access:
        return "digital"

    def encode(self, vector: Array, sender: Sender, context: CodingContext) -> Encoded:
        largest, steps = float(np.abs(vector).max()), 2**self.bits - 1
        places = (vector.astype(float) / (largest or 1.0) + 1) * steps / 2
        levels = np.floor(places + context.generator(sender.device).random(len(vector)))
        symbols = (levels * 2 / steps - 1) * largest
        return Encoded(symbols, bits=self.bits * len(vector) + _SCALE_BITS)

    def decode(self, received: Array, weights: Array, context: CodingContext) -> Array:
        return weights.astype(np.float32) @ received


class Digital:
    transport = Quantized

    def __init__(
        self,
        link: LinkStatistics,
        cutoff: Cutoff = 0.3,
        gap_db: Gap = 0.0,
    ) -> None:
        self._link, self._cutoff, self._gap = link, cutoff, 10 ** (gap_db / 10)

    def plan(self, knowledge: ChannelKnowledge) -> Plan:
        sends = clear_of_fades(self._link, knowledge, self._cutoff)
        snrs = knowledge.gains.astype(float) ** 2 / self._link.noise_to_power
        rates = np.log1p(snrs / self._gap) / np.log(2)
        count = np.asarray(np.maximum(sends.sum(axis=-1), 1), float)
        return Plan(sends.astype(float), count, rates=rates * sends)
