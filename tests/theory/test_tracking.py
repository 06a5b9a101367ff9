"""The carriers' filter and the mixing of shots, against closed forms and plain optimisers."""

import math

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import minimize

from sim_backend.oscillator import Oscillator
from testbed.core.config.bench import Modem
from testbed.core.config.simulation import Simulation
from testbed.core.units import db
from testbed.link.carriers import Carriers
from testbed.link.combining import Combination
from testbed.link.kalman import FREQUENCY, PHASE, Belief, Reading, movement, wander, wrapped
from testbed.link.lead import Lead
from testbed.link.pacing import Outlook, pace_for
from testbed.modem.mixing import Mixer, expected_error

CARRIER_HZ, LOOP_S, SPAN_S, NOISE = 2.4e9, 0.03, 0.003, 1e-5


def level_of(ppb):
    return (math.tau * CARRIER_HZ * ppb * 1e-9) ** 2


def test_the_model_is_the_exact_discretisation_of_three_walks():
    """Van Loan's method."""
    rates, levels = np.eye(3, k=1), np.array([0.3, 20.0, 7.0])
    blocks = expm(0.4 * np.block([[-rates, np.diag(levels)], [np.zeros((3, 3)), rates.T]]))
    np.testing.assert_allclose(movement(0.4), blocks[3:, 3:].T, atol=1e-12)
    np.testing.assert_allclose(wander(levels, 0.4), blocks[3:, 3:].T @ blocks[:3, 3:], atol=1e-12)


def followed(simulations, clock="free", shots=150, declared="free"):
    """The tracker on the simulator's oscillators, of which the last is the server's. Gives each
    shot's true phases and their predicted variances."""
    oscillators = [Oscillator(3, k, clock, one) for k, one in enumerate(simulations)]
    count, rng = len(oscillators) - 1, np.random.default_rng(0)
    carriers = Carriers(count, CARRIER_HZ, free=declared == "free")
    phases, frequencies, misses, variances = np.zeros(count), np.zeros(count), [], []
    for time_s in LOOP_S * np.arange(1, shots):
        more = carriers.steer(time_s)
        phases, frequencies = phases + frequencies * LOOP_S + more[0], frequencies + more[1]
        offsets_s = np.array([-SPAN_S, SPAN_S]) / 2
        turns = np.array([one.phase_turns(CARRIER_HZ, time_s + offsets_s) for one in oscillators])
        ends = math.tau * (turns[:-1] - turns[-1]).T - phases - np.outer(offsets_s, frequencies)
        misses.append(wrapped(ends.mean(axis=0)))
        variances.append(carriers.expected(time_s).variance(PHASE))
        head, tail = ends + rng.normal(0, math.sqrt(NOISE), ends.shape)
        reading = Reading.of_ends(head, tail, np.full(count, NOISE), SPAN_S)
        carriers.read(np.arange(count), np.full(count, time_s), reading)
    return carriers, np.array(misses[30:]), np.array(variances[30:])


def grade(ppb, **more):
    return Simulation(oscillator_ppm=0.01, frequency_wander_ppb=ppb, **more)


def test_each_radio_learns_its_own_grade():
    carriers, _, _ = followed([grade(0.5), grade(2), grade(8), grade(0)])
    found = np.sqrt(carriers.levels[:, FREQUENCY] / level_of(1))
    np.testing.assert_allclose(np.log(found / [0.5, 2, 8]), 0, atol=math.log(1.5))


@pytest.mark.parametrize(
    "radios",
    [grade(0.5), grade(6), grade(2, warm_up_ppm=2), grade(0, frequency_flicker_ppb=0.3)],
    ids=["good", "poor", "warming", "flicker"],
)
def test_the_predicted_variance_is_that_of_the_phases_against_each_other(radios):
    _, misses, variances = followed([radios] * 9)
    apart = np.angle(np.exp(1j * misses) / np.exp(1j * misses).mean(axis=1, keepdims=True))
    assert db(variances.mean() / apart.var(axis=1, ddof=1).mean()) == pytest.approx(0, abs=1)


def test_steps_are_followed_at_once_and_not_taken_for_wander():
    stepping = grade(0.5, frequency_step_ppb=20, frequency_step_s=2)
    carriers, misses, _ = followed([stepping] * 6 + [grade(0.5)])
    assert 0.003 < np.mean(np.abs(misses) > 0.3) < 2 * LOOP_S / 2
    assert carriers.levels[:, FREQUENCY].max() < level_of(2)


def test_a_shared_clock_is_left_alone_until_it_wanders():
    for walk_deg in (1, 30):
        steady = [Simulation(phase_wander_deg=walk_deg)] * 5
        assert followed(steady, "shared", declared="shared")[0].locked.all()
    carriers, misses, _ = followed([grade(1)] * 5, declared="shared")
    assert not carriers.locked.any() and misses.std() < 0.15


def test_the_stored_state_goes_on_as_the_tracker_would():
    carriers, _, _ = followed([grade(2)] * 4, shots=40)
    restored = Carriers(3, CARRIER_HZ, free=True)
    restored.restore(carriers.state())
    reading = Reading(np.ones(3), np.ones(3), SPAN_S, np.zeros(3), np.full(3, NOISE))
    for one in (carriers, restored):
        one.read(np.arange(3), np.full(3, 2.0), reading, afresh=True)
    np.testing.assert_array_equal(carriers.expected(2.1).spread, restored.expected(2.1).spread)
    np.testing.assert_array_equal(carriers.steer(2.1), restored.steer(2.1))


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("shots", [1, 3])
def test_the_mix_is_the_best_of_those_with_a_mean_gain_of_one(real, shots):
    gains = np.exp(1j * np.random.default_rng(1).normal(0, 0.5, (shots, 10)))
    mixer = Mixer(np.full(10, 0.1), 0.01, real)

    def cost(weights):
        noise = 0.01 / (1 + real) * np.sum(np.abs(weights) ** 2)
        return np.mean(mixer.errors(weights, gains) ** 2) + noise

    unbiased = {"type": "eq", "fun": lambda x: np.mean(x.view(complex) @ gains).real - 1}
    start = np.ones(2 * shots)
    best = minimize(lambda x: cost(x.view(complex)), start, constraints=unbiased, tol=1e-12)
    np.testing.assert_allclose(mixer.weights(gains), best.x.view(complex), atol=1e-3)


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("devices", [4, 10, 50])
def test_the_expected_error_is_that_of_mixed_shots(real, devices):
    gains = np.exp(1j * np.random.default_rng(0).normal(0, 0.2, (4000, 1, devices)))
    mixer = Mixer(np.full(devices, 1 / devices), 1e-3, real)
    error = np.mean(mixer.errors(mixer.weights(gains), gains) ** 2)
    expected = expected_error(np.full(devices, 0.04), mixer.shares, real)
    assert db(expected / error) == pytest.approx(0, abs=1.5)


def test_a_shot_mixed_with_its_repeat_is_far_better_than_the_repeat_alone():
    gains = np.exp(1j * np.random.default_rng(0).normal(0, 0.4, (2000, 2, 10)))
    mixer = Mixer(np.full(10, 0.1), 1e-3, real=True)
    both, alone = (np.mean(mixer.errors(mixer.weights(x), x) ** 2) for x in (gains, gains[:, 1:]))
    assert db(alone / both) > 4


def judged(phases, foreseen_rad):
    count = len(phases)
    mixer = Mixer(np.full(count, 1 / count), 1e-3, real=True)
    together = Combination(mixer, 0.15, np.full(count, 1e-5), np.zeros(count))
    together.add(np.exp(1j * np.array([phases] * 2)), np.full(count, foreseen_rad**2), np.zeros(1))
    return bool(together.judged().good)


def test_a_stray_phase_passes_only_if_foreseen_and_if_the_sum_bears_it():
    two = [0.8, -0.8] + [0.0] * 28
    assert judged(two, foreseen_rad=0.3) and not judged(two, foreseen_rad=0.05)
    assert not judged([1.0, -1.0, 0.0] * 10, foreseen_rad=0.6)


def test_worse_oscillators_get_shorter_shots_and_weaker_links_longer_pilots():
    def pace(ppb, snr):
        levels = np.tile([3e-3, level_of(ppb), 0], (10, 1))
        belief = Belief(np.zeros((10, 3)), np.zeros((10, 3, 3))).after(1.0, levels)
        outlook = Outlook(belief, levels, np.full(10, 0.1), np.full(10, snr), 0.02, 288e-6, True)
        return pace_for(Modem(), outlook, 1000, overhead=7, least_pilots=1)

    lengths = [len(pace(ppb, 2e4).spans[0]) for ppb in (0.1, 2, 8)]
    assert lengths[0] == 167 > lengths[1] > lengths[2], "at most coherence_s"
    assert pace(2, 200).pilot_symbols > 2 * pace(2, 2e4).pilot_symbols
    assert [k for span in pace(8, 2e4).spans for k in span] == list(range(1000))


def test_the_lead_comes_back_after_load_and_seldom_tries_what_is_too_short():
    lead = Lead()
    for _ in range(10):
        lead.note(late=True)
    assert lead.factor == 8
    for _ in range(24):
        lead.note(late=False)
    assert lead.factor == 1
    late = []
    for _ in range(1000):
        late.append(lead.factor < 2)
        lead.note(late[-1])
    assert np.mean(late) < 0.025 and lead.factor <= 2.25


@pytest.mark.parametrize("tau_s", [0.03, 0.3, 3])
def test_flicker_has_one_allan_deviation_at_all_times(tau_s):
    simulation = Simulation(oscillator_ppm=0, phase_wander_deg=0, frequency_flicker_ppb=0.7)
    times_s = tau_s * np.arange(60)
    leads_s = [Oscillator(0, k, "free", simulation).phase_turns(1, times_s) for k in range(6)]
    deviation = math.sqrt(np.mean(np.diff(leads_s, 2) ** 2) / 2) / tau_s
    assert deviation == pytest.approx(0.7e-9, rel=0.12)


def test_a_crystal_steps_by_its_size_and_at_its_rate():
    stepping = {"frequency_step_ppb": 20, "frequency_step_s": 0.5}
    simulation = Simulation(oscillator_ppm=0, phase_wander_deg=0, **stepping)
    leads_s = Oscillator(0, 1, "free", simulation).phase_turns(1, 1e-3 * np.arange(100_000))
    steps = np.diff(leads_s, 2) / 1e-3 / 20e-9
    np.testing.assert_allclose(steps, steps.round(), atol=1e-3)
    assert np.abs(steps).sum() == pytest.approx(200, rel=0.2)
