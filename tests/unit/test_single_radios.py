"""A simulated bench that gives each radio its own figures, and calibration that finds them."""

import math

import numpy as np
import pytest

import testbed
from sim_backend.front_end import Chain, Tuning
from sim_backend.identity import identity
from sim_backend.medium import Station
from testbed.core.config.experiment import Experiment
from testbed.core.config.simulation import Simulation
from testbed.core.units import amplitude, db
from testbed.settings.unread import require_read
from testbed.tools.calibration.steps import calibrate
from testbed.tools.link_test import link_test_config
from tests.support import PERFECT, bench, with_world


def sender(**settings):
    chain = Chain(0, 1, "tx", Simulation(**PERFECT | settings))
    chain.tune(Tuning(2.4e9, 1e6, full_scale_dbm=30.0))
    return chain


def calibrated(steps, *settings, devices=2):
    with with_world(link_test_config(bench(*settings), devices, 14.0, seed=0)) as (uplink, _):
        return calibrate(uplink, steps)


def test_given_figures_hold_in_turn_and_move_no_other_draw():
    listed = Simulation(radios=[{"gain_error_db": 3, "oscillator_ppm": -7}, {"delay_samples": 9}])
    for index in range(5):
        own, drawn = (Station(0, index, "free", one) for one in (listed, Simulation()))
        first, second = index in (1, 3), index in (2, 4)
        assert own.tx.gain_error_db == (3 if first else drawn.tx.gain_error_db)
        assert own.oscillator.error_ppm == (-7 if first else drawn.oscillator.error_ppm)
        assert own.tx.delay_samples == (9 if second else drawn.tx.delay_samples)
        assert (own.tx.image, own.tx.dc) == (drawn.tx.image, drawn.tx.dc)


def test_only_a_bench_that_sets_them_has_other_radios_than_in_the_last_release():
    assert identity(0, bench(), 1) == "simulated-9dc5947772d5-1"
    changes = "compression_dbfs=0", "radios=[{image_dbc=-30}]", "server.image_dbc=-30"
    benches = [bench(), *(bench(f"simulation.{one}") for one in changes)]
    assert len({identity(0, one, 1) for one in benches}) == 4


@pytest.mark.parametrize(
    "settings",
    [{"compression_dbfs": -6}, {"compression_dbfs": 9, "radios": [{"compression_dbfs": -6}]}],
)
def test_an_amplifier_loses_one_decibel_at_its_point(settings):
    sent = np.array([amplitude(-40), amplitude(-6)], np.complex64)
    gains = np.abs(sender(**settings).radiate(sent)[0] / sent)
    assert 20 * np.log10(gains) == pytest.approx([0, -1], abs=0.001)


def test_a_radios_own_noise_has_its_level_and_does_not_depend_on_the_chunks():
    chain, zeros = sender(radios=[{"noise_dbfs": -50}]), np.zeros(20_000, np.complex64)
    whole = chain.radiate(zeros, 100)[0]
    assert db(float(np.var(whole))) == pytest.approx(-50, abs=0.1)
    assert np.allclose(chain.radiate(zeros[:50], 150)[0], whole[50:100])


@pytest.mark.parametrize("setting", ["radios=[{oscillator_ppm=1}]", "server.warm_up_ppm=1"])
def test_a_radios_own_frequency_needs_a_free_clock(setting):
    with pytest.raises(testbed.InputError, match=r"has no effect .*clock is 'free'"):
        require_read([(Experiment(), bench(f"simulation.{setting}"))])
    require_read([(Experiment(), bench(f"simulation.{setting}", "clock=free"))])


@pytest.mark.parametrize(("bits", "point_dbfs"), [(12, -14), (12, 1), (6, -5)])
def test_calibration_finds_a_compression_point_and_invents_none(bits, point_dbfs):
    hidden = f"simulation.radios=[{{compression_dbfs={point_dbfs}}},{{}}]"
    report = calibrated(["linearity"], hidden, f"simulation.converter_bits={bits}")
    bent, straight = (radio["linearity"]["compression_dbfs"] for radio in report["radios"])
    assert bent["value"] == pytest.approx(point_dbfs, abs=0.4) and straight is None


def test_calibration_tells_each_radios_noise_from_the_antennas():
    hidden = "simulation.radios=[{noise_dbfs=-30},{}]", "simulation.server.noise_dbfs=-45"
    report = calibrated(["noise"], *hidden)
    noisy, quiet = (radio["noise"] for radio in report["radios"])
    assert noisy["own_dbfs"]["value"] == pytest.approx(-30, abs=0.5)
    assert quiet["own_dbfs"] is None and quiet["own_below_dbfs"] < -33
    assert report["server"]["noise"]["own_dbfs"]["value"] == pytest.approx(-45, abs=0.2)
    assert calibrated(["noise"])["server"]["noise"]["own_dbfs"] is None


def test_calibration_resolves_echoes_within_a_sample_and_beyond_the_prefix():
    hidden = "simulation.echoes=[{delay_s=8e-7,power_db=-6},{delay_s=4e-5,power_db=-15}]"
    for radio in calibrated(["echoes"], hidden)["radios"]:
        delays_s, (direct_db, *powers_db) = radio["echoes"].values()
        assert delays_s == pytest.approx([0, 8e-7, 4e-5], abs=5e-8)
        assert np.subtract(powers_db, direct_db) == pytest.approx([-6, -15], abs=0.6)


def test_a_line_is_found_with_its_phase_even_behind_an_amplifier():
    hidden = "simulation.radios=[{image_dbc=-25,image_deg=70,compression_dbfs=-11}]"
    (radio,) = calibrated(["iq"], hidden, devices=1)["radios"]
    expected = amplitude(-25) * np.exp(1j * math.radians(70))
    assert complex(*radio["iq"]["image"]["value"]) == pytest.approx(expected, rel=0.03)
