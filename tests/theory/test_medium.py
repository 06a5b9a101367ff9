from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sim_backend import wander
from sim_backend.channels.fading import BlockFading
from sim_backend.front_end import quantize
from sim_backend.oscillator import Oscillator
from testbed.core.config import deployment
from testbed.core.config.simulation import Simulation
from testbed.core.seeds import complex_normal
from testbed.core.units import db, dbm, energy, watts
from tests.support import experiment, propagated, tuned_medium


def tone(turns, count=8192, size=0.25):
    return (size * np.exp(2j * np.pi * turns * np.arange(count))).astype(np.complex64)


def fades(*settings, rounds=4000):
    fading = BlockFading(experiment(*settings))
    return np.array([fading.coefficients(k) for k in range(rounds)]) / np.sqrt(fading.path_gains)


def test_rayleigh_fades_are_exponential_in_power_and_independent():
    h = fades()
    assert stats.kstest(np.abs(h.ravel()) ** 2, "expon").pvalue > 0.001
    assert stats.kstest(np.angle(h.ravel()), "uniform", (-np.pi, 2 * np.pi)).pvalue > 0.001
    assert abs(np.mean(h[1:] * h[:-1].conj())) < 0.02
    assert abs(np.mean(h[:, 1:] * h[:, :-1].conj())) < 0.02


def test_rician_fades_have_their_k_factor():
    h = fades("channel.fading=rician", "channel.rician_k_db=10")
    law = stats.rice(np.sqrt(20), scale=np.sqrt(1 / 22))
    assert stats.kstest(np.abs(h.ravel()), law.cdf).pvalue > 0.001


def test_devices_fill_the_disc_and_lose_by_log_distance():
    radii = deployment.distances_m(experiment("devices=1000"))
    assert stats.kstest((radii / 200) ** 2, "uniform").pvalue > 0.001
    gains = deployment.path_gains(experiment("devices=2", "channel.distances_m=[1, 100]"))
    assert [db(gain) for gain in gains] == pytest.approx([-80, -124])


@pytest.mark.parametrize("size", [0.0, 0.5])
def test_noise_is_n0_times_the_rate_whatever_the_signal(size):
    air = tuned_medium(watts(-174), gain=1e-5, rx_dbm=-90.0)
    quiet = tuned_medium(gain=1e-5, rx_dbm=-90.0)
    for each in (air, quiet):
        each.emit(1, 0, tone(0.1, 100_000, size))
    noise = air.render(0, 0, 100_000)[0] - quiet.render(0, 0, 100_000)[0]
    assert db(energy(noise) / len(noise)) - 90 == pytest.approx(dbm(watts(-174) * 1e6), abs=0.05)
    assert stats.normaltest(noise.real).pvalue > 0.001


def band_limited(count):
    spectrum = np.fft.fft(complex_normal(np.random.default_rng(0), count))
    spectrum[np.abs(np.fft.fftfreq(count)) > 0.4] = 0
    return (np.fft.ifft(spectrum) * np.hanning(count)).astype(np.complex64)


@pytest.mark.parametrize(
    ("stretch", "offset", "echo"),
    [
        (1.0, 0.0, 3.6),
        (1 + 5e-5, 0.12, 3.6),
        (1 - 9e-4, 0.0, 3.6),
        (1 - 5e-5, -0.4, 3.6),
        (1 + 5e-5, 7.3, 3.6),
        (1.0, 0.01, 700.5),
    ],
)
def test_propagation_equals_sinc_interpolation(stretch, offset, echo):
    """The burst straddles two frames, and a large offset folds its band."""
    samples, taps, start = band_limited(1500), ((0.0, 0.8j), (echo, 0.3)), 1100.3
    first, result = propagated(samples, start, stretch, taps, offset)
    places = (first + np.arange(len(result)) - start) / stretch
    expected = np.exp(2j * np.pi * offset * places) * sum(
        gain * np.sinc(places[:, None] - delay / stretch - np.arange(1500)) @ samples
        for delay, gain in taps
    )
    assert db(energy(result - expected) / energy(expected)) < -50


@pytest.mark.parametrize("tick", range(0, 2000, 250))
def test_a_strong_burst_leaves_a_faint_one_beside_it_alone(tick):
    def faint_one(strong):
        air = tuned_medium(clock="free", radios=3, oscillator_ppm=25.0, max_delay_samples=4)
        air.emit(1, tick, band_limited(3000) * strong)
        air.emit(2, tick + 3100, band_limited(500) * 1e-3)
        return air.render(0, tick + 3100, 500)[0]

    assert db(energy(faint_one(0.25) - faint_one(0)) / energy(faint_one(0))) < -40


def test_noise_is_white_and_each_channel_has_its_own():
    air = tuned_medium(1e-13)
    air.stations[0].add_receivers(2)
    air.stations[0].receivers[1].tune(air.stations[0].rx.tuning)
    first, second = air.render_channels(0, -5000, 40_000)[0]
    others = [second, air.render(1, -5000, 40_000)[0], first.conj()]
    others += [np.roll(first, lag) for lag in (1, 2, 4096)]
    assert max(abs(np.vdot(first, other)) for other in others) < 0.02 * energy(first)


def test_one_oscillator_shifts_the_carrier_and_the_clock_together():
    air = tuned_medium(clock="free", oscillator_ppm=25.0)
    listener, sender = (station.oscillator.error_ppm * 1e-6 for station in air.stations)
    air.emit(1, 2_000_000, tone(0.0, 20_000))
    samples, _ = air.render(0, 1_999_000, 22_000)
    turns = np.polyfit(np.arange(16_000), np.unwrap(np.angle(samples[3000:19_000])), 1)[0]
    assert turns / (2 * np.pi) * 1e6 == pytest.approx(2.4e9 * (sender - listener), rel=1e-3)
    start = 1_999_000 + np.argmax(np.abs(samples) > 0.125)
    assert abs(sender - listener) * 2e6 > 5
    assert start == pytest.approx(2e6 * (1 + listener) / (1 + sender), abs=1)


def test_a_shared_clock_has_one_error():
    errors = {Oscillator(1, radio, "shared", Simulation()).error_ppm for radio in range(5)}
    assert len(errors) == 1 and errors != {0}


def test_phase_wanders_one_degree_in_100_ms_as_a_random_walk():
    oscillator = Oscillator(0, 1, "shared", Simulation(oscillator_ppm=0))
    degrees = 360 * oscillator.phase_turns(2.4e9, np.arange(4000) * 0.1)
    assert np.diff(degrees).std() == pytest.approx(1, rel=0.05)
    assert np.diff(degrees[::4]).std() == pytest.approx(2, rel=0.1)


def test_the_walk_depends_on_time_alone():
    times = np.array([0.5, 3.3, 20.0, 90.0])
    walk = wander.Path(wander.walk, 1, "test", 0)
    piecewise = [walk.at(times[k : k + 1])[0] for k in (2, 3, 0, 1)]
    np.testing.assert_allclose(
        piecewise, wander.Path(wander.walk, 1, "test", 0).at(times)[[2, 3, 0, 1]]
    )


def test_image_and_dc_default_to_minus_40_dbc():
    chain = tuned_medium(base={}).stations[0].tx
    spectrum = np.abs(np.fft.fft(chain.radiate(tone(100 / 8192, size=10 ** (-12 / 20)))[0])) ** 2
    assert db(spectrum[-100] / spectrum[100]) == pytest.approx(-40, abs=0.1)
    assert db(spectrum[0] / spectrum[100]) == pytest.approx(-40, abs=0.1)


def test_the_converter_has_12_bit_noise_and_clips():
    samples = complex_normal(np.random.default_rng(0), 50_000) * 0.1
    converted, clipped = quantize(samples, 12)
    assert energy(converted - samples) / 50_000 == pytest.approx(2 / 2048**2 / 12, rel=0.02)
    assert not clipped
    converted, clipped = quantize(np.array([1.5 - 3j]), 12)
    assert clipped and converted[0] == 2047 / 2048 - 1j


def test_echoes_share_the_links_power():
    air = tuned_medium(echoes=[{"delay_s": 5e-6, "power_db": -3.0}])
    air.emit(1, 100, np.array([0.5], np.complex64))
    powers = np.abs(air.render(0, 100, 10)[0]) ** 2 / 0.25
    assert powers.sum() == pytest.approx(1, rel=1e-3)
    assert db(powers[5] / powers[0]) == pytest.approx(-3, abs=0.01)


@given(st.lists(st.integers(1, 9999), max_size=4, unique=True), st.permutations([1, 2, 3]))
def test_chunks_and_the_order_of_senders_change_nothing(cuts, order):
    def filled(senders):
        air = tuned_medium(1e-15, "free", radios=4, base={})
        for sender in senders:
            air.emit(sender, 1000 * sender, tone(0.05 * sender, 5000))
        return air

    air, edges = filled(order), [0, *sorted(cuts), 10_000]
    chunks = [air.render(0, a, b - a)[0] for a, b in pairwise(edges)]
    assert np.array_equal(np.concatenate(chunks), filled([1, 2, 3]).render(0, 0, 10_000)[0])
