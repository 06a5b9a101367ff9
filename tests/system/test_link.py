"""Sums through the sample-level medium: by the command's processes, and variants in one."""

import math

import pytest

from testbed.core.errors import BenchError
from testbed.core.radio import Flags
from testbed.core.units import db, energy
from testbed.tools.link_test import EqualArrival, link_test, link_test_config, measure_link
from tests.support import IN_PROCESS, bench, carried, cli, cli_json, sets, with_world


def nmse_db(*settings, devices=10, snr_db=20.0, shots=6):
    with with_world(link_test_config(bench(*settings), devices, snr_db, seed=1)) as (uplink, _):
        return measure_link(uplink, snr_db, shots)["nmse_db"]


@pytest.mark.parametrize(("snr_db", "floor_db", "target_db"), [(10, -20, -18.5), (20, -30, -26.5)])
def test_ten_devices_reach_the_target(snr_db, floor_db, target_db):
    result = cli_json(
        "link-test", "--devices", 10, "--snr-db", snr_db, *IN_PROCESS * (snr_db == 10)
    )
    assert result["floor_db"] == pytest.approx(floor_db)
    assert floor_db < result["nmse_db"] <= target_db
    assert result["repeats"] == []


def test_the_ideal_bench_sits_on_the_floor():
    assert link_test(bench(base="ideal"), 10, 20.0, 20, 0)["nmse_db"] == pytest.approx(-30, abs=0.1)


@pytest.mark.parametrize(
    "settings",
    [
        ["timing=ranged"],
        ["modem.coherence_s=0.002"],
        ["clock=free", "simulation.oscillator_ppm=0.02"],
        ["simulation.echoes=[{delay_s=3.3e-6, power_db=-10}]"],
        ["modem.fft_size=128", "modem.subcarriers=100", "sample_rate_hz=2e6"],
    ],
    ids=["ranged", "several shots", "free clocks", "multipath", "another numerology"],
)
def test_other_benches_add_as_well(settings):
    assert nmse_db(*settings) < -25


def test_clocks_50_ppm_apart_are_acquired_and_resampled():
    free = ["clock=free", "timing=ranged", "simulation.oscillator_ppm=25"]
    assert nmse_db(*free, "simulation.phase_wander_deg=0.2", devices=4) < -23


@pytest.mark.parametrize("missing", ["timing", "frequency", "channel"])
def test_the_sum_collapses_without_each_correction(missing):
    kept = [name for name in ("timing", "frequency", "channel") if name != missing]
    settings = ["bench.clock=free", "bench.simulation.oscillator_ppm=0.005"]
    settings += [f"bench.modem.corrections={kept}", "bench.modem.max_repeats=0"]
    result = cli("link-test", "--shots", 4, *IN_PROCESS, *sets(*settings))
    assert result.returncode == 1 and "4 of 4 shots failed" in result.stderr
    assert float(result.stdout.split()[4]) > -3


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("kind='slip'", "device 3 was slipped"),
        ("kind='slip', samples=-700", "device 3 was absent"),
        ("kind='phase-jump', degrees=25", "device 3 was out of phase"),
        ("kind='silence', bursts=3", "device 3 was absent"),
        ("kind='late'", "device 3 was late"),
    ],
)
def test_a_fault_between_sounding_and_data_is_caught_and_the_shot_repeated(fault, reason):
    faulty = bench("timing=ranged", f"simulation.faults=[{{{fault}, device=3, round=2}}]")
    with with_world(link_test_config(faulty, 10, 20.0, 0)) as (uplink, _):
        scheme = EqualArrival(math.sqrt(100 * uplink.statistics.noise_psd_w_per_hz))
        for index in (1, 2, 3):
            result = carried(uplink, index, scheme)
            expected = result.vectors.sum(axis=0)
            assert db(energy(result.estimate - expected) / energy(expected)) < -25
            repeats = result.details["repeats"]
            assert reason in repeats[0] if index == 2 else not repeats


@pytest.mark.parametrize(
    ("timing", "flags", "grows"),
    [
        ("timed", Flags(late=True), True),
        ("timed", Flags(overflowed=True), True),
        ("ranged", Flags(late=True), True),
        ("ranged", Flags(overflowed=True), False),
    ],
)
def test_the_lead_grows_unless_the_trouble_is_a_gap_in_a_stream(timing, flags, grows):
    with with_world(link_test_config(bench(f"timing={timing}"), 2, 20.0, 0)) as (uplink, world):
        assert measure_link(uplink, 20.0, 1)["repeats"] == []
        pending, wait = [flags], world.wait_transmitted

        def troubled_once(radio):
            own = wait(radio)
            return pending.pop() if pending else own

        world.wait_transmitted = troubled_once
        assert len(measure_link(uplink, 20.0, 1)["repeats"]) == 1
        assert (uplink.shots.lead.factor > 1) == grows


def test_an_unchecked_slip_would_spoil_the_sum():
    slip = "simulation.faults=[{kind='slip', device=3, round=1}]"
    assert nmse_db(slip, "modem.check_tolerance=9", shots=1) == pytest.approx(-8.5, abs=0.7)


def test_a_device_that_stays_silent_stops_the_run_by_name():
    with pytest.raises(BenchError, match="device 1 was not heard"):
        nmse_db("simulation.faults=[{kind='silence', device=1, round=1, bursts=999}]", devices=3)
