"""The spectrum of a capture, for people to look at."""

import numpy as np

from testbed.core.units import Array
from testbed.modem.fourier import fft

BINS = 256
_MOST_FRAMES = 64
_WINDOW = np.hanning(BINS + 1)[:-1].astype(np.float32)
_WINDOW /= np.sqrt(np.mean(_WINDOW**2))


def spectrum_of(samples: Array) -> Array:
    """Welch's estimate, float32 ``[BINS]``, from minus half the sample rate upwards.

    White noise reads its power in every bin. A long capture is sampled by frames spread over it.
    """
    frames = np.pad(samples, (0, max(BINS - len(samples), 0)))
    frames = frames[: len(frames) // BINS * BINS].reshape(-1, BINS)
    spectra = fft(frames[:: -(-len(frames) // _MOST_FRAMES)] * _WINDOW)
    return np.fft.fftshift(np.mean(spectra.real**2 + spectra.imag**2, axis=0)).astype(np.float32)
