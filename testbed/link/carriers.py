"""Following each radio's carrier, and learning from it how unsteady it is.

A radio has a Kalman filter for each of some grades of oscillator, and each filter gains the
log-likelihood of what is read. The likeliest one steers. On a shared clock there are also grades
whose frequency is exactly the server's, which lead until the readings rule them out.

All of it is relative to the server's oscillator, whose own wander turns all radios alike and
costs a sum nothing. So the part of the wander that is the radios' own is learnt as well.
"""

import base64
import math
from dataclasses import replace
from itertools import product

import numpy as np

from testbed.core.units import Array
from testbed.link.kalman import (
    AMBIGUOUS_RAD2,
    FREQUENCY,
    PHASE,
    Belief,
    Reading,
    blur,
    movement,
    wander,
    wrapped,
)

_WANDERS_PPB = np.geomspace(0.06, 70, 13)
"""Of the frequency, in a second."""
_WALKS_DEG = (1.4, 4.0, 12.0, 36.0)
_LOCKED_WALKS_DEG = tuple(np.geomspace(0.35, 90, 9))
"""Of the phase, in 100 ms."""
_USUAL_PPB, _USUAL_DEG = 3.0, 1.4
_DRIFT_PPB_PER_S = 10.0
_DRIFT_WANDER_PPB_PER_S = 0.1
_OFFSET_PPB = {True: 50_000.0, False: 50.0}
"""Before ranging, on free clocks and on a shared one."""
_TRUST_IN_A_LOCK = 20.0
_MEMORY = 0.995
_OUTLIERS = 1e-3
_OUTLIER_SIGMAS = 4.5
_SHARE_MEMORY = 0.99
_OWN_SHARES = (0.02, 2.0)


class Carriers:
    """Phases and frequencies are those that are left after what each radio takes out itself."""

    def __init__(self, radios: int, carrier_hz: float, free: bool) -> None:
        grades = list(product(_WANDERS_PPB, _WALKS_DEG))
        ppb, degrees = np.array(grades + [(0, walk) for walk in _LOCKED_WALKS_DEG if not free]).T
        per_ppb = math.tau * carrier_hz * 1e-9
        self._locks = ppb == 0
        drifts = ~self._locks * _DRIFT_WANDER_PPB_PER_S
        roots = [np.radians(degrees) / math.sqrt(0.1), per_ppb * ppb, per_ppb * drifts]
        self._levels = np.stack(roots, axis=-1) ** 2
        unusual = np.log(degrees / _USUAL_DEG) ** 2 / 2
        unusual += np.log(np.where(self._locks, 1, ppb / _USUAL_PPB)) ** 2 / 8
        self._prior = _TRUST_IN_A_LOCK * self._locks - unusual
        unknown = np.diag(per_ppb * np.array([0, _OFFSET_PPB[free], _DRIFT_PPB_PER_S])) ** 2
        spread = np.tile(unknown * ~self._locks[:, None, None], (radios, 1, 1, 1))
        self._beliefs = Belief(np.zeros(spread.shape[:-1]), spread)
        self._scores = np.zeros(spread.shape[:2])
        self._times_s = np.full(radios, np.nan)
        self._blurred = np.zeros(radios)
        """The share of each filter's doubt that comes of wander, and not of noise."""
        self._own = np.array([0.5, 1.0])
        """The evidence for the radios' own share of the wander, and its weight."""

    @property
    def locked(self) -> Array:
        return self._locks[self._best]

    @property
    def levels(self) -> Array:
        """``[radios, 3]``, as the readings have them."""
        scores = self._scores + self._prior
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        weights *= self._locks == self.locked[:, None]
        return weights @ self._levels / weights.sum(axis=1, keepdims=True)

    @property
    def own_share(self) -> float:
        return float(np.clip(self._own[0] / self._own[1], *_OWN_SHARES))

    @property
    def own_levels(self) -> Array:
        return self.own_share * self.levels

    @property
    def latest(self) -> Belief:
        """``[radios]``, each at its last reading."""
        return self._beliefs[np.arange(len(self._scores)), self._best]

    def expected(self, time_s: float) -> Belief:
        """``[radios]``. Its spread leaves out what is due to the server's oscillator."""
        latest, apart = self.latest, 1 - self._blurred * (1 - self.own_share)
        latest = Belief(latest.mean, latest.spread * apart[:, None, None])
        return latest.after(self._since(slice(None), time_s), self.own_levels)

    def steer(self, time_s: float) -> tuple[Array, Array]:
        """The phases and frequencies at that time, which from now on the radios take out."""
        since_s = self._since(slice(None), time_s)
        phases, frequencies, _ = (movement(since_s) @ self.latest.mean[..., None])[..., 0].T
        self._beliefs.mean[..., PHASE] -= (phases - frequencies * since_s)[:, None]
        self._beliefs.mean[..., FREQUENCY] -= frequencies[:, None]
        return phases, frequencies

    def read(self, radios: Array, times_s: Array, reading: Reading, afresh: bool = False) -> None:
        """``afresh`` says that the phase has a new reference, as after a sounding."""
        since_s = self._since(radios, times_s)
        if len(radios) > 1 and np.ptp(times_s) == 0:
            self._learn_own_share(radios, since_s, reading, afresh)
        blurred = blur(self._levels[self._best[radios]], reading.span_s)
        self._blurred[radios] = blurred / (blurred + reading.frequency_noise)
        beliefs = self._beliefs[radios].after(since_s[:, None], self._levels)
        columns = {k: v[:, None] for k, v in vars(reading).items() if isinstance(v, np.ndarray)}
        reading = replace(reading, **columns)

        # A step in frequency is no sign of a worse grade, and is followed at once.
        surprise = reading.frequency - beliefs.mean[..., FREQUENCY]
        noise = reading.frequency_noise + blur(self._levels, reading.span_s)
        gained, outlier = _likelihood(surprise, beliefs.variance(FREQUENCY) + noise)
        beliefs.spread[..., FREQUENCY, FREQUENCY] += surprise**2 * (outlier & ~self._locks)
        beliefs = beliefs.surprised(FREQUENCY, surprise, noise)

        if afresh:
            beliefs = beliefs.afresh(reading.phase, reading.phase_noise)
        else:
            surprise = wrapped(reading.phase - beliefs.mean[..., PHASE])
            variance = beliefs.variance(PHASE) + reading.phase_noise
            likelihood, outlier = _likelihood(surprise, variance)
            gained += np.where(variance > AMBIGUOUS_RAD2, -math.log(math.tau), likelihood)
            beliefs = beliefs.given_phase(reading.phase, reading.phase_noise, outlier)
        self._beliefs.mean[radios], self._beliefs.spread[radios] = beliefs.mean, beliefs.spread
        self._scores[radios] = _MEMORY * self._scores[radios] + gained
        self._times_s[radios] = times_s

    def forget_time(self) -> None:
        """The server's ticks have started anew."""
        self._times_s[:] = np.nan

    def state(self) -> str:
        """Between rounds, when the next phase is read afresh anyway."""
        values = np.concatenate(self._lasting(), axis=None).astype("<f8")
        return base64.b64encode(values.tobytes()).decode()

    def restore(self, state: str) -> None:
        values = np.frombuffer(base64.b64decode(state), "<f8")
        for part in self._lasting():
            part[...], values = values[: part.size].reshape(part.shape), values[part.size :]

    def _lasting(self) -> list[Array]:
        spread = self._beliefs.spread[..., FREQUENCY:, FREQUENCY:]
        return [self._beliefs.mean, spread, self._scores, self._times_s, self._blurred, self._own]

    @property
    def _best(self) -> Array:
        return np.argmax(self._scores + self._prior, axis=1)

    def _since(self, radios: Array | slice, times_s: Array | float) -> Array:
        return np.nan_to_num(times_s - self._times_s[radios])

    def _learn_own_share(
        self, radios: Array, since_s: Array, reading: Reading, afresh: bool
    ) -> None:
        """By the method of moments, from how far the surprises differ between the radios."""
        levels = self.levels[radios]
        carried = self._beliefs[radios, self._best[radios]].after(since_s, 0 * levels)
        added = wander(levels, since_s)
        added[:, FREQUENCY, FREQUENCY] += blur(levels, reading.span_s)
        added += (wandered := carried.spread * self._blurred[radios, None, None])
        read = [(FREQUENCY, reading.frequency, reading.frequency_noise)]
        self._own *= _SHARE_MEMORY
        for which, value, noise in read + [(PHASE, reading.phase, reading.phase_noise)] * (
            not afresh
        ):
            known, new = (
                (carried.spread - wandered)[:, which, which] + noise,
                added[:, which, which],
            )
            surprises, total = value - carried.mean[:, which], known + new
            if which == PHASE:
                if total.max() > AMBIGUOUS_RAD2 / 2:
                    continue
                surprises = wrapped(surprises)
            pull = 1 / total / np.sum(1 / total)
            apart = (surprises - pull @ surprises) ** 2 / np.maximum(1 - pull, 1e-3)
            weights = new / total**2 * (apart < _OUTLIER_SIGMAS**2 * total)
            self._own += weights @ (apart - known), weights @ new


def _likelihood(surprise: Array, variance: Array) -> tuple[Array, Array]:
    """Its logarithm, with a heavy tail, and whether the surprise lies in that."""
    squared = surprise**2
    usual = -(squared / variance + np.log(math.tau * variance)) / 2
    rare = math.log(_OUTLIERS) - np.log(math.tau * (variance + squared)) / 2
    return np.logaddexp(usual, rare), squared > _OUTLIER_SIGMAS**2 * variance
