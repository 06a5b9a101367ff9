"""The shots of one segment over a channel that has moved on since its sounding.

Each device then arrives with a complex gain of its own, which its check pilots show. Those are
other gains in every repeat, so a mix of the repeats can bring all of them near 1. What has changed
from one subcarrier to the next stays, as an error of zero mean.
"""

from dataclasses import replace

import numpy as np

from testbed.core.units import Array
from testbed.modem.mixing import Mixer

_PLACES = np.array([0.113, 0.5, 0.887])
_MOST_UNEVEN = 0.9


class AgedCombination:
    def __init__(self, mixer: Mixer, noises: Array, responses: Array) -> None:
        """``noises`` are a check's squared error. ``responses`` show how uneven a channel is."""
        self._mixer, self._noises = mixer, noises
        powers = np.mean(np.abs(responses) ** 2, axis=-1)
        uneven = min(float(np.median(np.var(responses, axis=-1) / powers)), _MOST_UNEVEN)
        self._uneven = uneven / (1 - uneven)
        self._checks: list[Array] = []

    def add(self, checks: Array) -> None:
        """``[2, devices]``, scaled to be 1."""
        self._checks.append(checks)

    def weights(self, along: Array) -> Array:
        """``[places, shots]``, at places from 0 at the head to 1 at the tail."""
        mixer = replace(self._mixer, noise=self._mixer.noise + self._ripple)
        return mixer.weights(self._gains(along))

    def judged(self) -> tuple[float, float]:
        """The mix's error as a share of the sum's power, and what it multiplies the noise by."""
        weights, mixer = self.weights(_PLACES), self._mixer
        gain = float(np.mean(np.sum(np.abs(weights) ** 2, axis=-1)))
        mismatch = np.mean(mixer.errors(weights, self._gains(_PLACES)) ** 2 @ mixer.shares)
        return float(mismatch) + gain * self._ripple / (1 + mixer.real), gain

    @property
    def _ripple(self) -> float:
        """What no mix can follow, in one shot: the checks' noise, and the uneven part of the
        change, which is in proportion to its mean."""
        checks = np.array(self._checks)
        common = np.exp(1j * np.angle(checks.sum(axis=-1, keepdims=True)))
        changes = np.minimum(np.abs(checks / common - 1), np.abs(checks)) ** 2
        return float((self._uneven * changes.mean(axis=(0, 1)) + self._noises) @ self._mixer.shares)

    def _gains(self, along: Array) -> Array:
        """``[places, shots, devices]``, less the common phase that the server has removed."""
        (head, tail), along = np.array(self._checks).swapaxes(0, 1), along[:, None, None]
        first, last = head.sum(axis=-1, keepdims=True), tail.sum(axis=-1, keepdims=True)
        removed = np.angle(first) + along * np.angle(last * first.conj())
        return (head + along * (tail - head)) * np.exp(-1j * removed)
