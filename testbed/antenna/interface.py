"""The ArraySolver interface: positions, a beam and a selection, from what is known of a channel."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from testbed.antenna.problem import Problem, beam_gains
from testbed.core.stage import Rail
from testbed.core.units import Array


@dataclass(frozen=True)
class ArrayDesign:
    """What a solver returns. Leave out what you do not design."""

    positions_m: ArrayLike | None = None
    """``[antennas]``, as the rail allows. Without them the antennas stay."""
    beam: ArrayLike | None = None
    """q, complex ``[antennas]``, of any norm: the server takes q^H y. Without it the beam is the
    one that is given, or else the default solver's for these positions."""
    selected: ArrayLike | None = None
    """A mask ``[devices]``, for a scheme that steers. Without it, whoever makes r least."""


class ArrayProblem:
    """What a solver is told. Its arrays are its own copies."""

    def __init__(
        self, problem: Problem, effort: float = 1.0, start: ArrayDesign | None = None
    ) -> None:
        self._problem = problem
        self.channels: Array = problem.channels.astype(complex)
        """h where the antennas stand, ``[devices, modes, antennas]``. A known channel has one
        mode. A fading one has several, whose powers through a beam add up to its average gain."""
        self.positions_m: Array = problem.positions_m.copy()
        """Where the antennas stand, ``[antennas]``."""
        self.rail: Rail = problem.rail
        """Where they may go."""
        self.can_move: bool = problem.field is not None
        """Whether this call may move them."""
        self.beam: Array | None = None if problem.beam is None else problem.beam.copy()
        """The beam, if the experiment gives one. It is then not the solver's to choose."""
        self.weights: Array = problem.objective.shares
        """``[devices]``, summing to 1: a device costs weight^2 / gain, and the worst counts."""
        self.noise_to_power: float = problem.objective.noise_to_power
        """sigma^2 / P."""
        self.everyone: bool = problem.objective.everyone
        """True if the scheme chooses who sends, so that the design is for all devices."""
        self.effort: float = effort
        """``array.effort``, which scales how long a solver may search."""
        self.start: ArrayDesign | None = start
        """An earlier design that is worth starting from, if there is one."""

    def channels_at(self, positions_m: ArrayLike) -> Array:
        """As ``channels``, for any number of positions if the antennas can move."""
        positions_m = np.asarray(positions_m, float)
        if not (self.can_move or np.array_equal(positions_m, self._problem.positions_m)):
            raise ValueError("the channel is known only where the antennas stand; test can_move")
        return self._problem.channels_at(positions_m).astype(complex)

    def gains(self, positions_m: ArrayLike, beam: ArrayLike) -> Array:
        """Each device's power gain |q^H h|^2 / |q|^2, summed over the modes: ``[devices]``."""
        weights = np.asarray(beam, complex)
        return beam_gains(self.channels_at(positions_m), weights / np.linalg.norm(weights))

    def cost(self, positions_m: ArrayLike, beam: ArrayLike) -> float:
        """The cost r that the built-in solvers minimise, with the best selection that is allowed.

        r = 4 (1 - W)^2 + ``noise_to_power`` max(weight^2 / gain) / W^2, where W is the sum of the
        selected devices' weights, and the maximum is over those devices.
        """
        return float(self._problem.objective.select(self.gains(positions_m, beam))[1])


class ArraySolver(Protocol):
    """A function that places the server's antennas and forms their beam, on the controller."""

    def __call__(self, problem: ArrayProblem, rng: np.random.Generator, /) -> ArrayDesign:
        """It takes all its randomness from ``rng``, and keeps no state."""
