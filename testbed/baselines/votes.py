"""Signs as votes, for the two baselines that descend along their majority."""

from typing import Annotated

import numpy as np
from pydantic import Field

from testbed.core.coding import CodingContext, Sender
from testbed.core.units import Array

Magnitude = Annotated[float, Field(gt=0, le=1e6)]
"""Of each entry of the estimate. Times the step size, it is how far a parameter moves."""


def votes(vector: Array, sender: Sender, context: CodingContext) -> Array:
    """+1 or -1 for each entry. One bit cannot abstain, so a zero tosses a coin."""
    signs = np.sign(vector)
    tied = np.flatnonzero(signs == 0)
    signs[tied] = context.generator(sender.device).choice((-1, 1), len(tied))
    return signs


def majority(margins: Array, weights: Array, magnitude: float) -> Array:
    """With no voter, the noise is not taken for a vote."""
    return np.sign(margins) * (magnitude if weights.any() else 0.0)
