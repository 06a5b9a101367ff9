"""What pilots show of a link besides a delay: the echoes, and a preamble the image too."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.core.units import Array, from_db, phasors
from testbed.modem.fourier import fft, ifft
from testbed.modem.ofdm import Ofdm
from testbed.modem.preamble import Detection

_ABOVE_FLOOR = 22.0
"""Noise reaches this at one of a preamble's delays about once in 10^6 preambles."""
_FAINTEST_ECHO = from_db(-25)
_CLEAR = 12.0
_TAPER_NOISE = 1.73
"""What Blackman's window multiplies the noise at one delay by."""


@dataclass(frozen=True)
class Profile:
    delays_samples: tuple[float, ...] = (0.0,)
    """Of each path, against the strongest. Paths within about three samples count as one."""
    shares: tuple[float, ...] = (1.0,)
    """Of the power."""
    image: float = 0.0
    """Of both ends together, as a share of the signal's power; 0 if below about -22 dB."""
    leak: float = 0.0
    """The sender's DC, likewise, where the carriers' offset moves it off the empty subcarrier."""
    folded: float = 0.0
    """The share of the band that correcting that offset pushes past half the sample rate."""

    @property
    def spread_samples(self) -> float:
        return max(self.delays_samples) - min(self.delays_samples)

    def interference(self, ofdm: Ofdm) -> float:
        """The share of the power that spills into other symbols and subcarriers: 1 - (1 - e)^2 for
        a path that overshoots the prefix by the share e of a symbol."""
        overshoots = (np.abs(self.delays_samples) - ofdm.prefix / 2) / ofdm.fft_size
        return float((1 - (1 - np.clip(overshoots, 0, 1)) ** 2) @ self.shares)


def profile_of(ofdm: Ofdm, samples: Array, template: Array, found: Detection) -> Profile:
    length = len(template)
    start = int(np.clip(round(found.start), 0, len(samples) - length))
    window = samples[start : start + length] - samples.mean()
    steady = phasors(-math.tau * (found.turns_per_sample * np.arange(length) % 1))
    half = length * ofdm.width // ofdm.fft_size // 2
    taper = np.zeros(length)
    taper[np.arange(-half, half + 1)] = np.blackman(2 * half + 1)

    def delay_powers(heard: Array, sent: Array) -> tuple[Array, float]:
        powers = np.abs(ifft(fft(heard * steady) * fft(sent).conj() * taper)) ** 2
        return powers, float(np.median(powers)) / math.log(2)

    powers, floor = delay_powers(window, template)
    least = min(max(_ABOVE_FLOOR * floor, _FAINTEST_ECHO * powers.max()), powers.max())
    peaks = (powers >= np.roll(powers, 1)) & (powers >= np.roll(powers, -1))
    paths = np.flatnonzero(peaks & (powers >= least))
    delays = (paths - powers.argmax() + length // 2) % length - length // 2

    # The sender's image keeps the carriers' offset, and the receiver's has the opposite one.
    images = [delay_powers(window, template.conj())]
    if abs(found.turns_per_sample) * length > 0.5:
        images.append(delay_powers(window.conj(), template))
    image = sum(
        np.sum((own[paths] - noise) * (own[paths] > _CLEAR * noise)) for own, noise in images
    )
    total = powers[paths].sum()
    shares = powers[paths] / total
    leak = _leak(ofdm, window * steady, found)
    band = ofdm.width / ofdm.fft_size
    folded = max(abs(found.turns_per_sample) - (1 - band) / 2, 0.0) / band
    return Profile(
        tuple(map(float, delays)), tuple(shares.tolist()), float(image / total), leak, folded
    )


def widest_profile(ofdm: Ofdm, responses: Array, path_errors: Array, anchored: Array) -> Profile:
    """Of responses ``[rows, subcarriers]``, which show delays within half a transform each way.

    Where a row is ``anchored``, its radio is known to be on time, so all its delay is the path's.
    """
    size, half = ofdm.fft_size, ofdm.width // 2
    taper = np.blackman(ofdm.width + 1)
    bins = np.zeros((len(responses), size), complex)
    bins[:, ofdm.subcarriers] = responses * taper[ofdm.subcarriers + half]
    bins[:, 0] = (bins[:, 1] + bins[:, -1]) / 2
    powers = np.abs(np.fft.fftshift(np.fft.ifft(bins), axes=-1) * size / taper.sum()) ** 2
    strongest = powers.max(axis=-1)
    least = np.maximum(_FAINTEST_ECHO * strongest, _ABOVE_FLOOR * _TAPER_NOISE * path_errors)
    paths = (powers >= np.roll(powers, 1, -1)) & (powers >= np.roll(powers, -1, -1))
    paths &= powers >= np.minimum(least, strongest)[:, None]
    paths[anchored, size // 2] = True
    row = int(np.argmin(paths.argmax(axis=-1) + paths[:, ::-1].argmax(axis=-1)))
    places = np.flatnonzero(paths[row])
    shares = powers[row, places] / powers[row, places].sum()
    return Profile(tuple(map(float, places - powers[row].argmax())), tuple(shares.tolist()))


def _leak(ofdm: Ofdm, steady: Array, found: Detection) -> float:
    power, line = float(steady.var()), abs(complex(steady.mean())) ** 2
    if line * len(steady) < _CLEAR * power * (1 - found.match):
        return 0.0
    return line / power * float(1 - np.sinc(found.turns_per_sample * ofdm.fft_size) ** 2)
