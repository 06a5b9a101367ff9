"""The design problem: positions x, a unit beam q and a selection of users that minimise

r = 4 (1 - S_sel / S)^2 + sigma^2 / (P S_sel^2) max over selected u of S_u^2 / |q^H h_u(x)|^2.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from testbed.core.stage import Rail
from testbed.core.units import Array

_FAINTEST_GAIN = 1e-200


@dataclass(frozen=True)
class Field:
    """h_um(x) = sum over paths l of amplitudes_uml exp(j 2 pi x cosines_ul / lambda).

    A known channel has one mode m. A fading one has several, whose powers through a beam add up to
    its average gain.
    """

    amplitudes: Array
    """complex ``[users, modes, paths]``."""
    cosines: Array
    """Of the angles of arrival, ``[users, paths]``."""
    wavelength_m: float

    @property
    def wavenumbers(self) -> Array:
        """The phase that each path gains in a metre, ``[users, paths]``."""
        return math.tau / self.wavelength_m * self.cosines

    def of(self, users: Array) -> "Field":
        return Field(self.amplitudes[users], self.cosines[users], self.wavelength_m)

    def responses(self, positions_m: Array) -> Array:
        """Each path's phase factor, ``[users, paths, positions]``."""
        return np.exp(1j * self.wavenumbers[..., None] * positions_m)

    def at(self, positions_m: Array) -> Array:
        """h, ``[users, modes, positions]``."""
        return self.amplitudes @ self.responses(positions_m)

    def with_slopes(self, positions_m: Array) -> tuple[Array, Array]:
        """h and dh/dx, each ``[users, modes, positions]``."""
        responses = self.responses(positions_m)
        turning = self.amplitudes * (1j * self.wavenumbers[:, None])
        return self.amplitudes @ responses, turning @ responses


def beam_gains(channels: Array, beam: Array) -> Array:
    """|q^H h|^2 summed over modes: ``[users, modes, antennas]`` gives ``[users]``."""
    return np.sum(np.abs(channels @ beam.conj()) ** 2, axis=-1)


@dataclass(frozen=True)
class DesignCost:
    """r as a function of the users' power gains, ``[..., users]``."""

    sample_counts: Array
    noise_to_power: float
    """sigma^2 / P."""
    everyone: bool = False
    """Leave out only those whose gain is zero."""

    @property
    def shares(self) -> Array:
        return self.sample_counts / self.sample_counts.sum()

    def costs(self, gains: Array) -> Array:
        """The noise term of r if a user were the worst, and all were selected."""
        return self.noise_to_power * self.shares**2 / np.maximum(gains, _FAINTEST_GAIN)

    def value(self, gains: Array, selected: Array) -> Array:
        worst = np.where(selected, self.costs(gains), 0).max(axis=-1)
        return _r(selected @ self.shares, worst)

    def select(self, gains: Array) -> tuple[Array, Array]:
        """The best selection, as a mask, and its r. A gain of zero is never selected.

        Whoever costs no more than the worst selected user only adds data, so the best selection
        is a prefix of the users in order of cost.
        """
        costs = self.costs(gains)
        if self.everyone:
            selected = gains > 0
            return selected, self.value(gains, selected | ~selected.any(axis=-1, keepdims=True))
        order = np.argsort(costs, axis=-1)
        ascending = np.take_along_axis(costs, order, axis=-1)
        values = _r(np.cumsum(self.shares[order], axis=-1), ascending)
        limit = np.take_along_axis(ascending, values.argmin(axis=-1)[..., None], axis=-1)
        return (costs <= limit) & (gains > 0), values.min(axis=-1)


def for_all(users: int) -> DesignCost:
    """r is then in proportion to one over the least gain."""
    return DesignCost(np.ones(users), 1.0, everyone=True)


def _r(kept: Array, worst: Array) -> Array:
    return 4 * (1 - kept) ** 2 + worst / kept**2


@dataclass(frozen=True)
class Design:
    positions_m: Array
    """Ascending, from the start of the rail."""
    beam: Array
    """q, complex ``[antennas]``, of unit norm."""
    selected: Array
    """A mask, ``[users]``."""
    r: float
    violation: float | None = None
    """What was left of a penalty method's constraints."""


@dataclass(frozen=True)
class Problem:
    """The antennas stand at ``positions_m``. They may move only if the field is known."""

    objective: DesignCost
    rail: Rail
    positions_m: Array
    channels: Array
    """There, ``[users, modes, antennas]``."""
    field: Field | None = None
    beam: Array | None = None
    """Of unit norm, if it is given and so is not to be designed."""

    @property
    def mean_gains(self) -> Array:
        """On one antenna, ``[users]``."""
        if self.field is None:
            return np.mean(np.sum(np.abs(self.channels) ** 2, axis=1), axis=1)
        return np.sum(np.abs(self.field.amplitudes) ** 2, axis=(1, 2))

    def channels_at(self, positions_m: Array) -> Array:
        return self.channels if self.field is None else self.field.at(positions_m)

    def held_at(self, positions_m: Array) -> "Problem":
        channels = self.channels_at(positions_m)
        return replace(self, positions_m=positions_m, channels=channels, field=None)

    def judged(self, positions_m: Array, beam: Array) -> Design:
        """Positions and a beam, with their best selection."""
        beam = beam.astype(complex) / np.linalg.norm(beam.astype(complex))
        selected, r = self.objective.select(beam_gains(self.channels_at(positions_m), beam))
        return Design(positions_m, beam, selected, float(r))

    def adopted(self, design: Design) -> Design:
        """An earlier design, judged on this problem."""
        positions_m = design.positions_m if self.field else self.positions_m
        return self.judged(positions_m, design.beam if self.beam is None else self.beam)


def movable(objective: DesignCost, rail: Rail, field: Field) -> Problem:
    """The antennas start half a wavelength apart, or as near to that as the rail allows."""
    widest_m = rail.length_m / max(rail.carriages - 1, 1)
    gap_m = max(min(field.wavelength_m / 2, widest_m), rail.min_spacing_m)
    positions_m = gap_m * np.arange(rail.carriages)
    return Problem(objective, rail, positions_m, field.at(positions_m), field)


def best_of(designs: Iterable[Design]) -> Design:
    return min(designs, key=lambda design: design.r)


def slack_m(rail: Rail) -> float:
    """How far the antennas can travel when packed together."""
    return max(rail.length_m - (rail.carriages - 1) * rail.min_spacing_m, 0.0)


def random_positions(rail: Rail, rng: np.random.Generator, count: int) -> Array:
    """Uniform over all that the rail allows, ``[count, antennas]``."""
    offsets = np.sort(rng.random((count, rail.carriages))) * slack_m(rail)
    return offsets + rail.min_spacing_m * np.arange(rail.carriages)


def made_feasible(rail: Rail, positions_m: Array) -> Array:
    """Ascending positions ``[..., antennas]``, pushed apart evenly where they are too close."""
    packed = rail.min_spacing_m * np.arange(rail.carriages)
    offsets = positions_m - packed
    pushed_up = np.maximum.accumulate(offsets, axis=-1)
    pushed_down = np.minimum.accumulate(offsets[..., ::-1], axis=-1)[..., ::-1]
    return packed + np.minimum(np.maximum((pushed_up + pushed_down) / 2, 0), slack_m(rail))
