"""The shots of one segment that were whole but for their phases, and what they give together."""

from dataclasses import dataclass, replace

import numpy as np

from testbed.core.units import Array
from testbed.link.kalman import wrapped
from testbed.modem.checks import check_limits
from testbed.modem.mixing import Mixer

_NOISE_DB_A_TOLERANCE = 1 / 0.15
"""A mix may raise the noise by 1 dB at the usual tolerance."""
_NOISE_WEIGHTS = (1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0)
_SURE_SIGMAS = 2.0
_FORESEEN_SIGMAS = 4.0
_JUMP_SIGMAS = 5.0


@dataclass(frozen=True)
class Course:
    """Each device's phase through a shot, less the common one that the server has removed."""

    middle: Array
    turn: Array
    """From the head's middle to the tail's."""

    @classmethod
    def of(cls, checks: Array, against: Array | None = None) -> "Course":
        """``[..., 2, devices]``. The common phase is that of ``against``, or of the checks."""
        common = (checks if against is None else against).sum(axis=-1, keepdims=True)
        (head, tail), (first, last) = (np.angle(np.moveaxis(x, -2, 0)) for x in (checks, common))
        turn = wrapped(tail - head) - wrapped(last - first)
        return cls(wrapped(head - first + turn / 2), turn)

    def likeliest(self, middles: Array, turns: Array, noise: Array) -> "Course":
        """Given the variances that were expected, and that of a check's phase. What is far beyond
        its noise is believed, whatever was expected."""

        def shrunk(seen: Array, expected: Array, own_noise: Array) -> Array:
            expected = np.maximum(expected, seen**2 - _SURE_SIGMAS**2 * own_noise)
            return seen * expected / (expected + own_noise)

        return Course(shrunk(self.middle, middles, noise / 2), shrunk(self.turn, turns, 2 * noise))

    def gains(self, along: Array) -> Array:
        """``[..., places, devices]``, at places from 0 at the head to 1 at the tail."""
        phases = self.middle[..., None, :] + (along - 0.5)[:, None] * self.turn[..., None, :]
        return np.exp(1j * phases)


@dataclass(frozen=True)
class Judged:
    """Of the ends of a mix, ``[..., devices]`` or ``[...]``."""

    good: Array
    failing: Array
    """The devices that are off by more than the tolerance, and than noise explains."""
    errors: Array
    """Squared, less what the checks' noise explains."""
    noise_gain: Array


class Combination:
    """Leading axes are trials, for a forecast."""

    _ENDS = np.array([0.0, 1.0])

    def __init__(self, mixer: Mixer, tolerance: float, noises: Array, unsure: Array) -> None:
        """A check's squared error by its own noise, and by the sounding's, are ``[devices]``."""
        self._mixer, self._tolerance, self._noises, self._unsure = mixer, tolerance, noises, unsure
        self._seen: list[Array] = []
        self._courses: list[Course] = []
        self._foreseen: Array = np.zeros(1)

    def add(self, checks: Array, middles: Array, turns: Array) -> Array:
        """Checks that are scaled to be 1, and the variances that their course should have.

        Says whether it kept to them. If not, something has jumped, perhaps in mid-shot.
        """
        course = Course.of(checks)
        self._seen.append(np.abs(checks) * course.gains(self._ENDS))
        self._courses.append(course.likeliest(middles, turns, self._noises / 2))
        furthest = _FORESEEN_SIGMAS * np.sqrt(middles + turns / 4)
        self._foreseen = np.maximum(self._foreseen, self._mixer.cost(furthest))
        # The sum of scattered checks has a phase of its own, so its turn is not the common one.
        apart = course.turn - np.median(course.turn, axis=-1, keepdims=True)
        surprise = np.maximum(
            course.middle**2 / (middles + self._noises / 4), apart**2 / (turns + self._noises)
        )
        return np.asarray(surprise.max(axis=-1) < _JUMP_SIGMAS**2)

    def weights(self, along: Array, quiet: Array | bool) -> Array:
        """``[..., places, shots]``. A ``quiet`` mix gives noise more weight until it is not raised.

        Shots that fail anyway are mixed for the least error.
        """
        gains = np.stack([one.gains(along) for one in self._courses], axis=-2)
        weights = self._mixer.weights(gains)
        for noise in _NOISE_WEIGHTS:
            noisy = (
                ~self._quiet(np.sum(np.abs(weights) ** 2, axis=-1)) & np.asarray(quiet)[..., None]
            )
            if not noisy.any():
                break
            if noise > self._mixer.noise:
                weights[noisy] = replace(self._mixer, noise=noise).weights(gains[noisy])
        return weights

    def _quiet(self, noise_gains: Array) -> Array:
        return 10 * np.log10(noise_gains + 1e-30) <= _NOISE_DB_A_TOLERANCE * self._tolerance

    def judged(self, quiet: bool = True) -> Judged:
        """A device may be further off than the tolerance only if its tracker foresaw that, and if
        the sum as a whole is within it."""
        weights = self.weights(self._ENDS, quiet)
        errors = self._mixer.errors(weights, np.stack(self._seen, axis=-2))
        gains = np.sum(np.abs(weights) ** 2, axis=-1, keepdims=True)
        limits = check_limits(gains * self._noises + self._unsure, self._tolerance)
        excess = np.mean(errors**2 - gains * self._noises / (1 + self._mixer.real), axis=-2)
        failing, noise_gain = (errors - limits).max(axis=-2) > 0, gains.mean(axis=(-2, -1))
        excused = ~np.any(failing & (errors.max(axis=-2) > self._foreseen), axis=-1)
        excused &= excess @ self._mixer.shares <= self._tolerance**2
        good = (excused | ~failing.any(axis=-1)) & self._quiet(noise_gain)
        return Judged(good, failing, excess, noise_gain)
