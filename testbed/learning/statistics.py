"""Running statistics, and whatever else training changes without a gradient, on the air.

They follow the trained parameters in the model's vector, and two more values follow them: the norm
that they may take in a device's vector, and the rounds so far. That norm is half of the lesser of
``learning.gradient_bound`` and the norm of the first model's gradient on 64 test samples. A norm
layer adds two values for each channel.

A device sends each value's change, in a unit that the server knows too. So a settled value sends
nothing, and a sum that is too large or too small changes only how soon it settles. A batch norm
moves at the rate a = 1 - (1 - momentum)^batches, and its units are a sigma and a sigma^2. A device
adds (change of the mean)^2 / a to the change of the variance, and the server takes that of the sum
off again. This leaves the variance of all devices' samples together, not that within a device.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from testbed.core.units import Array

_TAIL = 2
_LARGEST_RMS = 4.0
"""Changes beyond this many units are shrunk, and take several rounds."""
_UNIT_SHARE = 0.25
"""Of its size, for a buffer whose rate is unknown."""
_LEAST_KEPT = 0.01
"""Of a variance in one round, whatever the noise."""
_VOTED_STEP = 0.5
"""In units. A vote says only which way, so a batch norm follows it at half its momentum."""
_TINY = 1e-30
_SPREAD = re.compile(r"(^|[._])(var|variance|std)(_[^.]*)?$")


@dataclass(frozen=True)
class Norm:
    """A batch norm or an instance norm."""

    prefix: str
    """Of its buffers' names."""
    across_samples: bool
    eps: float
    momentum: float | None
    earlier_batches: int
    batches_a_round: int

    def batches(self, rounds: int) -> int:
        return self.earlier_batches + rounds * self.batches_a_round

    def rate(self, rounds: int, batches: int | None = None) -> float:
        """How far a round moves it, by default one of the usual number of batches."""
        batches = batches or self.batches_a_round
        if self.momentum is None:
            return batches / (self.batches(rounds) + batches)
        return max(1 - (1 - self.momentum) ** batches, _TINY)


class Statistics:
    """``values`` is their part of a model, float32 ``[size]``. It is empty if there are none."""

    def __init__(self, first: Mapping[str, Array], norms: Sequence[Norm], local_steps: int) -> None:
        self.norms = norms
        self._first = first
        self._local_steps = local_steps
        ends = np.cumsum([value.size for value in first.values()], dtype=int)
        self._places = {
            name: slice(end - first[name].size, end) for name, end in zip(first, ends, strict=True)
        }
        self.names = list(first)
        self.size = int(ends[-1]) + _TAIL if first else 0

    def packed(self, buffers: Mapping[str, Array], room: float) -> Array:
        """Before the first round. A device's part will have at most the norm ``room``."""
        return np.append(self._flat(buffers), [room, 0]).astype(np.float32)

    def unpacked(self, values: Array) -> dict[str, Array]:
        buffers = {}
        for name, first in self._first.items():
            value = values[self._places[name]].reshape(first.shape)
            buffers[name] = value if first.dtype.kind == "f" else value.round().astype(np.int64)
        for norm in self.norms:
            if norm.across_samples:
                count = norm.batches(int(values[-1]))
                buffers[f"{norm.prefix}num_batches_tracked"] = np.array(count)
        return buffers

    def sent(
        self,
        values: Array,
        trained: Mapping[str, Array],
        seen: Mapping[str, list[int]],
        devices: int,
    ) -> Array:
        """A device's part of its vector. ``seen`` is each batch's values a channel, by norm."""
        change = self._flat(trained) - values[:-_TAIL]
        for norm, mean, variance, rate in self._norms(values):
            if norm.across_samples and (counts := seen.get(norm.prefix)):
                # The server counts on one rate, and a task's training takes any number of steps.
                as_counted, count = rate / norm.rate(int(values[-1]), len(counts)), max(counts)
                change[mean] *= as_counted
                change[variance] *= as_counted
                # Bessel's correction is that of all devices' batches together.
                own = rate * values[variance] + change[variance]
                excess = own * (devices - 1) / (devices * count - 1)
                change[variance] += change[mean] ** 2 / rate - excess
        relative = _limited(change / self._units(values))
        return np.append(relative * self._gain(values), np.zeros(_TAIL)).astype(np.float32)

    def step(self, values: Array, estimate: Array, signs_only: bool = False) -> Array:
        """The server's, from the estimate of the mean of what was sent, or from a vote on it."""
        old = values[:-_TAIL].astype(float)
        received = _limited(estimate.astype(float) / self._gain(values))
        if signs_only:
            received = _VOTED_STEP * np.sign(received)
        change = received[:-_TAIL] * self._units(values)
        # Nothing is sent at the tail, so it shows how much noise adds to the means' squares.
        noise = min(_rms(received[-_TAIL:]), _rms(received[:-_TAIL])) ** 2
        least = np.full(len(old), -np.inf)
        for name, place in self._places.items():
            if _SPREAD.search(name):
                least[place] = old[place] * _LEAST_KEPT
        for norm, mean, variance, rate in self._norms(values):
            least[variance] = np.maximum(max(1 - rate, _LEAST_KEPT) * old[variance], _TINY)
            if norm.across_samples and not signs_only:
                change[variance] -= change[mean] ** 2 / rate - rate * old[variance] * noise
        new = np.maximum(old + change, least)
        return np.append(new, [values[-2], values[-1] + 1]).astype(np.float32)

    def _flat(self, buffers: Mapping[str, Array]) -> Array:
        return np.concatenate([buffers[name].ravel() for name in self.names], dtype=float)

    def _norms(self, values: Array) -> list[tuple[Norm, slice, slice, float]]:
        places, rounds = self._places, int(values[-1])
        return [
            (n, places[f"{n.prefix}running_mean"], places[f"{n.prefix}running_var"], n.rate(rounds))
            for n in self.norms
        ]

    def _gain(self, values: Array) -> float:
        return float(values[-2]) / (_LARGEST_RMS * (self.size - _TAIL) ** 0.5)

    def _units(self, values: Array) -> Array:
        units = values[:-_TAIL].astype(float)
        for name, place in self._places.items():
            if self._first[name].dtype.kind != "f":
                units[place] = self._local_steps
            else:
                size = units[place] if _SPREAD.search(name) else _rms(units[place])
                units[place] = np.where(size > 0, _UNIT_SHARE * size, 1)
        for norm, mean, variance, rate in self._norms(values):
            spread = values[variance].astype(float) + norm.eps + _TINY
            units[mean], units[variance] = rate * np.sqrt(spread), rate * spread
        return units


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _limited(relative: Array) -> Array:
    return relative / max(1, _rms(relative) / _LARGEST_RMS)
