"""What the link would make of oscillators like the measured ones: a model of phases alone.

Each trial draws the oscillators' courses, and goes through a round as the link does, with its
filter, its choice of lengths, its checks and its mixing of repeats. Nothing is fitted to a sum.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from testbed.core.config.bench import Modem
from testbed.core.seeds import generator
from testbed.core.units import Array
from testbed.link.combining import Combination, Course
from testbed.link.kalman import FREQUENCY, PHASE, Belief, Reading, blur, movement, wander
from testbed.link.pacing import Outlook, Pace, pace_for
from testbed.modem.checks import check_snrs, symbols_needed
from testbed.modem.mixing import Mixer
from testbed.modem.ofdm import Ofdm

_DRAWS = 4000
"""Of a device's phase: trials times devices."""
_LEAST_TRIALS = 16
_PLACES = np.array([0.17, 0.5, 0.83])


@dataclass(frozen=True)
class Case:
    """Arrays have a value for each radio, unless they say otherwise."""

    modem: Modem
    ofdm: Ofdm
    rate_hz: float
    levels: Array
    """Against the server's oscillator."""
    own_share: float
    variances: Array
    """``[radios, 3]``, of what the tracker believes now."""
    loops_s: Array
    """Some that were measured."""
    radio_of: Array
    snrs: Array
    """Each device's, on a subcarrier."""
    symbols: int
    real: bool
    sounding_symbols: int
    """Of all groups."""
    rephases: bool


@dataclass(frozen=True)
class Forecast:
    """Errors are by wrong phases and gains, relative to the sum."""

    first_error: float
    """Of one shot, as the checks find it."""
    error: float
    """Of the result, with its repeats mixed in."""
    noise_gain: float
    repeat_chance: float
    stop_chance: float
    shots: float
    """For each segment, on average."""


def forecast(case: Case) -> Forecast:
    run, modem, ofdm = _Trials(case), case.modem, case.ofdm
    devices, snrs = len(case.radio_of), case.snrs
    per_symbol = check_snrs(ofdm, np.sqrt(snrs), 1.0, np.zeros(devices))
    check_symbols = symbols_needed(ofdm, devices, float(snrs.min()))
    checks = per_symbol * check_symbols
    unsure = 1.5 / (per_symbol * modem.sounding_symbols)
    pace = run.pace(per_symbol, check_symbols)
    symbols = len(pace.spans[0])

    noise = min(1 / float(snrs.sum()), modem.check_tolerance**2)
    mixer = Mixer(np.full(devices, 1 / devices), noise, case.real)

    for _ in range(2):  # The first round only leaves the filter as a run has it.
        run.loop()
        run.sound(per_symbol)
        if pace.pilot_symbols:
            run.loop()
            run.shoot(0, pace.pilot_symbols, per_symbol * pace.pilot_symbols)
        together, truths = Combination(mixer, modem.check_tolerance, 1 / checks, unsure), []
        errors, gains, going = list[Array](), [], [np.ones(run.count, bool)]
        while len(errors) <= modem.max_repeats and going[-1].any():
            run.loop()
            seen, truth, *expected = run.shoot(symbols, check_symbols, checks)
            together.add(seen, *expected)
            truths.append(truth.gains(_PLACES))
            good = together.judged().good
            weights = together.weights(_PLACES, good)
            errors.append(np.mean(mixer.errors(weights, np.stack(truths, -2)) ** 2, axis=(1, 2)))
            gains.append(np.sum(np.abs(weights) ** 2, axis=-1).mean(axis=-1))
            going.append(going[-1] & ~good)
    shots = np.sum(going[:-1], axis=0)
    last = shots - 1, np.arange(run.count)
    # The sounding's error in phase is among the trials', and that in gain and in delay is not.
    sounded = float(unsure.mean()) * (1 / 3 if case.real else 2 / 3)
    # Between head and tail the phase leaves its straight line, which no check sees. A real value
    # suffers that only as far as its phase is off already.
    span_s, (walk, wander_level, _) = (
        symbols * ofdm.symbol_samples / case.rate_hz,
        case.levels.mean(0),
    )
    bridge = float(walk * span_s / 6 + wander_level * span_s**3 / 90)
    bridge *= min(math.sqrt(2 * errors[0].mean()), 0.5) if case.real else 1
    noise_gain = float(np.array(gains)[last].mean())
    return Forecast(
        first_error=float(errors[0].mean()),
        error=float(np.array(errors)[last].mean()) + sounded + bridge * noise_gain,
        noise_gain=noise_gain,
        repeat_chance=float(going[1].mean()),
        stop_chance=float(going[-1].mean()),
        shots=float(shots.mean()),
    )


class _Trials:
    """True states less what each radio takes out, ``[trials, radios, 3]``, and the filter's."""

    def __init__(self, case: Case) -> None:
        self._case, self._rng = case, generator(0, "forecast")
        self._symbol_s = case.ofdm.symbol_samples / case.rate_hz
        self._own = case.own_share * case.levels
        self._common = max(1 - case.own_share, 0) * case.levels.min(axis=0, keepdims=True)
        self.count = max(_DRAWS // len(case.radio_of), _LEAST_TRIALS)
        shape = self.count, len(case.levels), 3
        spread = np.tile(case.variances[..., None] * np.eye(3), (self.count, 1, 1, 1))
        self._belief = Belief(np.zeros(shape), spread)
        self._truth = self._rng.normal(size=shape) * np.sqrt(
            min(case.own_share, 1) * case.variances
        )

    def pace(self, snrs: Array, check_symbols: int) -> Pace:
        case, loop_s, probe = self._case, float(np.median(self._case.loops_s)), _Trials(self._case)
        probe.loop()
        probe.loop()
        probe.sound(snrs)
        outlook = Outlook(
            probe._belief[0].after(loop_s, self._own),
            self._own,
            np.bincount(case.radio_of) / len(case.radio_of),
            np.bincount(case.radio_of, snrs),
            loop_s,
            self._symbol_s,
            case.real,
        )
        least = case.rephases * symbols_needed(case.ofdm, len(case.radio_of), math.inf)
        overhead = case.sounding_symbols + 2 * check_symbols
        return pace_for(case.modem, outlook, case.symbols, overhead, least)

    def loop(self) -> None:
        self._wait(self._rng.choice(self._case.loops_s, (self.count, 1)))

    def sound(self, snrs: Array) -> None:
        """Its slope is as good as one between two halves, and a third better."""
        case, symbols = self._case, self._case.modem.sounding_symbols
        noise = 1 / (2 * symbols * np.bincount(case.radio_of, snrs))
        span_s = symbols * self._symbol_s
        unsure = 12 * noise / span_s**2 + blur(case.levels, span_s)
        surprise = (
            self._noisy(self._truth[..., FREQUENCY], unsure) - self._belief.mean[..., FREQUENCY]
        )
        self._belief = self._belief.surprised(FREQUENCY, surprise, unsure).afresh(0.0, noise)
        self._truth[..., PHASE] = self._noisy(0 * self._truth[..., PHASE], noise)
        self._wait(case.sounding_symbols * self._symbol_s / 2)

    def shoot(self, symbols: int, ends: int, snrs: Array) -> tuple[Array, Course, Array, Array]:
        """The checks as read, the true course, and the variances that the link would expect."""
        case, half_s = self._case, (symbols + ends) * self._symbol_s / 2
        self._wait(ends * self._symbol_s / 2)
        ahead = self._belief.after(half_s, case.levels)
        line = ahead.mean * [1, 1, 0] @ movement(-half_s).T
        self._truth, self._belief = (
            self._truth - line,
            replace(self._belief, mean=self._belief.mean - line),
        )
        head = self._truth[..., PHASE]
        self._wait(half_s)
        belief = self._belief
        self._wait(half_s)
        phases = np.stack([head, self._truth[..., PHASE]], axis=1)
        truth = np.exp(1j * phases[..., case.radio_of])
        seen = self._noisy(truth.real, 1 / (2 * snrs)) + 1j * self._noisy(
            truth.imag, 1 / (2 * snrs)
        )

        noise = 1 / (2 * np.bincount(case.radio_of, snrs))
        pooled = (np.exp(1j * np.angle(seen)) * snrs) @ np.eye(len(noise))[case.radio_of]
        reading = Reading.of_ends(np.angle(pooled[:, 0]), np.angle(pooled[:, 1]), noise, 2 * half_s)
        self._belief = belief.given(reading, case.levels).after(half_s, case.levels)
        self._wait(ends * self._symbol_s / 2)
        turns = belief.variance(FREQUENCY) * (2 * half_s) ** 2 + case.levels[:, PHASE] * 2 * half_s
        expected = [
            min(case.own_share, 1) * x[:, case.radio_of] for x in (belief.variance(PHASE), turns)
        ]
        return seen, Course.of(truth, against=seen), expected[0], expected[1]

    def _wait(self, seconds: Array | float) -> None:
        self._belief = self._belief.after(seconds, self._case.levels)
        self._truth = (movement(seconds) @ self._truth[..., None])[..., 0]
        for levels in (self._own, self._common):
            spread = wander(levels, seconds)
            sizes = np.sqrt(np.diagonal(spread, axis1=-2, axis2=-1))[..., None] + 1e-100
            factor = sizes * np.linalg.cholesky(spread / (sizes * sizes.mT) + 1e-9 * np.eye(3))
            draws = self._rng.normal(size=(self.count, len(levels), 3, 1))
            self._truth += (factor @ draws)[..., 0]

    def _noisy(self, values: Array, variances: Array) -> Array:
        return values + self._rng.normal(size=values.shape) * np.sqrt(variances)
