"""The G-code that a stage meets, and the modes and offsets that change what it means."""

import re

import numpy as np

from testbed.core.units import Array

MM_PER_INCH = 25.4
_WORD = r"([A-Z])(-?(?:\d+\.?\d*|\.\d+))"
_CODES = {0, 4, 20, 21, 28.1, 53, 54, 90, 91, 92}


class Refused(Exception):
    """Its argument is the error's code."""


class Block:
    def __init__(self, line: str, axes: str) -> None:
        if not re.fullmatch(f"({_WORD})+", line):
            raise Refused(1)
        words = [(letter, float(value)) for letter, value in re.findall(_WORD, line)]
        self.codes, values = {value for letter, value in words if letter == "G"}, dict(words)
        if self.codes - _CODES or values.keys() - {*"GPF", *axes}:
            raise Refused(20)
        self.dwell_s = values.get("P", 0)
        self.coordinates = np.array([values.get(axis, np.nan) for axis in axes])


class Modes:
    """The work offset (G54) and the stored position (G28) outlast a power cut."""

    def __init__(self, axes: int) -> None:
        self.work_offset_mm: Array = np.zeros(axes)
        self.stored_mm: Array = np.zeros(axes)
        self.reset()

    def __str__(self) -> str:
        return f"G0 G54 G17 G{21 - self._inches} G{90 + self._relative} G94 M5 M9 T0 F0 S0"

    def reset(self) -> None:
        self._inches = self._relative = False
        self.shift_mm: Array = np.zeros_like(self.stored_mm)

    def target_mm(self, block: Block, here_mm: Array) -> Array | None:
        """Take the block's modes, and return where it leads in machine coordinates."""
        if block.codes & {20, 21}:
            self._inches = 20 in block.codes
        if block.codes & {90, 91}:
            self._relative = 91 in block.codes
        if 28.1 in block.codes:
            self.stored_mm = here_mm
        asked_mm = block.coordinates * (MM_PER_INCH if self._inches else 1)
        named = np.isfinite(asked_mm)
        if 92 in block.codes:
            self.shift_mm = np.where(named, here_mm - self.work_offset_mm - asked_mm, self.shift_mm)
        if 92 in block.codes or not named.any():
            return None
        if 53 not in block.codes:
            asked_mm += here_mm if self._relative else self.work_offset_mm + self.shift_mm
        return np.where(named, asked_mm, here_mm)
