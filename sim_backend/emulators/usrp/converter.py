"""An FPGA's up- or down-converter, as its three registers set it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

_CORDIC_GAIN = 1.648


def bits(word: int, lowest: int, width: int) -> int:
    return (word >> lowest) & ((1 << width) - 1)


@dataclass(frozen=True)
class Converter:
    """The host makes up for its gain, which is not always 1."""

    divider: int
    shift_turns: float
    """For each cycle of the FPGA's clock."""
    gain: float

    @classmethod
    def of(cls, words: Sequence[int], cic_stages: int, unit_scale: int) -> Self:
        phase_step, scale, rate = words
        cic = max(1, bits(rate, 0, 8))
        growth = cic**cic_stages
        return cls(
            divider=cic << bits(rate, 8, 2).bit_count(),
            shift_turns=(phase_step / 2**32 + 0.5) % 1 - 0.5,
            gain=scale / unit_scale * _CORDIC_GAIN * growth / 2 ** math.ceil(math.log2(growth)),
        )
