"""The Allan deviation and its power laws, against their closed forms."""

import math

import numpy as np
import pytest

from testbed.tools.calibration.allan import allan_variances
from testbed.tools.calibration.jumps import find_jumps
from testbed.tools.calibration.steps import calibrate
from testbed.tools.calibration.warm_up import Course, fit_warm_ups
from testbed.tools.link_test import link_test_config
from tests.support import bench, with_world

CARRIER_HZ = 2.4e9


def walks(rng, sizes, blocks=600, captures=200):
    """Random walks with these steps, each less the last one."""
    own = np.cumsum(rng.normal(size=(captures, len(sizes), blocks)), axis=-1)
    own *= np.array(sizes)[:, None]
    return own[:, :-1] - own[:, -1:]


def measured(*settings, devices=3):
    config = link_test_config(bench(*settings), devices, 14.0, seed=0)
    with with_world(config) as (uplink, _):
        report = calibrate(uplink, ["allan"])
    return report, [end["allan"] for end in (*report["radios"], report["server"])]


def theory_ppb(tau_s, phase_deg=0.0, wander_ppb=0.0, flicker_ppb=0.0):
    walk_ppb2_s = (1e9 * phase_deg / 360 / CARRIER_HZ) ** 2 / 0.1
    return math.sqrt(walk_ppb2_s / tau_s + wander_ppb**2 * tau_s / 3 + flicker_ppb**2)


def deviation_ppb(ends, at):
    return math.sqrt(np.mean([end["deviation_ppb"][at]["value"] ** 2 for end in ends]))


@pytest.mark.parametrize("span", [4, 32])
def test_three_corners_tell_oscillators_apart_under_noise_and_drift(span):
    rng, sizes = np.random.default_rng(0), [1.0, 2.0, 3.0, 1.5]
    leads = walks(rng, sizes)
    leads += rng.normal(0, 2, leads.shape) + 0.01 * np.arange(600) ** 2
    variances, errors = allan_variances(leads, span, np.full(3, 4.0))
    assert np.all(np.abs(variances - np.square(sizes) / span) < 4 * errors)
    assert np.all(errors < 0.15 * variances)


def test_one_radio_and_the_server_get_half_each():
    variances, _ = allan_variances(walks(np.random.default_rng(0), [1.0, 3.0]), 8, np.zeros(1))
    assert variances == pytest.approx(5 / 8, rel=0.05)


def test_a_walk_of_the_phase_falls_with_the_root_of_tau_and_is_each_radios_own():
    radios = "simulation.radios=[{phase_wander_deg=12},{},{}]"
    _, ends = measured("simulation.phase_wander_deg=4", radios)
    for end, phase_deg in zip(ends, (12, 4, 4, 4), strict=True):
        assert end["phase_wander_deg"]["value"] == pytest.approx(phase_deg, rel=0.1)
        for at in (1, 2):
            expected = theory_ppb(end["tau_s"][at], phase_deg)
            assert deviation_ppb([end], at) == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize(("wander_ppb", "flicker_ppb"), [(6, 0), (0, 0.5)])
def test_free_oscillators_wander_and_flicker_as_in_theory(wander_ppb, flicker_ppb):
    hidden = f"frequency_wander_ppb={wander_ppb}", f"frequency_flicker_ppb={flicker_ppb}"
    report, ends = measured("clock=free", *(f"simulation.{one}" for one in hidden))
    for at in (2, 3, 4):
        expected = theory_ppb(ends[0]["tau_s"][at], 1, wander_ppb, flicker_ppb)
        assert deviation_ppb(ends, at) == pytest.approx(expected, rel=0.2)
    for end in ends:
        assert end["frequency_wander_ppb"]["value"] == pytest.approx(wander_ppb, rel=0.1)
        assert end["frequency_flicker_ppb"]["value"] == pytest.approx(flicker_ppb, rel=0.1)
    assert report["allan"]["jumps_ppb"] == []


def test_jumps_are_counted_and_kept_out_of_the_wander():
    hidden = "frequency_wander_ppb=1", "frequency_step_ppb=20", "frequency_step_s=1"
    report, ends = measured("clock=free", *(f"simulation.{one}" for one in hidden))
    jumps_ppb, expected = report["allan"]["jumps_ppb"], report["allan"]["watched_s"]
    assert abs(len(jumps_ppb) - expected) < 3 * math.sqrt(expected)
    assert np.median(np.abs(jumps_ppb)) == pytest.approx(20, rel=0.05)
    assert all(end["frequency_wander_ppb"]["value"] == pytest.approx(1, rel=0.3) for end in ends)


def test_a_jump_of_the_servers_counts_once():
    phases = 0.01 * walks(np.random.default_rng(0), [1, 1, 1, 1], captures=2)
    phases[0] -= 0.3 * np.maximum(np.arange(600) - 200.4, 0)
    phases[1, 2] += 0.2 * np.maximum(np.arange(600) - 400, 0)
    assert find_jumps(phases).sizes == pytest.approx([-0.3, 0.2], abs=0.02)


@pytest.mark.parametrize(("tau_s", "found_s"), [(8.0, pytest.approx(8, rel=0.1)), (900.0, None)])
def test_a_warm_up_has_a_time_constant_only_if_it_bends(tau_s, found_s):
    rng, times_s = np.random.default_rng(0), np.linspace(0, 30, 10)
    errors_ppm = 5 - 2 * -np.expm1(-times_s / tau_s) + rng.normal(0, 0.005, 10)
    (fit,), constant_s = fit_warm_ups([Course(times_s, errors_ppm, 0.005, 0.0)])
    assert constant_s == found_s and fit.values[0] == pytest.approx(5, abs=0.05)
    assert fit.values[1] / (constant_s or 300) == pytest.approx(-2 / tau_s, rel=0.25)
