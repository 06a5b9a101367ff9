"""A bursty neighbour costs airtime, but neither accuracy nor what the link has learnt."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from testbed.core.errors import BenchError
from testbed.core.seeds import complex_normal
from testbed.core.units import db
from testbed.experiment.run import StoredRun, run_experiment
from testbed.link.uplink import open_uplink
from testbed.tools.link_test import EqualArrival, measure_link
from tests.busy_band import carrying, hits_in, link_config
from tests.support import bench, carried, channel_excess_db, experiment, rounds_of, with_world

ECHO = "simulation.echoes=[{delay_s=30e-6, power_db=-6}]"


def measured(config, channel="simulated", shots=6, coherent=True, snr_db=20.0):
    with carrying(channel, config) as (uplink, _):
        return measure_link(uplink, snr_db, shots, coherent)


@pytest.mark.parametrize("channel", ["simulated", "overlay"])
@pytest.mark.parametrize(
    ("over_noise_db", "burst_s", "duty"),
    [(12, 5e-4, 0.05), (30, 2e-5, 0.005), (60, 5e-4, 0.05), (15, 0.02, 0.3), (20, 5e-4, 0.2)],
    ids=["faint", "short", "clipping", "longer than a shot", "busy"],
)
def test_a_sum_under_bursts_is_as_good_as_without(channel, over_noise_db, burst_s, duty):
    busy = link_config(over_noise_db=over_noise_db, burst_s=burst_s, duty=duty)
    hit, quiet = measured(busy, channel), measured(link_config(), channel)
    assert hit["nmse_db"] == pytest.approx(quiet["nmse_db"], abs=0.7)
    assert hits_in(hit["repeats"]) == hit["repeats"] != []
    assert not (quiet["repeats"] or hit["failed_shots"] or hit["warnings"])


@pytest.mark.parametrize("coherent", [True, False], ids=["coherent", "energy"])
def test_one_hit_between_the_checks_costs_a_few_symbols(coherent):
    with with_world(link_config()) as (uplink, world):
        quiet = measure_link(uplink, 20.0, 1, coherent)
        noise_w = world.medium.stations[0].rx.tuning.sample_rate_hz
        noise_w *= uplink.config.experiment.link.noise_psd_w_per_hz
        pending = [complex_normal(np.random.default_rng(0), 100) * np.sqrt(1e4 * noise_w)]

        def once(_tick, count, _rate_hz, _antennas):
            if count > 5000 and pending:
                return np.pad(pending.pop(), (3000, count - 3100))[None]

        world.channels.interference = once
        hit = measure_link(uplink, 20.0, 1, coherent)
    (reason,) = hit["repeats"]
    assert reason.startswith("data: the payload was distorted by interference in 1 of")
    assert hit["nmse_db"] == pytest.approx(quiet["nmse_db"], abs=0.4)
    sounding_and_three_symbols = 8 * uplink.link.symbol_s
    assert hit["airtime_s"] == pytest.approx(quiet["airtime_s"] + sounding_and_three_symbols)


@pytest.mark.parametrize("scheme", ["optimized", "non-coherent", "majority-vote", "orthogonal"])
def test_every_access_gives_the_sums_of_a_quiet_band(scheme, tmp_path):
    settings = [f"scheme={scheme}", "devices=3", "rounds=3"]
    for name, more in [("quiet", []), ("busy", ["interferer={duty=0.03, over_noise_db=35}"])]:
        summary = run_experiment(experiment(*settings, *more), bench(), tmp_path / name, print)
    assert abs(channel_excess_db(tmp_path / "busy", tmp_path / "quiet")) < 0.5
    assert hits_in(reason for line in rounds_of(tmp_path / "busy") for reason in line["repeats"])
    assert not [text for text in summary["warnings"] if "compression" in text]


@pytest.mark.parametrize(
    ("base", "snr_db", "settings"),
    [
        ("sim", -8.0, []),
        ("sim", 55.0, ["simulation.converter_bits=16"]),
        ("sim", 45.0, ["simulation.image_dbc=-25", "simulation.dc_dbc=-20"]),
        ("sim", 45.0, [ECHO]),
        ("sim", 45.0, ["simulation.profile=b210"]),
        ("sim-pluto", 45.0, []),
        ("sim-usrp-free", 45.0, []),
    ],
)
@pytest.mark.parametrize("coherent", [True, False], ids=["coherent", "energy"])
def test_a_links_own_flaws_are_neither_hits_nor_compression(base, snr_db, settings, coherent):
    config = replace(link_config(*settings, base=base, snr_db=snr_db), keep_failed_shots=True)
    result = measured(config, coherent=coherent, snr_db=snr_db)
    assert not hits_in(result["repeats"]) and not result["warnings"]


@pytest.mark.parametrize(
    "interferer",
    [
        {"over_noise_db": 25, "duty": 0.05},
        {"over_noise_db": 60, "duty": 0.1},
        {"over_noise_db": 30, "duty": 0.3, "burst_s": 0.01},
        {"over_noise_db": 20, "duty": 0.5, "burst_s": 0.3},
    ],
    ids=["short", "clipping", "long", "longer than the survey"],
)
def test_start_up_learns_what_it_would_in_a_quiet_band(interferer):
    def learnt(config):
        with with_world(config) as (uplink, _):
            statistics, sounder = uplink.statistics, uplink.sounder
            for index in range(5):
                assert sounder.sound(index + 1).estimates.heard.all()
            exact = sounder.combs, uplink.link.ofdm.prefix, sounder.ranger.amplitudes
            powers = [*statistics.path_gains, statistics.noise_psd_w_per_hz]
            return exact, [db(power) for power in powers]

    hit, quiet = (learnt(link_config(ECHO, devices=4, **own)) for own in (interferer, {}))
    assert hit[0] == quiet[0]
    np.testing.assert_allclose(hit[1], quiet[1], atol=0.4)


def test_a_crowd_is_sounded_group_by_group_between_the_bursts():
    config = link_config(devices=60, duty=0.1, over_noise_db=40)
    with with_world(config) as (uplink, _):
        uplink.survey()
        assert uplink.sounder.combs.length * uplink.link.symbol_s > 5e-3, "every shot is hit"
        gains = uplink.sounder.sound(1).estimates.gains
        np.testing.assert_allclose(gains, uplink.sounder.mean_gains, rtol=0.03)


def test_free_clocks_hold_their_phases_under_bursts():
    quiet, hit = (
        measured(link_config(base="sim-usrp-free", **own), shots=10)
        for own in ({}, {"duty": 0.05, "over_noise_db": 30})
    )
    assert hits_in(hit["repeats"]) and hit["nmse_db"] < quiet["nmse_db"] + 1.5


@pytest.mark.parametrize(
    ("channel", "duty"), [("simulated", 0.6), ("overlay", 0.6), ("overlay", 1)]
)
def test_a_band_without_gaps_stops_the_run_with_that_cause(channel, duty):
    with pytest.raises(BenchError, match=r"hit by interference.*too busy.*lower interferer\.duty"):
        measured(link_config(duty=duty, over_noise_db=30), channel)


def test_a_senders_own_noise_is_learnt_and_not_waited_out():
    noisy = "simulation.radios=[{noise_dbfs=-25}, {}]"
    config = link_config(noisy, "modem.check_tolerance=0.5", devices=4)
    with with_world(config) as (uplink, _):
        assert uplink.statistics
        sums = [carried(uplink, index, EqualArrival(1e-9)) for index in range(1, 7)]
        assert uplink.link.senders_noise > uplink.sounder.noise_power
    assert not any(hits_in(one.details["repeats"]) for one in sums[2:])


def test_interference_that_is_always_there_is_measured_as_noise():
    config = link_config(duty=1.0, over_noise_db=10)
    with with_world(config) as (uplink, _):
        rise = uplink.statistics.noise_psd_w_per_hz / config.experiment.link.noise_psd_w_per_hz
    assert rise == pytest.approx(11, rel=0.1)


def test_a_room_whose_noise_rises_for_good_goes_on_with_it_until_it_falls():
    config = link_config(duty=1.0, over_noise_db=6)
    with with_world(config) as (uplink, world):
        uplink.link.wiring = replace(uplink.link.wiring, channel="physical")
        neighbour, world.channels.interference = world.channels.interference, lambda *_: None
        assert uplink.statistics
        quiet, silence = uplink.sounder.noise_power, world.channels.interference
        for index, (source, rise) in enumerate([(neighbour, 5), (neighbour, 5), (silence, 1)], 1):
            world.channels.interference = source
            details = carried(uplink, index, EqualArrival(1e-10)).details
            assert details["verified"] and bool(details["repeats"]) == (index == 1)
            assert uplink.sounder.noise_power == pytest.approx(rise * quiet, rel=0.25)


def test_a_run_with_bursts_and_compression_resumes_to_the_same_model(tmp_path):
    class PowerCut(Exception):
        pass

    def cut(record):
        if record["round"] == 2:
            raise PowerCut

    flaws = ["interferer.duty=0.03", "link.compression_db=2", "channel.reference_loss_db=65"]
    chosen = experiment("devices=3", "rounds=5", *flaws)
    whole = run_experiment(chosen, bench(), tmp_path / "whole", print)
    with pytest.raises(PowerCut):
        run_experiment(chosen, bench(), tmp_path / "cut", cut)
    with closing(StoredRun(tmp_path / "cut")) as run:
        resumed = run.finish(print)
    assert whole["repeated_shots"] and "compression" in " ".join(whole["warnings"])
    for key in ("model_sha256", "repeated_shots", "airtime_s"):
        assert resumed[key] == whole[key]
    assert set(whole["warnings"]) >= set(resumed["warnings"]) != set()


@pytest.mark.radio_stack
@pytest.mark.parametrize("name", ["emulated-usrp", "emulated-pluto"])
def test_emulated_radios_catch_bursts_and_see_none_in_a_quiet_band(name):
    results = []
    for own in ({}, {"duty": 0.05, "over_noise_db": 25}):
        with open_uplink(link_config("emulation.radios=2", base=name, **own)) as uplink:
            results.append(measure_link(uplink, 20.0, 4))
    quiet, hit = results
    assert hits_in(hit["repeats"]) and not (hits_in(quiet["repeats"]) or quiet["warnings"])
    assert hit["nmse_db"] == pytest.approx(quiet["nmse_db"], abs=1)
