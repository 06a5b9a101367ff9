"""Echoes, images and wide ranges of power: the right sum, or a stop with the measured cause."""

import math
from dataclasses import replace

import numpy as np
import pytest

from testbed import plugins
from testbed.core.errors import BenchError
from testbed.core.run_config import RunConfig
from testbed.core.seeds import complex_normal
from testbed.core.units import db, energy
from testbed.tools.calibration.startup import start_up
from testbed.tools.calibration.steps import calibrate
from testbed.tools.doctor import examine_open
from testbed.tools.link_test import EqualArrival, link_test_config, measure_link
from tests.support import PERFECT, bench, carried, experiment, with_world

DIMENSION = 7850
FLAWLESS = [f"simulation.{k}={v}" for k, v in PERFECT.items() if k != "converter_bits"]


def echo(delay_us, power_db):
    return f"simulation.echoes=[{{delay_s={delay_us}e-6, power_db={power_db}}}]"


def config_of(chosen, carrier):
    return RunConfig(chosen, carrier, DIMENSION, "given")


def errors_of(uplink, chosen, index, norm):
    """A round's sum of random vectors of one norm, and its squared error against the plan."""
    scheme = plugins.load("schemes", chosen.scheme)(uplink.statistics)
    vectors = np.random.default_rng(index).normal(size=(chosen.devices, DIMENSION))
    vectors *= norm / np.linalg.norm(vectors, axis=1, keepdims=True)
    result = carried(uplink, index, scheme, vectors)
    planned = result.plan.weights @ vectors
    return result, energy(result.estimate - planned), planned


def sums(chosen, carrier, rounds=2, norm=9.0, force=False):
    with with_world(replace(config_of(chosen, carrier), force=force)) as (uplink, _):
        start_up(uplink, "energy" if chosen.scheme == "non-coherent" else "coherent")
        return [errors_of(uplink, chosen, index + 1, norm) for index in range(rounds)]


def noise_in_theory(chosen, result):
    return DIMENSION * chosen.link.noise_psd_w_per_hz / 2 / float(result.plan.postscaler) ** 2


@pytest.mark.parametrize(("delay_us", "power_db"), [(60, -3), (100, -6), (20, 6)])
def test_an_echo_beyond_the_prefix_lengthens_it_and_leaves_only_noise(delay_us, power_db):
    chosen = experiment("devices=4", "channel.reference_loss_db=60")
    for result, error, _ in sums(chosen, bench(echo(delay_us, power_db)), norm=4.0):
        assert db(error / noise_in_theory(chosen, result)) == pytest.approx(0, abs=1)
        assert result.details["cyclic_prefix"] >= 2 * delay_us and not result.details["repeats"]


@pytest.mark.parametrize("delay_us", [2, 10])
@pytest.mark.parametrize("fading", ["none", "rayleigh"])
def test_an_equal_echo_costs_a_few_decibels_and_no_bias(delay_us, fading):
    chosen = experiment("devices=4", f"channel.fading={fading}")
    flat, echoing = (sums(chosen, bench(*more), 3) for more in ([], [echo(delay_us, 0)]))
    assert db(sum(one[1] for one in echoing) / sum(one[1] for one in flat)) < 4
    along = sum(result.estimate @ planned for result, _, planned in echoing)
    assert along / sum(energy(planned) for *_, planned in echoing) == pytest.approx(1, abs=0.05)


def test_the_doctor_and_the_link_test_agree_on_an_equal_echo():
    config = link_test_config(bench(echo(2, 0)), 3, 20.0, 0)
    with with_world(config) as (uplink, _):
        report, measured = examine_open(config, uplink, []), measure_link(uplink, 20.0, 2)
    assert report["coherent_ok"] and not measured["failed_shots"]
    assert report["predicted_nmse_db"] == pytest.approx(measured["nmse_db"], abs=3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ([echo(60, -3), "modem.max_cyclic_prefix=32"], "delay spread of 60 us.*max_cyclic_prefix"),
        ([echo(100, -3), "sample_rate_hz=2e6"], "delay spread of 100 us.*fft_size"),
        (["simulation.image_dbc=-10"], "images at.*testbed calibrate"),
        (["simulation.dc_dbc=-10", "clock=free"], "DC lands.*testbed calibrate"),
    ],
)
def test_the_preflight_and_the_shots_name_the_measured_cause(settings, cause):
    config = link_test_config(bench(*settings, "modem.max_repeats=1"), 3, 20.0, 0)
    with with_world(config) as (uplink, _):
        with pytest.raises(BenchError, match=cause) as refusal:
            start_up(uplink, "coherent")
        measured = measure_link(uplink, 20.0, 1)
    assert measured["failed_shots"] == 1 and measured["cause"].split()[-1] in str(refusal.value)
    assert "reference" not in f"{refusal.value} {measured['cause']}"


def test_energies_are_not_summed_through_echoes_that_the_prefix_cannot_hold():
    carrier = bench(echo(60, -3), "modem.max_cyclic_prefix=32", "modem.max_repeats=1")
    with pytest.raises(BenchError, match="delay spread of 60 us"):
        sums(experiment("devices=2", "scheme=non-coherent"), carrier)


def test_the_remedy_for_images_works(tmp_path):
    config = link_test_config(
        bench("simulation.image_dbc=-10", f"calibration.folder='{tmp_path}'"), 2, 20, 0
    )
    with with_world(config) as (uplink, _):
        calibrate(uplink, ["iq"])
    with with_world(config) as (uplink, _):
        start_up(uplink, "coherent")
        assert measure_link(uplink, 20.0, 2)["nmse_db"] < -21


def test_the_rounds_misalignment_is_what_the_payload_suffered():
    chosen = experiment("devices=4", "channel.reference_loss_db=50", "channel.fading=none")
    for result, error, planned in sums(chosen, bench("simulation.image_dbc=-23")):
        # A receiver of one value a symbol keeps half of it.
        suffered_db = db(2 * (error - result.noise_error) / energy(planned))
        assert result.details["misalignment_db"] == pytest.approx(suffered_db, abs=1.5)


@pytest.mark.parametrize(
    "hit",
    [
        np.zeros_like,
        np.negative,
        lambda x: x + 0.2 * complex_normal(np.random.default_rng(0), 1500),
    ],
    ids=["gap", "phase", "interference"],
)
def test_a_hit_between_head_and_tail_is_caught_and_the_sum_repeated(hit):
    config = replace(link_test_config(bench(), 3, 20.0, 0), keep_failed_shots=False)
    with with_world(config) as (uplink, world):
        pending, transmit = [hit], world.transmit

        def struck_once(radio, shot, tick, samples):
            if shot.purpose == "data" and pending:
                samples = samples.copy()
                samples[0, 2000:3500] = pending.pop()(samples[0, 2000:3500])
            transmit(radio, shot, tick, samples)

        world.transmit = struck_once
        measured = measure_link(uplink, 20.0, 1)
    assert measured["nmse_db"] < -23 and "payload was distorted" in measured["repeats"][0]


@pytest.mark.parametrize("norm", [9.0, 0.3])
@pytest.mark.parametrize(
    "settings",
    [
        ["devices=2", "channel.path_loss_db=[50, 110]"],
        ["devices=4", "channel.path_loss_db=[50, 70, 90, 110]", "channel.fading=none"],
        ["channel.reference_loss_db=40"],
        ["devices=4", "channel.reference_loss_db=40", "scheme=min-variance"],
        ["devices=4", "channel.reference_loss_db=40", "link.tx_power_dbm=35"],
    ],
    ids=["60 dB apart", "unfaded", "printed", "min-variance", "more power"],
)
def test_twelve_bits_give_the_experiments_noise(settings, norm):
    chosen = experiment(*settings)
    for result, error, planned in sums(chosen, bench(*FLAWLESS), norm=norm):
        theory = noise_in_theory(chosen, result)
        distortion = 1e-5 * energy(planned)  # Rounding and estimation follow the signal.
        assert 0.9 * theory < error < 1.3 * theory + distortion
        assert db(result.noise_error / theory) == pytest.approx(0.4, abs=0.6)
        assert not result.details["repeats"]


def test_a_range_that_the_converters_cannot_span_is_refused_unless_forced():
    chosen = experiment("devices=2", "channel.path_loss_db=[60, 60]", "channel.fading=none")
    with pytest.raises(BenchError, match=r"above the experiment's.*converter_bits.*--force"):
        sums(chosen, bench())
    ((result, _, _),) = sums(chosen, bench("simulation.converter_bits=16"), 1)
    assert result.details["excess_noise_db"] < 1
    ((result, _, _),) = sums(chosen, bench(), 1, force=True)
    excess_db = db(result.noise_error / noise_in_theory(chosen, result))
    assert result.details["excess_noise_db"] == pytest.approx(excess_db, abs=0.7) and excess_db > 3


def test_a_payload_below_one_step_arrives_whole_on_average():
    config = link_test_config(bench("simulation.converter_bits=8"), 2, 20.0, 0)
    with with_world(replace(config, dimension=100_000)) as (uplink, _):
        scheme = EqualArrival(0.1 * math.sqrt(uplink.statistics.noise_psd_w_per_hz))
        result = carried(uplink, 1, scheme)
        expected = result.vectors.sum(axis=0)
    assert result.details["below_one_step"] == [0, 1]
    assert result.estimate @ expected / energy(expected) == pytest.approx(1, abs=0.1)


def test_a_resumed_link_has_its_gains_and_its_prefix_back():
    chosen = experiment("devices=3", "channel.reference_loss_db=30")
    config = config_of(chosen, bench(echo(30, -6)))
    with with_world(config) as (uplink, _):
        resting = uplink.statistics and uplink.link.trims
        for index, norm in enumerate([9.0, 0.3, 5.0], 1):
            errors_of(uplink, chosen, index, norm)
        assert (uplink.link.trims != resting).any()
        state, (whole, *_) = uplink.state(), errors_of(uplink, chosen, 4, 5.0)
    with with_world(config) as (uplink, _):
        assert uplink.statistics
        uplink.restore(state)
        assert np.array_equal(errors_of(uplink, chosen, 4, 5.0)[0].estimate, whole.estimate)
