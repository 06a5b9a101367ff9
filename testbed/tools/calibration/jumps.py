"""Steps in an oscillator's frequency, which are too rare to count as its noise."""

from dataclasses import dataclass

import numpy as np

from testbed.core.units import Array
from testbed.tools.calibration.allan import second_differences

_SPAN = 12
_AROUND = 3
"""Blocks on each side of a jump, among which it cannot be placed."""
_SURE_SIGMAS = 6.5
_MEDIAN_SIGMAS = 0.6745
_MOST_IN_A_CAPTURE = 12


@dataclass(frozen=True)
class Jumps:
    sizes: list[float]
    """In radians a block. One of the server's shows in every radio, and counts once."""
    without: Array
    """The phases as they would have been."""


def find_jumps(radians: Array) -> Jumps:
    """In ``[captures, radios, blocks]``."""
    without, radios = radians.copy(), radians.shape[1]
    usual = np.median(np.abs(_bends(radians)), axis=(0, 2)) / _MEDIAN_SIGMAS
    sizes: list[float] = []
    for capture in without:
        found = [
            jump
            for row, sigma in zip(capture, usual, strict=True)
            for jump in _take_out(row, _SURE_SIGMAS * sigma)
        ]
        while found:
            together = [jump for jump in found if abs(jump[0] - found[0][0]) <= _AROUND]
            found = [jump for jump in found if jump not in together]
            own = [size for _, size in together]
            sizes += [float(np.median(own))] if len(own) > radios / 2 else own
    return Jumps(sizes, without)


def _bends(radians: Array) -> Array:
    bends = second_differences(radians, _SPAN)
    return bends - np.median(bends, axis=-1, keepdims=True)


def _take_out(row: Array, least: float) -> list[tuple[int, float]]:
    found = []
    for _ in range(_MOST_IN_A_CAPTURE):
        bends = np.abs(_bends(row))
        if bends.max() <= least:
            break
        at, steps = int(bends.argmax()) + _SPAN, np.diff(row)
        if bends.argmax() in (0, len(bends) - 1):  # It lies further out, where none is counted.
            steps[slice(at) if at == _SPAN else slice(at, None)] = (
                steps[at : at + _SPAN] if at == _SPAN else steps[at - _SPAN : at]
            ).mean()
        else:
            before = steps[at - _SPAN : at - _AROUND].mean()
            size = steps[at + _AROUND : at + _SPAN].mean() - before
            steps[at:] -= size
            steps[at - _AROUND : at + _AROUND] = before
            found.append((at, float(size)))
        row[1:] = row[0] + np.cumsum(steps)
    return found
