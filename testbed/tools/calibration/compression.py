"""An amplifier's 1 dB compression point, from its gain at some levels."""

import numpy as np

from testbed.core.units import Array, from_db
from testbed.tools.calibration.figures import figure

_POINTS_DBFS = np.arange(-40, 12, 0.02).round(2)
_LEAST_ERROR_DB = 0.01
_PLAINLY_BETTER = 30.0
"""In chi squared, than a linear amplifier."""
_FEWEST_LEVELS = 3


def loss_db(levels_dbfs: Array, point_dbfs: Array | float) -> Array:
    """Of Rapp's amplifier of smoothness 2, which loses 1 dB at that point."""
    return 5 * np.log10(1 + (from_db(2) - 1) * 10 ** ((levels_dbfs - point_dbfs) / 5))


def compression_point(
    levels_dbfs: Array, gains_db: Array, errors_db: Array
) -> dict[str, float] | None:
    """The level sent at which that amplifier fits best, even above full scale; ``None`` if a
    linear one fits as well."""
    if len(levels_dbfs) < _FEWEST_LEVELS:
        return None
    weights = 1 / (errors_db**2 + _LEAST_ERROR_DB**2)
    left = gains_db + loss_db(levels_dbfs, np.r_[_POINTS_DBFS, np.inf][:, None])
    left -= np.average(left, axis=1, weights=weights, keepdims=True)
    *misfits, linear = left**2 @ weights
    best = int(np.argmin(misfits))
    scatter = max(misfits[best] / (len(levels_dbfs) - 2), 1.0)
    if linear - misfits[best] < _PLAINLY_BETTER * scatter:
        return None
    likely = _POINTS_DBFS[np.array(misfits) <= misfits[best] + scatter]
    return figure(_POINTS_DBFS[best], max(np.ptp(likely) / 2, _POINTS_DBFS[1] - _POINTS_DBFS[0]))
