"""3GPP's tapped delay lines, as the modem measures them and as the link copes with them."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import testbed
from testbed.channels.guarded import GuardedChannel
from testbed.core.channel import Moment
from testbed.core.run_config import RunConfig
from testbed.core.units import db
from testbed.tools.link_test import EqualArrival
from tests.channels.sounding import QUIET, WAYS, link_over, sounded, sum_error
from tests.support import bench, carried, cli, experiment, in_process, rounds_of, sets


def tdl(model, spread_s):
    return f"channel.fading=tdl-{model}", f"channel.delay_spread_s={spread_s}"


def opened(*settings, trial=0):
    config = RunConfig(experiment(*settings), bench(), 1, trial=trial)
    return GuardedChannel.of(config.channel_context)


def tap_powers(channel):
    taps = np.array([channel.taps(Moment(index)) for index in range(1, 4)])
    return np.mean(np.abs(taps[:, :, 0]) ** 2 / channel.path_gains[:, None], axis=(0, 1))


@pytest.mark.parametrize(
    ("model", "taps", "last", "strongest"),
    # From tables 7.7.2-1 to 7.7.2-5 of TR 38.901, with delays in units of the spread.
    [
        ("a", 23, 9.6586, 0.3819),
        ("b", 23, 4.7834, 0.0),
        ("c", 24, 8.6523, 0.6366),
        ("d", 13, 12.525, 0.0),
        ("e", 14, 20.6519, 0.0),
    ],
)
def test_the_profile_is_the_standards(model, taps, last, strongest):
    channel = opened(*tdl(model, 3e-7), "devices=1000")
    powers, delays = tap_powers(channel), channel.delays_s / 3e-7
    assert len(delays) == taps and delays.max() == pytest.approx(last)
    assert delays[powers.argmax()] == pytest.approx(strongest)
    assert powers.sum() == pytest.approx(1, rel=0.03)
    assert np.sqrt(np.cov(delays, aweights=powers, ddof=0)) == pytest.approx(1, rel=0.04)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("model", "ac")
def test_the_modem_measures_its_frequency_correlation_and_delay_profile(way, model):
    spread_s, spacing_hz = 2e-6, 1e6 / 256
    reference = opened(*tdl(model, spread_s), "devices=1000")
    powers, delays_s = tap_powers(reference), reference.delays_s
    unaligned = [*QUIET, "modem.corrections=['frequency', 'channel']"]
    with link_over(way, *tdl(model, spread_s), radios=unaligned) as uplink:
        responses, _ = sounded(uplink, range(1, 101))
    upper = responses[..., 96:] / np.sqrt(np.mean(np.abs(responses) ** 2))
    for lag in (5, 15, 30, 60):
        measured = np.mean(upper[..., lag:] * upper[..., :-lag].conj(), axis=(0, 2))
        theory = powers @ np.exp(-2j * np.pi * lag * spacing_hz * delays_s)
        assert np.abs(measured).mean() == pytest.approx(abs(theory), abs=0.07)

    # The rms delay spread is the slope of the response, less its mean's.
    slopes = np.diff(upper) / (2 * np.pi * spacing_hz)
    middles = (upper[..., 1:] + upper[..., :-1]) / 2
    power = np.mean(np.abs(middles) ** 2, axis=(0, 2))
    mean_s = np.mean(slopes * middles.conj(), axis=(0, 2)).imag / power
    squared = np.mean(np.abs(slopes) ** 2, axis=(0, 2)) / power - mean_s**2
    assert np.sqrt(squared.mean()) == pytest.approx(spread_s, rel=0.08)


def test_a_draw_neither_depends_on_nor_disturbs_the_global_generators():
    channel = opened(*tdl("c", 3e-7))
    from sionna.phy import config

    first = channel.taps(Moment(3))
    config.seed = 5
    states = torch.get_rng_state(), config.torch_rng("cpu").get_state()
    assert np.array_equal(opened(*tdl("c", 3e-7)).taps(Moment(3)), first)
    assert torch.equal(states[0], torch.get_rng_state())
    assert torch.equal(states[1], config.torch_rng("cpu").get_state())
    others = opened(*tdl("c", 3e-7), "seed=1"), opened(*tdl("c", 3e-7), trial=1), channel
    for other, index in zip(others, (3, 3, 4), strict=True):
        shares = other.taps(Moment(index)) / first
        assert np.std(np.angle(shares)) > 1


def test_sionna_is_imported_only_for_them_and_its_absence_is_explained():
    script = """
import sys, testbed
testbed.run(testbed.load_experiment("biased-ota", {"rounds": 1}), "ideal")
assert "sionna" not in sys.modules
sys.modules["sionna"] = None
testbed.run(testbed.load_experiment("biased-ota", {"channel.fading": "tdl-a"}), "sim")
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "InputError: channel.fading: 'tdl-a' needs Sionna" in said and "[3gpp]" in said


@pytest.mark.parametrize("carrier", ["ideal", "sim"])
@pytest.mark.parametrize("spread_s", [3e-7, 3e-6])
def test_deep_subcarriers_silence_nobody_and_cost_no_more_than_the_limit(
    tmp_path, carrier, spread_s
):
    """At 3 us every device has a null in nearly every round. The design stays unbiased."""
    changes = {"channel.fading": "tdl-c", "channel.delay_spread_s": spread_s, "rounds": 80}
    changes |= {"learning.gradient_bound": 0.1, "learning.accuracy_every": 80}
    on = in_process() if carrier == "sim" else "ideal"
    summary = testbed.run(testbed.load_experiment("biased-ota", changes), on, out=tmp_path).summary
    assert summary["participation"] == pytest.approx([0.1] * 10, abs=0.025)
    records = rounds_of(tmp_path)
    energies_j = np.array([record["energy_j"] for record in records])
    airtimes_s = np.diff([0] + [record["airtime_s"] for record in records])
    powers_w = energies_j / airtimes_s[:, None]
    assert powers_w.max() <= 0.1 * (1 + 1e-3)
    assert 0.8 < max(max(record["power_shares"]) for record in records) <= 1 + 1e-4


@pytest.mark.parametrize("way", WAYS)
def test_a_spread_beyond_the_prefix_lengthens_it(way):
    with link_over(way, *tdl("c", 8e-6), loss_db=85) as uplink:
        errors, details = zip(*(sum_error(uplink, index) for index in range(1, 7)), strict=True)
    assert details[-1]["cyclic_prefix"] >= 96 and all(one["verified"] for one in details)
    assert db(np.mean(errors)) < -22


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("spread_s", "longest", "remedy"),
    [(2e-5, 32, "max_cyclic_prefix"), (6e-5, 256, "fft_size"), (1e-4, 256, "fft_size")],
)
def test_a_spread_that_no_prefix_may_hold_stops_the_link_and_says_so(
    way, spread_s, longest, remedy
):
    radios = [*QUIET, f"modem.max_cyclic_prefix={longest}"]
    with (
        pytest.raises(testbed.BenchError, match=rf"delay spread .* raise modem\.{remedy}"),
        link_over(way, *tdl("b", spread_s), radios=radios, loss_db=85) as uplink,
    ):
        for index in range(1, 4):
            sum_error(uplink, index)


def test_trials_meet_other_fades_through_the_plain_loop(tmp_path):
    settings = sets(*tdl("a", 1e-6), "rounds=3")
    arguments = "run", "biased-ota", "--bench", "ideal", *settings
    assert cli(*arguments, "--trials", 3, "--out", tmp_path / "many").returncode == 0
    assert cli(*arguments, "--out", tmp_path / "one").returncode == 0
    many, one = (testbed.load_run(tmp_path / name).summary for name in ("many", "one"))
    assert not many["fast_path"] and many["model_sha256"] == one["model_sha256"]
    assert many["participation"] != one["participation"]


@pytest.mark.parametrize("way", ["ideal", *WAYS])
def test_a_server_with_four_antennas_gains_from_its_beam(way):
    def mean_power(*settings):
        with link_over(way, *tdl("c", 3e-7), *settings, devices=2) as uplink:
            told = uplink.statistics.path_gains.mean()
            found = []

            class Listening(EqualArrival):
                def plan(self, knowledge):
                    found.append(knowledge.gains**2)
                    return super().plan(knowledge)

            for index in range(1, 41):
                carried(uplink, index, Listening(1e-12))
        assert np.mean(found) == pytest.approx(told, rel=0.3)
        return np.mean(found)

    assert mean_power("link.server_antennas=4") > 2 * mean_power()
