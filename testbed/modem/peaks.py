"""Finding a tone's frequency, or a path's delay, between the bins of a transform."""

import numpy as np

from testbed.core.units import Array
from testbed.modem.fourier import fast_length, fft

_OVERSAMPLING = 8


def strongest_tone(values: Array, within: float = 0.5) -> Array:
    """The nu in +-within that maximises |sum over n of values[..., n] exp(-j 2 pi nu n)|."""
    size = fast_length(_OVERSAMPLING * values.shape[-1])
    magnitudes = np.abs(fft(values, size))
    allowed = magnitudes if within >= 0.5 else magnitudes * (abs(np.fft.fftfreq(size)) <= within)
    peak = allowed.argmax(axis=-1)
    around = (peak[..., None] + np.arange(-1, 2)) % size
    before, at, after = np.moveaxis(np.take_along_axis(magnitudes, around, axis=-1), -1, 0)
    curvature = np.minimum(before - 2 * at + after, -np.finfo(np.float32).tiny)
    step = np.clip(before - after, 2 * curvature, -2 * curvature) / (2 * curvature)
    return ((peak + step) / size + 0.5) % 1 - 0.5
