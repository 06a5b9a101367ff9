"""The shots of one segment over a channel that has moved on since its sounding.

Each device then arrives with a complex gain of its own, which its check pilots show. Those are
other gains in every repeat, so a mix of the repeats can bring all of them near 1. What has changed
from one subcarrier to the next stays, as an error of zero mean.
"""

from dataclasses import replace

import numpy as np

from testbed.core.units import Array
from testbed.link.pacing import WITHIN
from testbed.modem.mixing import Mixer

_MOST_UNEVEN = 0.7
_BEND = 1 / 80
"""Times the fourth power of its change: how far Clarke's process bends from a line, squared."""


class AgedCombination:
    def __init__(self, mixer: Mixer, noises: Array, responses: Array) -> None:
        """``noises`` are a check's squared error. ``responses`` are the sounding's, less delays.

        A change of the channel is as uneven over the band as the channel is, and so is the
        equaliser that it meets. Removing the delays has hidden half of both.
        """
        self._mixer, self._noises = mixer, noises
        shares = 2 * np.var(responses, axis=-1) / np.mean(np.abs(responses) ** 2, axis=-1)
        shares = np.minimum(shares + shares.mean(), _MOST_UNEVEN)
        self._uneven = shares / (1 - shares)
        self._checks: list[Array] = []
        self._bend = 0.0

    def add(self, checks: Array, change: float) -> None:
        """``[2, devices]``, scaled to be 1; and a channel's squared change between them, as a
        share of its mean power."""
        self._checks.append(checks)
        self._bend = _BEND * change

    def weights(self, along: Array) -> Array:
        """``[places, shots]``, at places from 0 at the head to 1 at the tail."""
        mixer = replace(self._mixer, noise=self._mixer.noise + self._ripple)
        return mixer.weights(self._gains(along))

    def judged(self) -> tuple[float, float]:
        """The mix's error as a share of the sum's power, and what it multiplies the noise by."""
        weights, mixer = self.weights(WITHIN), self._mixer
        gain = float(np.mean(np.sum(np.abs(weights) ** 2, axis=-1)))
        mismatch = np.mean(mixer.errors(weights, self._gains(WITHIN)) ** 2 @ mixer.shares)
        return float(mismatch) + gain * self._ripple / (1 + mixer.real), gain

    @property
    def _ripple(self) -> float:
        """What no mix can follow, in one shot: the checks' noise, the bend between them, and the
        uneven part of the change since the sounding."""
        checks = np.array(self._checks)
        common = np.exp(1j * np.angle(checks.sum(axis=-1, keepdims=True)))
        changes = np.minimum(np.abs(checks / common - 1), np.abs(checks)) ** 2
        within = np.mean(np.abs(checks[:, 1] - checks[:, 0]) ** 2, axis=0)
        each = self._uneven * changes.mean(axis=(0, 1)) + self._bend * within + self._noises
        return float(each @ self._mixer.shares)

    def _gains(self, along: Array) -> Array:
        """``[places, shots, devices]``, less the common phase that the server has removed."""
        (head, tail), along = np.array(self._checks).swapaxes(0, 1), along[:, None, None]
        first, last = head.sum(axis=-1, keepdims=True), tail.sum(axis=-1, keepdims=True)
        removed = np.angle(first) + along * np.angle(last * first.conj())
        return (head + along * (tail - head)) * np.exp(-1j * removed)
