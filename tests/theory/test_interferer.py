"""The interferer against its settings, and the server's test for it against the gamma law."""

import numpy as np
import pytest
from scipy import stats

from sim_backend.analog import rolloff
from sim_backend.channels.interferer import Bursts
from sim_backend.front_end import quantize
from testbed.core.config.bench import Modem
from testbed.core.seeds import complex_normal
from testbed.core.units import amplitude, db, from_db
from testbed.modem.gaps import Gaps, gaps_of
from testbed.modem.hits import Lookout, noise_quantile
from testbed.modem.ofdm import Ofdm, Placement
from testbed.net import messages as m
from tests.busy_band import carrying, link_config
from tests.support import experiment

RATE_HZ = 1e6
OFDM = Ofdm(Modem())


def field_of(bursts, tick, count, antennas=1):
    found = bursts.at(tick, count, RATE_HZ, antennas)
    return np.zeros((antennas, count), np.complex64) if found is None else found


@pytest.mark.parametrize(("duty", "burst_s"), [(0.01, 5e-4), (0.2, 1e-4), (1.0, 2e-3)])
def test_bursts_have_their_duty_their_length_and_their_power_and_are_white(duty, burst_s):
    chosen = experiment(f"interferer={{duty={duty}, burst_s={burst_s}, over_noise_db=13}}")
    field = field_of(Bursts(chosen), 0, 2_000_000)[0]
    on = field[field != 0]
    assert len(on) / len(field) == pytest.approx(duty, rel=0.005)
    cells = (field != 0).reshape(-1, round(RATE_HZ * burst_s / duty))
    assert np.abs(cells.sum(axis=1) - RATE_HZ * burst_s).max() <= 1
    power = np.mean(np.abs(on.astype(complex)) ** 2)
    assert db(power / chosen.link.noise_psd_w_per_hz / RATE_HZ) == pytest.approx(13, abs=0.15)
    assert abs(np.vdot(on[1:], on[:-1])) / len(on) < 5 * power / np.sqrt(len(on))


def test_bursts_do_not_depend_on_how_captures_are_cut_or_on_their_order():
    chosen = experiment("interferer.duty=0.3")
    whole, cut = field_of(Bursts(chosen), 777, 20_000, 2), Bursts(chosen)
    edges = [0, 1, 450, 451, 3000, 9999, 20_000]
    parts = [
        field_of(cut, 777 + a, b - a, 2) for a, b in zip(edges[-2::-1], edges[::-1], strict=False)
    ]
    assert whole.any() and np.array_equal(np.hstack(parts[::-1]), whole)


@pytest.mark.parametrize("channel", ["simulated", "overlay"])
def test_the_server_hears_them_as_set(channel):
    with carrying(channel, link_config(duty=0.05, over_noise_db=15)) as (uplink, _):
        uplink.survey()
        level = uplink.link.ofdm.full_power / 100
        silence = uplink.shots.fire("data", 1, level, m.RawFrame(400_000), lambda _: [])
    samples = silence.heard.samples - silence.heard.samples.mean()
    powers = np.mean(np.abs(samples.reshape(-1, 20)) ** 2, axis=1)
    noise = np.mean(powers[powers < 3 * np.median(powers)])
    assert np.mean(powers > 15 * noise) == pytest.approx(0.05, rel=0.1)
    assert db((powers.mean() / noise - 1) / 0.05) == pytest.approx(15, abs=0.5)


@pytest.mark.parametrize("count", [6, 12, 54, 864])
def test_noise_passes_a_limit_once_in_a_billion_tries_at_most(count):
    assert 1e-10 < stats.gamma.sf(count * noise_quantile(count, 6.0), count) < 1.1e-9


@pytest.mark.parametrize("symbols", [3, 44])
def test_noise_that_is_a_quarter_stronger_than_known_is_never_a_hit(symbols):
    rng, lookout = np.random.default_rng(0), Lookout(1 / 1.25)
    for _ in range(5000):
        band, guard, prefix = (rng.gamma(n, 1 / n, symbols) for n in (192, 54, 12))
        assert not lookout.hits(Gaps(band, guard, prefix, 54, 12, (0, 0, 0))).any()


def test_noise_that_the_converter_rounds_away_for_a_while_is_no_hit_when_it_returns():
    rng, step = np.random.default_rng(0), 2.0**-11
    sizes = np.repeat([0.25] * 30 + [0.6] * 10, OFDM.symbol_samples) * step
    samples, _ = quantize(complex_normal(rng, len(sizes)) * sizes, 12)
    assert not Lookout(step**2 / 3).hits(gaps_of(OFDM, samples)).any()


def shot_with_a_burst(ofdm, rng, over_noise_db, length, edge_loss_db=0.0):
    """At an SNR of 20 dB, through a receiver's filter. Also the burst's power in each symbol."""
    grid = complex_normal(rng, 44 * ofdm.width).reshape(44, -1) * 10 / ofdm.full_power
    samples = ofdm.modulate(grid, Placement(0))
    burst, start = np.zeros_like(samples), rng.integers(len(samples) - length)
    burst[start : start + length] = complex_normal(rng, length) * amplitude(over_noise_db)
    air = np.fft.fft(burst + complex_normal(rng, len(samples)))
    heard = samples + np.fft.ifft(air * rolloff(np.fft.fftfreq(len(air)), edge_loss_db))
    return heard.astype(np.complex64), np.mean(np.abs(ofdm.demodulate(burst)) ** 2, axis=1)


@pytest.mark.parametrize(
    ("subcarriers", "edge_loss_db", "length"),
    [(192, 0, 10), (192, 0, 500), (192, 0, 8000), (192, 10, 100), (192, 15, 500), (254, 0, 2000)],
)
def test_what_is_left_of_a_burst_adds_little_to_the_noise(subcarriers, edge_loss_db, length):
    """Also behind filters that dim the guard, and with no guard at all."""
    ofdm, rng = Ofdm(Modem(subcarriers=subcarriers)), np.random.default_rng(0)
    left = []
    for _ in range(100):
        heard, added = shot_with_a_burst(ofdm, rng, 25, length, edge_loss_db)
        hits = Lookout(1.0).hits(gaps_of(ofdm, heard))
        assert hits.sum() <= length / ofdm.symbol_samples + 4
        left.append(added[~hits].sum() / len(hits))
    # The prefix alone misses a burst's first or last symbol.
    assert np.mean(left) < (0.1 if subcarriers == 192 else 0.05 * from_db(25) * length / 288 / 44)
