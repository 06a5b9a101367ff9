"""Finding a long tone: the strongest spectral line that a silent capture does not have."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.core.units import Array, phasors
from testbed.modem.fourier import fft

THRESHOLD = 25.0
"""Over the noise in a bin. One of 2^19 bins of noise reaches it in under 1 of 10^5 captures."""
_GROUP = 1024
"""Bins that share one estimate of the noise, and samples that make one step of the envelope."""
_SPREAD = 16
"""Bins to each side over which oscillators may smear a line."""
_OVER_SILENCE = 3.0
_PLAIN = 100.0
"""At this SNR in one step of the envelope, a tone's start and end can be seen."""


@dataclass(frozen=True)
class Line:
    turns_per_sample: float
    power: float
    """While the tone lasts."""
    span: tuple[int, int] | None
    """The samples at which it starts and ends, if it is strong enough to show them."""


def tone(turns_per_sample: float, count: int) -> Array:
    return phasors(math.tau * (turns_per_sample * np.arange(count) % 1))


def find_line(heard: Array, silence: Array, count: int, least_noise: float) -> Line | None:
    """Both captures are ``[samples]``, a multiple of 1,024. The tone has ``count`` samples.

    With unitary transforms, a tone of power P puts the energy P count into its line, and noise of
    power N puts N into each bin. So a tone is found down to an SNR of 25 samples / count^2.
    """
    heard = heard - heard.mean()
    bins, quiet = (np.abs(fft(one)) ** 2 for one in (heard, silence - silence.mean()))
    medians = [np.median(one.reshape(-1, _GROUP), axis=1) for one in (bins, quiet)]
    noise = np.maximum(np.maximum(*medians) / math.log(2), least_noise).repeat(_GROUP)
    spurs = quiet.reshape(-1, 2 * _SPREAD).max(axis=1)
    spurs = np.maximum.reduce([np.roll(spurs, by) for by in (-1, 0, 1)]).repeat(2 * _SPREAD)
    new = bins * (bins > np.maximum(THRESHOLD * noise, _OVER_SILENCE * spurs))
    if not new[peak := int(new.argmax())]:
        return None
    turns = math.remainder(peak / len(bins), 1)
    steady = heard * tone(-turns, len(heard))
    envelope = np.abs(steady.reshape(-1, _GROUP).mean(axis=1)) ** 2
    if envelope.max() * _GROUP > _PLAIN * max(float(np.median(noise)), least_noise):
        on = np.flatnonzero(envelope > envelope.max() / 4)
        span = int(on[0]) * _GROUP, int(on[-1] + 1) * _GROUP
        return Line(turns, float(np.median(envelope[on])), span)
    around = np.take(bins - noise, np.arange(peak - _SPREAD, peak + _SPREAD + 1), mode="wrap")
    return Line(turns, float(max(around.sum(), around.max())) / count, None)
