"""Soundings of a still channel from one place, averaged for as long as they agree."""

import numpy as np

from testbed.core.array_rig import ArraySounding

_SURPRISE = 2.5
"""A disagreement this many times the expected one is taken for a change of the channel."""


def averaged(belief: ArraySounding | None, sounding: ArraySounding) -> ArraySounding:
    """A Kalman update for each device, after turning its sounding to the belief's phase."""
    if belief is None:
        return sounding
    drift = np.angle(np.sum(sounding.channels * belief.channels.conj(), axis=1, keepdims=True))
    news = sounding.channels * np.exp(-1j * drift) - belief.channels
    noise, disagreement = sounding.error_powers, np.mean(np.abs(news) ** 2, axis=1)
    changed = disagreement > _SURPRISE * (belief.error_powers + noise)
    doubt = np.where(changed, disagreement, belief.error_powers) + 1e-100
    gain = doubt / (doubt + noise)
    return ArraySounding(belief.channels + gain[:, None] * news, gain * noise)
