"""Fading in time: Bessel's autocorrelation, estimates that age, and what the link makes of them."""

import numpy as np
import pytest
from scipy.special import j0

import testbed
from sim_backend.channels.doppler import Departure
from sim_backend.channels.filtering import TapFilter
from testbed.channels.guarded import GuardedChannel
from testbed.core.channel import Moment
from testbed.core.run_config import RunConfig
from testbed.core.seeds import complex_normal
from testbed.core.units import db
from tests.channels.sounding import QUIET, WAYS, link_over, sounded, sum_error
from tests.support import bench, experiment, in_process, rounds_of

WALKING = "channel.speed_m_per_s=1.4"
DOPPLER_HZ = 1.4 * 2.4e9 / 299_792_458
LAGS_S = np.array([0.005, 0.02, 0.034, 0.054, 0.1])
TDL = {"channel.fading": "tdl-c", "channel.delay_spread_s": 3e-7, "channel.speed_m_per_s": 1.4}


def context_of(*settings):
    return RunConfig(experiment(WALKING, "devices=1000", *settings), bench(), 1).channel_context


@pytest.mark.parametrize("fading", ["rayleigh", "rician", "none", "tdl-a"])
def test_the_autocorrelation_is_bessels(fading):
    """A line of sight has one shift, and those of all headings together are Clarke's too."""
    channel = GuardedChannel.of(context_of(f"channel.fading={fading}"))
    first, *later = (
        channel.taps(Moment(1, 4000 + lag_s)) / np.sqrt(channel.path_gains)[:, None, None]
        for lag_s in (0, *LAGS_S)
    )
    measured = [np.vdot(first, one) / np.vdot(first, first) for one in later]
    assert measured == pytest.approx(j0(2 * np.pi * DOPPLER_HZ * LAGS_S), abs=0.08)


def test_a_channel_of_rounds_departs_from_its_value_by_bessel_and_keeps_its_power():
    departure = Departure(context_of(), np.ones((1000, 1, 1)))
    taps = complex_normal(np.random.default_rng(0), 1000).reshape(-1, 1, 1)
    for lag_s in (0, *LAGS_S):
        later = np.array([departure.of(one, k, 7.0, 7 + lag_s) for k, one in enumerate(taps)])
        kept = np.vdot(taps, later) / np.vdot(taps, taps)
        assert kept == pytest.approx(
            j0(2 * np.pi * DOPPLER_HZ * lag_s), abs=0.08 * bool(lag_s) + 1e-6
        )
        assert np.mean(np.abs(later) ** 2) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("way", WAYS)
def test_soundings_decorrelate_in_the_benchs_time(way):
    """By powers, which the radios' phases leave alone: their correlation is J0 squared."""
    radios = [*QUIET, "simulation.loop_latency_s=0.008"]
    with link_over(way, WALKING, radios=radios, devices=10) as uplink:
        responses, times_s = sounded(uplink, [1] * 300)
    powers, step_s = np.mean(np.abs(responses) ** 2, axis=-1), np.median(np.diff(times_s))
    for steps in (1, 2, 3, 6):
        measured = np.corrcoef(powers[steps:].ravel(), powers[:-steps].ravel())[0, 1]
        theory = j0(2 * np.pi * DOPPLER_HZ * steps * step_s) ** 2
        assert measured == pytest.approx(theory, abs=0.08)


@pytest.mark.parametrize("doppler_turns", [0.0, 1e-5, 1e-3])
def test_the_filter_equals_the_sum_over_taps(doppler_turns):
    samples, delays = complex_normal(np.random.default_rng(1), 9000), np.array([-3.0, 0.0, 41.0])
    shifts = doppler_turns * np.array([[1.0, -0.4, 0.7], [0.2, 0.9, -1.0]])
    tap_filter = TapFilter(delays, doppler_turns, (0.375, 0.0))

    def taps_at(sample):
        return np.exp(2j * np.pi * np.multiply.outer(sample, shifts))

    result = tap_filter.through(samples, 12345, taps_at)
    wanted, each = np.zeros_like(result), taps_at(12345 + np.arange(len(samples)))
    for tap, begin in enumerate(tap_filter.lead + delays.astype(int)):
        wanted[:, begin : begin + len(samples)] += each[:, :, tap].T * samples
    assert db(np.sum(np.abs(result - wanted) ** 2) / np.sum(np.abs(wanted) ** 2)) < -48


@pytest.mark.parametrize("way", WAYS)
def test_a_single_shots_error_grows_with_the_loop_and_repeats_mend_it(way):
    def error_db(*radios):
        with link_over(
            way, "channel.speed_m_per_s=0.3", radios=[*QUIET, *radios], loss_db=80
        ) as up:
            return db(np.median([sum_error(up, index, 25)[0] for index in range(1, 16)]))

    lenient = "modem.check_tolerance=100"
    short, long = (error_db(lenient, f"simulation.loop_latency_s={s}") for s in (0.002, 0.1))
    assert short < -10 and long > short + 8
    assert error_db("simulation.loop_latency_s=0.1") < -15


def test_a_fault_on_a_still_channel_is_not_taken_for_motion():
    faults = (
        "simulation.faults=[{kind='phase-jump',device=1,round=2},{kind='slip',device=2,round=3}]"
    )
    with link_over("sim", radios=[faults], loss_db=80) as uplink:
        details = [sum_error(uplink, index, 20)[1] for index in range(1, 5)]
    assert details[1]["repeats"] and details[2]["repeats"]
    assert not any("aged" in one for one in details)


def test_it_trains_on_tdl_c_at_walking_speed_and_tells_of_the_ageing(tmp_path):
    changes = TDL | {"rounds": 30, "learning.accuracy_every": 30}
    summary = testbed.run(
        testbed.load_experiment("biased-ota", changes), in_process(), out=tmp_path
    ).summary
    assert summary["final_accuracy"] > 0.65
    assert all(record["aged"] for record in rounds_of(tmp_path))
    assert any("changed so much after its sounding" in one for one in summary["warnings"])


def test_on_ideal_the_channel_runs_on_through_rounds_in_which_nobody_sends(tmp_path):
    changes = {"devices": 1, "data.partition": "iid", "rounds": 40, "scheme": "digital"}
    changes |= {"channel.speed_m_per_s": 30, "channel.distances_m": [150]}
    testbed.run(testbed.load_experiment("biased-ota", changes), "ideal", out=tmp_path)
    sends = [bool(record["weights"][0]) for record in rounds_of(tmp_path)]
    assert any(sends[sends.index(False) :])


@pytest.mark.parametrize(("scheme", "bursts"), [("non-coherent", 1), ("vanilla", 2)])
@pytest.mark.filterwarnings("ignore:In .* rounds the channel changed")
def test_a_silent_radio_is_caught_in_motion_too(tmp_path, scheme, bursts):
    changes = {"devices": 4, "rounds": 4, "scheme": scheme, "channel.speed_m_per_s": 0.5}
    changes |= {"channel.path_loss_db": [100] * 4, "channel.fading": "rician"}
    fault = {"kind": "silence", "device": 2, "round": 4, "bursts": bursts}
    carrier = in_process(changes={"simulation.faults": [fault]})
    testbed.run(testbed.load_experiment("biased-ota", changes), carrier, out=tmp_path)
    *_, before, struck = rounds_of(tmp_path)
    assert before["aged"] and struck["repeats"][:bursts] == ["data: device 2 was absent"] * bursts
