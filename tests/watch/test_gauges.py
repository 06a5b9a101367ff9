"""What a round's line says of the radios, against theory and the simulator's hidden truth."""

import json

import numpy as np
import pytest
from scipy.signal import welch

import testbed
from testbed.core.reports import Assignment
from testbed.core.units import db
from testbed.modem.spectrum import BINS, spectrum_of
from testbed.tools.link_test import EqualArrival, link_test_config
from tests.support import bench, carried, experiment, rounds_of, with_world

IID = "data.partition=iid", "devices=4"
STRONG = *IID, "scheme=vanilla", "channel.fading=none", "channel.path_loss_db=[90,93,96,99]"


def run(*settings, on="sim", changes=(), out=None):
    return testbed.run(experiment("rounds=4", *settings), bench(*changes, base=on), out=out)


def test_the_spectrum_is_welch_s():
    samples = np.random.default_rng(0).normal(size=(12 * BINS, 2)) @ [1, 1j]
    options = {"noverlap": 0, "detrend": False, "return_onesided": False}
    expected = np.fft.fftshift(welch(samples, nperseg=BINS, **options)[1])
    assert spectrum_of(samples.astype(np.complex64)) == pytest.approx(expected, rel=1e-3)
    assert spectrum_of(samples[:100]).shape == (BINS,)


def test_a_sum_s_spectrum_has_the_devices_power_in_its_band_and_noise_beside_it():
    with with_world(link_test_config(bench(), 4, 10.0, 0)) as (uplink, _):
        scheme = EqualArrival(np.sqrt(10 * uplink.statistics.noise_psd_w_per_hz))
        reports = uplink.prepare(Assignment(1, np.zeros(0, np.float32)))
        spectrum = uplink.sum(1, scheme.plan, reports).spectrum
    assert db(spectrum[40:120].mean()) == pytest.approx(db(4 * 10 + 1), abs=0.5)
    assert db(spectrum[:16].mean()) == pytest.approx(0, abs=1.5)


@pytest.mark.parametrize("on", ["ideal", "sim"])
def test_a_level_is_the_link_budget_s_snr(on):
    expected = 20 - np.array([90, 93, 96, 99]) + 174 - 60
    levels = run(*STRONG, on=on).rounds["level_db"]
    assert levels == pytest.approx(np.tile(expected, (4, 1)), abs=0.06 if on == "ideal" else 1.5)


def test_a_frequency_is_the_oscillator_s_offset_from_the_server_s():
    with with_world(link_test_config(bench(base="sim-pluto"), 3, 20.0, 0)) as (uplink, world):
        scheme = EqualArrival(np.sqrt(100 * uplink.statistics.noise_psd_w_per_hz))
        offsets_hz = carried(uplink, 1, scheme).details["frequency_hz"]
        time_s = world.state()["time_s"]
        server, *own = (x.oscillator.error_ppm_at(time_s) for x in world.medium.stations)
    assert offsets_hz == pytest.approx(2400 * (np.array(own) - server), abs=5)
    assert np.abs(offsets_hz).min() > 100


def test_a_phase_jump_shows_in_its_round_although_the_repeat_has_mended_it():
    jump = "simulation.faults=[{kind='phase-jump', device=2, round=3, degrees=60}]"
    rounds = run(*STRONG, changes=[jump]).rounds
    apart = rounds["phase_deg"][:, 2] - np.delete(rounds["phase_deg"], 2, axis=1).mean(axis=1)
    assert apart == pytest.approx([0, 0, 60, 0], abs=8) and len(rounds["repeats"][2]) == 1


def test_a_device_that_is_silent_has_no_phase():
    rounds = run("devices=10").rounds
    assert rounds["phase_deg"].dtype == float and (rounds["weights"] == 0).any()
    assert np.array_equal(np.isnan(rounds["phase_deg"]), rounds["weights"] == 0)


@pytest.mark.parametrize(("on", "values"), [("ideal", 1), ("ideal", 2), ("sim", 1)])
def test_the_floor_is_the_error_where_noise_is_all_there_is(on, values):
    rounds = run(f"link.values_per_symbol={values}", on=on).rounds
    assert rounds["channel_nmse_db"] == pytest.approx(rounds["floor_db"], abs=0.3)
    assert (rounds["channel_nmse_db"] != rounds["floor_db"]).all()


def test_wandering_phases_lift_the_error_off_both_floors():
    loud = *STRONG, "link.noise_psd_dbm_per_hz=-190", "link.values_per_symbol=2"
    rounds = run(*loud, changes=["simulation.phase_wander_deg=5"]).rounds
    assert np.median(rounds["channel_nmse_db"] - rounds["floor_db"]) > 3
    assert np.median(rounds["checked_error_db"] - rounds["checked_floor_db"]) > 3


def test_a_run_ends_with_its_last_round_s_sample_and_spectrum(tmp_path):
    run(*STRONG, out=tmp_path)
    for name in ("sample.json", "spectrum.json"):
        stored = json.loads((tmp_path / name).read_text())
        assert (stored["format_version"], stored["round"]) == (1, rounds_of(tmp_path)[-1]["round"])


def test_a_device_whose_pilots_are_seldom_heard_has_no_level_and_is_named():
    faint = "devices=3", "data.partition=iid", "scheme=cotaf", "channel.path_loss_db=[110,110,149]"
    with pytest.warns(RuntimeWarning, match=r"pilots of devices \[2\] were too weak"):
        rounds = run(*faint, "rounds=6", changes=["modem.sounding_symbols=1"]).rounds
    unheard = np.isnan(rounds["level_db"])
    assert unheard.any(axis=0).tolist() == [False, False, True]
    assert not rounds["weights"][unheard].any()
