"""Gradient descent on a smoothed r, for many designs at once.

With l_u the logarithm of user u's cost and t that of the worst cost allowed, the user is selected
to the degree e_u = sigmoid((t - l_u) / T), and r = 4 (1 - s)^2 + exp(t) / s^2 with s the share of
the data so selected. Beam, positions and t descend together while the temperature T falls, so the
selection hardens as the design settles. The field is read from a table, whatever its paths.
"""

from dataclasses import dataclass

import numpy as np

from testbed.antenna.problem import Problem, made_feasible
from testbed.core.units import Array

_ROWS_PER_WAVELENGTH = 96
_MOST_TABLE_ENTRIES = 8_000_000
_TABLE_CHUNK = 64
_TINY = np.float32(1e-12)
_MOMENTUM = 0.7
_COLDEST = 0.02
_LAST_STEP = 0.012


@dataclass
class Population:
    positions_m: Array
    """``[members, antennas]``."""
    beams: Array
    """complex64 ``[members, antennas]``, of unit norm."""
    r: Array

    def __getitem__(self, members: Array | slice) -> "Population":
        return Population(self.positions_m[members], self.beams[members], self.r[members])


class Landscape:
    """A problem in single precision, with each user's channel scaled to unit power."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._users, self._modes, _ = problem.channels.shape
        field, columns = problem.field, self._users * self._modes
        powers = problem.mean_gains
        self._powers = np.where(powers > 0, powers, 1.0)
        scales = self._powers[:, None, None] ** -0.5
        costs = problem.objective.costs(powers)
        self._log_costs = np.log(np.maximum(costs, 1e-300)).astype(np.float32)
        self._shares = (problem.objective.shares * (powers > 0)).astype(np.float32)
        if field is None:
            values = (problem.channels * scales).reshape(columns, -1)
            self._values = values.T.astype(np.complex64, order="C")
            return
        wanted = _ROWS_PER_WAVELENGTH * problem.rail.length_m / field.wavelength_m
        rows = int(min(wanted, _MOST_TABLE_ENTRIES / columns)) + 2
        self.grid_m, self._pitch_m = np.linspace(0, problem.rail.length_m, rows, retstep=True)
        self._radian_m = field.wavelength_m / (2 * np.pi)
        self._values, self._slopes = np.empty((2, rows, columns), np.complex64)
        for start in range(0, rows, _TABLE_CHUNK):
            chunk = slice(start, start + _TABLE_CHUNK)
            values, slopes = field.with_slopes(self.grid_m[chunk])
            self._values[chunk] = (values * scales).reshape(columns, -1).T
            self._slopes[chunk] = (slopes * scales * self._radian_m).reshape(columns, -1).T

    def descend(
        self,
        positions_m: Array,
        beams: Array,
        heat: Array,
        steps: int,
        kept: Array | None = None,
        slide: bool = True,
    ) -> Population:
        """From temperatures ``heat``, ``[members]``. Each member starts from its best selection,
        or from the share ``kept`` of the users. Without ``slide`` only the beams change."""
        slide = slide and self.problem.field is not None
        beams = _unit(beams.astype(np.complex64))
        cooling = np.linspace(0, 1, steps, dtype=np.float32)[:, None, None]
        hottest = heat.astype(np.float32)[:, None]
        temperatures = hottest * (_COLDEST / hottest) ** cooling
        longest = 0.05 + 0.25 * np.sqrt(hottest)
        lengths = longest * (_LAST_STEP / longest) ** cooling
        limits = self._first_limits(positions_m, beams, kept)
        turning, sliding = np.zeros_like(beams), np.zeros(beams.shape, np.float32)
        for temperature, length in zip(temperatures, lengths, strict=True):
            rows = self._rows(positions_m)
            values = self._values[rows]
            outputs, gains = self._through(values, beams)
            weights, limits = self._weights(gains, limits, temperature)
            pulls = self._pulls(outputs, weights / gains)[..., None]
            turning *= _MOMENTUM
            turning += (values @ pulls)[..., 0] - beams
            squares = _power(turning)
            if slide:
                lever = _power(beams) + np.float32(0.2 / beams.shape[1])
                sliding *= _MOMENTUM
                sliding += (beams.conj() * (self._slopes[rows] @ pulls)[..., 0]).real / lever
                squares += lever * sliding**2
            length = length / np.sqrt(squares.sum(axis=1, keepdims=True) + _TINY)
            beams = _unit(beams + length * turning)
            if slide:
                moved_m = positions_m + (2 * self._radian_m) * length * sliding
                positions_m = made_feasible(self.problem.rail, moved_m)
        return Population(positions_m, beams, self._select(positions_m, beams)[2])

    def appeal(self, positions_m: Array, beams: Array, temperature: float, stride: int) -> Array:
        """How r would fall with weight on one more antenna, at every ``stride``-th point of the
        grid: complex ``[members, points]``, whose phase is that of the best weight."""
        outputs, gains = self._through(self._values[self._rows(positions_m)], beams)
        limits = self._first_limits(positions_m, beams, None)
        weights, _ = self._weights(gains, limits, np.full_like(limits, temperature))
        return self._pulls(outputs, weights / gains) @ self._values[::stride].T

    def _rows(self, positions_m: Array) -> Array | slice:
        if self.problem.field is None:
            return slice(None)
        return (positions_m / self._pitch_m + 0.5).astype(np.intp)

    def _through(self, values: Array, beams: Array) -> tuple[Array, Array]:
        """q^H h, ``[members, users x modes]``, and the gains, ``[members, users]``."""
        if values.ndim == 2:
            outputs = beams.conj() @ values
        else:
            outputs = (beams.conj()[:, None] @ values)[:, 0]
        gains = _power(outputs)
        if self._modes > 1:
            gains = gains.reshape(len(beams), self._users, -1).sum(axis=-1)
        return outputs, gains + _TINY

    def _pulls(self, outputs: Array, factors: Array) -> Array:
        return outputs.conj() * (
            factors.repeat(self._modes, axis=1) if self._modes > 1 else factors
        )

    def _select(self, positions_m: Array, beams: Array) -> tuple[Array, Array, Array]:
        _, gains = self._through(self._values[self._rows(positions_m)], beams)
        return gains, *self.problem.objective.select(gains * self._powers * (self._shares > 0))

    def _first_limits(self, positions_m: Array, beams: Array, kept: Array | None) -> Array:
        gains, selected, _ = self._select(positions_m, beams)
        counts = selected.sum(axis=1) if kept is None else np.ceil(kept * (self._shares > 0).sum())
        ascending = np.sort(self._log_costs - np.log(gains), axis=1)
        return np.take_along_axis(ascending, np.maximum(counts - 1, 0).astype(int)[:, None], axis=1)

    def _weights(self, gains: Array, limits: Array, temperature: Array) -> tuple[Array, Array]:
        """Each user's part in the gradient, summing to 1, and t after a step of its own."""
        log_costs = self._log_costs - np.log(gains)
        if self.problem.objective.everyone:
            log_costs = np.where(self._shares > 0, log_costs, np.float32(-1e4))
            excess = (log_costs - log_costs.max(axis=1, keepdims=True)) / temperature
            weights = np.exp(np.maximum(excess, -30))
            return weights / weights.sum(axis=1, keepdims=True), limits
        odds = np.exp(np.minimum(np.maximum((log_costs - limits) / temperature, -30), 30))
        degrees = 1 / (1 + odds)
        left_out = odds * degrees
        weights = self._shares * degrees * left_out
        slope = weights.sum(axis=1, keepdims=True) + np.float32(1e-30)
        kept = (degrees @ self._shares)[:, None].astype(float) + 1e-30
        noise = np.exp(limits.astype(float)) / kept**2
        saving = (8 * (left_out @ self._shares)[:, None] + 2 * noise / kept) * slope / temperature
        balance = np.log((saving + 1e-300) / (noise + 1e-300)).clip(-2, 2).astype(np.float32)
        return weights / slope, limits + temperature * balance / 2


def _power(values: Array) -> Array:
    return np.square(np.abs(values))


def _unit(beams: Array) -> Array:
    return beams * (1 / np.sqrt(_power(beams).sum(axis=1, keepdims=True) + _TINY))
