"""G_max for a task that sets none: nothing is clipped, and the bound follows the largest norm."""

import numpy as np

from testbed.core.units import Array

_RUNGS_AN_OCTAVE = 4
"""A scheme is made anew for each bound, so the bound climbs in steps."""
_LEAST = 2.0**-30


def fitted_bounds(earlier: Array | float, norms: Array) -> Array:
    """The least power of 2^(1/4) above norms ``[..., devices]``, or the earlier bound if higher."""
    rungs = np.ceil(_RUNGS_AN_OCTAVE * np.log2(np.maximum(norms.max(axis=-1), _LEAST)))
    return np.maximum(earlier, 2 ** (rungs / _RUNGS_AN_OCTAVE))


def clipped_share(norms: Array, bound: float | None) -> float:
    """Of these gradients, as they were sent. ``bound`` is the experiment's, if it has one."""
    return float(np.mean(norms > bound * (1 - 1e-5))) if bound else 0.0
