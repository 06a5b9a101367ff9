"""Curves over any number of rounds in a fixed number of points, without losing a single spike."""

from typing import Any

import numpy as np

from testbed.core.units import Array

POINTS = 400
_SUM, _COUNT, _LOW, _HIGH = range(4)
_FOLDS = (np.add, np.add, np.fmin, np.fmax)


class Envelope:
    """The mean, the least and the most of each span of rounds. Spans double as the run grows."""

    def __init__(self, curves: int, first_round: int = 1) -> None:
        self.curves = curves
        self.span = 1
        self._first = first_round
        self._cells = _empty(POINTS, 1 + curves)

    def add(self, rounds: Array, values: Array) -> None:
        """``values`` is ``[rounds, curves]``, with NaN for what was not measured."""
        while (rounds.max() - self._first) // self.span >= POINTS:
            self._widen()
        places = np.maximum(rounds - self._first, 0) // self.span
        values = np.column_stack([rounds, values])
        known = ~np.isnan(values)
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        parts = np.where(known, values, 0), known.astype(float), values, values
        for fold, cells, part in zip(_FOLDS, self._cells, parts, strict=True):
            fold.at(cells, places[starts], fold.reduceat(part, starts))

    def drawn(self, curves: slice = slice(None)) -> dict[str, Any]:
        """Each point stands at the mean of its rounds. NaN becomes JSON's null."""
        cells = self._cells[:, self._cells[_COUNT, :, 0] > 0]
        means = cells[_SUM] / np.where(cells[_COUNT] > 0, cells[_COUNT], np.nan)
        drawn = {"rounds": means[:, 0].tolist(), "mean": means.T[1:][curves].tolist()}
        if (cells[_COUNT, :, 0] > 1).any():
            drawn["low"], drawn["high"] = (x.T[1:][curves].tolist() for x in cells[_LOW:])
        return drawn

    def _widen(self) -> None:
        halves = zip(_FOLDS, self._cells[:, ::2], self._cells[:, 1::2], strict=True)
        folded = np.array([fold(even, odd) for fold, even, odd in halves])
        self._cells = np.concatenate([folded, _empty(POINTS // 2, 1 + self.curves)], axis=1)
        self.span *= 2


def _empty(points: int, columns: int) -> Array:
    cells = np.zeros((len(_FOLDS), points, columns))
    cells[_LOW:] = np.nan
    return cells
