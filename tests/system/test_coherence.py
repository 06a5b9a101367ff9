"""Coherent sums on radios with no clock cable, and what the simulator demands of their timing."""

import math

import numpy as np
import pytest

import testbed
from sim_backend.channels.links import Channels
from sim_backend.world import World
from testbed.core.errors import BenchError
from testbed.core.radio import RadioSettings, Shot
from testbed.core.run_config import RunConfig
from testbed.core.units import db, energy, from_db
from testbed.net import messages as m
from testbed.tools.calibration.startup import start_up
from testbed.tools.doctor import Trial, examine_open
from testbed.tools.link_test import EqualArrival, link_test, link_test_config, measure_link
from tests.calibration_truth import doctor_and_link_test
from tests.desk import desk
from tests.support import (
    IN_PROCESS,
    bench,
    carried,
    cli,
    cli_json,
    experiment,
    in_process,
    with_world,
)

PAYLOAD_S = 3925 / 192 * 288e-6
SLOW = ["simulation.loop_latency_s=0.05", "simulation.loop_jitter_s=0.05"]


def sums(carrier, count, seed=0, devices=10):
    """Each sum's true error, and its record."""
    with with_world(link_test_config(carrier, devices, 20.0, seed, 1)) as (uplink, _):
        scheme = EqualArrival(math.sqrt(100 * uplink.statistics.noise_psd_w_per_hz))
        results = [carried(uplink, index + 1, scheme) for index in range(count)]
    errors = [
        energy(one.estimate - one.vectors.sum(axis=0)) / energy(one.vectors) for one in results
    ]
    return np.array(errors), [one.details for one in results]


@pytest.mark.parametrize(
    ("base", "settings", "error_db", "airtime"),
    [
        ("sim-pluto", ["simulation.loop_latency_s=0.03", "simulation.loop_jitter_s=0"], -26, 2),
        ("sim-pluto", SLOW, -15, 3),
        ("sim-usrp-free", [], -28, 2),
        ("sim", [], -31.5, 1.5),
    ],
)
def test_ten_radios_add_well_in_little_airtime(base, settings, error_db, airtime):
    result = link_test(bench(*settings, base=base), 10, 20.0, 12, 0, values_per_symbol=1)
    assert result["floor_db"] == pytest.approx(-33.01, abs=0.01)
    assert result["floor_db"] < result["nmse_db"] <= error_db and not result["failed_shots"]
    assert 1 < result["airtime_s"] / 12 / PAYLOAD_S <= airtime
    assert result["gain"] == pytest.approx(1, abs=0.01)
    simulation = bench(*settings, base=base).simulation
    assert (
        0 < result["loop_latency_s"] - simulation.loop_latency_s < simulation.loop_jitter_s + 3e-4
    )


def test_a_hundred_devices_sound_in_groups():
    result = link_test(bench(), 100, 20.0, 2, 0, values_per_symbol=1)
    assert result["nmse_db"] < -37 and result["airtime_s"] / 2 / PAYLOAD_S < 4


@pytest.mark.parametrize("base", ["sim", "sim-pluto", "sim-usrp-free"])
def test_a_burst_within_the_lead_is_late(base):
    config = link_test_config(bench("simulation.loop_latency_s=0.03", base=base), 1, 20.0, 0)
    world, samples = World(config.experiment, config.bench), np.ones((1, 100), np.complex64) / 4
    world.configure(1, RadioSettings(2.4e9, 1e6, 10, 10))
    lead = round(world.capabilities(1).min_lead_s * 1e6)
    for ahead, late in ((1, True), (lead // 2, True), (lead, False)):
        world.transmit(1, Shot(1, "ranging"), world.now(1).tx + ahead, samples)
        assert world.wait_transmitted(1).late == late
    assert 30_000 <= lead < 30_300


@pytest.mark.parametrize("base", ["sim-pluto", "sim-usrp-free"])
def test_the_data_are_built_before_the_last_pilots_and_leave_a_loop_after_them(base):
    carrier = bench("simulation.loop_latency_s=0.03", "simulation.loop_jitter_s=0", base=base)
    with with_world(link_test_config(carrier, 3, 20.0, 0, 1)) as (uplink, world):
        scheme = EqualArrival(math.sqrt(100 * uplink.statistics.noise_psd_w_per_hz))
        orders, spans_s, hub, emit = [], [], uplink.link.hub, world.medium.emit
        ask = hub.ask

        def asked(commands):
            orders.extend(type(one) for node, one in commands.items() if node != "server")
            return ask(commands)

        def emitted(sender, tick, samples, *rest):
            station = world.medium.stations[sender]
            spans_s.append([station.time_of(station.tx, tick + n) for n in (0, len(samples))])
            return emit(sender, tick, samples, *rest)

        hub.ask, world.medium.emit = asked, emitted
        carried(uplink, 1, scheme)
    sent = [order for order in orders if order not in (m.Prepare, m.Collect)]
    assert sent == [m.Send, m.Stage, m.Send, m.Release]
    _, pilots, data = np.reshape(spans_s, (3, 3, 2))
    assert 0.0299 < data[:, 0].min() - pilots[:, 1].max() < 0.0305


@pytest.mark.parametrize(
    "settings",
    [[], ["simulation.loop_latency_s=0.06"], ["simulation.frequency_flicker_ppb=0.3"]],
    ids=["short loop", "long loop", "flicker"],
)
def test_each_sum_records_the_error_that_was_predicted_and_that_it_has(settings):
    errors, records = sums(bench(*settings, base="sim-pluto"), 15)
    predicted, checked = (
        np.array([one[f"{name}_error_db"] for one in records]) for name in ("predicted", "checked")
    )
    assert np.abs(checked - 10 * np.log10(errors)).max() < 2
    assert db(np.mean(from_db(predicted)) / errors.mean()) == pytest.approx(0, abs=3)


@pytest.mark.parametrize("ppb", [5, 60])
def test_a_step_in_frequency_costs_a_repeat_and_never_a_wrong_sum(ppb):
    steps = [f"simulation.frequency_step_ppb={ppb}", "simulation.frequency_step_s=1.5"]
    errors, records = sums(bench(*steps, base="sim-pluto"), 25)
    assert 2 <= sum(len(one["repeats"]) for one in records) < 20
    assert all(one["verified"] for one in records) and errors.max() < 0.15**2


@pytest.mark.parametrize("ppb", [500, 1000])
def test_a_step_that_buries_faded_devices_is_followed(ppb):
    changes = {"simulation.frequency_step_ppb": ppb, "simulation.frequency_step_s": 5}
    chosen = testbed.load_experiment("biased-ota", {"rounds": 20})
    rounds = testbed.run(chosen, in_process("sim-pluto", changes)).rounds
    assert any(rounds["repeats"]) and not any(rounds["absent"])
    excess = np.max(rounds["misalignment_error"] / rounds["noise_error"])
    assert excess < 0.6, "what the spare symbols allow for chance"


def test_a_link_that_only_the_survey_can_hear_starts():
    faint = experiment("channel.reference_loss_db=100")
    with with_world(RunConfig(faint, bench(), 7850, "gaussian")) as (uplink, _):
        assert start_up(uplink, "coherent")["preflight"]["coherent_ok"]


def test_a_long_loop_is_not_refused_for_noise_that_a_mix_need_not_add():
    strong = experiment(base="biased-ota-printed")
    config = RunConfig(strong, bench(*SLOW, base="sim-pluto"), 7850, "gaussian")
    with with_world(config) as (uplink, _):
        assert start_up(uplink, "coherent")["preflight"]["coherent_ok"]


def test_an_offset_that_folds_the_band_is_named_and_fewer_subcarriers_cure_it():
    def started(*more):
        carrier = bench(
            "carrier_hz=5.8e9", "simulation.loop_latency_s=0.015", *more, base="sim-pluto"
        )
        with with_world(link_test_config(carrier, 10, 20.0, 2, 1)) as (uplink, _):
            start_up(uplink, "coherent")
            return measure_link(uplink, 20.0, 3)

    with pytest.raises(BenchError, match=r"past half the sample rate.*modem.subcarriers"):
        started()
    assert started("modem.subcarriers=128")["nmse_db"] < -26


def test_a_repeat_for_phases_that_strayed_needs_no_new_sounding():
    errors, records = sums(bench("simulation.loop_latency_s=0.1", base="sim-pluto"), 10)
    twice = [k for k, one in enumerate(records) if len(one["repeats"]) == 1]
    assert twice and all(records[k]["shots"] == 4 for k in twice)
    assert errors.max() < 1.2 * 0.15**2


def test_echoes_that_ranging_cannot_resolve_get_finer_combs():
    near = ", ".join(f"{{delay_s={us}e-6, power_db=-4}}" for us in (0.7, 1.5, 2.4))
    config = link_test_config(bench(f"simulation.echoes=[{near}]"), 12, 35.0, 0, 1)
    with with_world(config) as (uplink, _):
        scheme = EqualArrival(math.sqrt(100 * uplink.statistics.noise_psd_w_per_hz))
        result = carried(uplink, 1, scheme)
        assert uplink.sounder.combs.groups > 1
    assert db(energy(result.estimate - result.vectors.sum(axis=0)) / energy(result.vectors)) < -29


@pytest.mark.parametrize(("ppb", "loop_s"), [(0.5, 0.005), (2, 0.06), (20, 0.2)])
def test_the_doctor_predicts_real_values(ppb, loop_s):
    changes = [f"simulation.frequency_wander_ppb={ppb}", f"simulation.loop_latency_s={loop_s}"]
    report, measured = doctor_and_link_test(bench(*changes, base="sim-pluto"), 10, 20.0, 10, 0, 1)
    within_db = 1.5 if report["coherent_ok"] else 3  # Sums that fail every repeat scatter widely.
    assert report["predicted_nmse_db"] == pytest.approx(measured["nmse_db"], abs=within_db)
    assert report["coherent_ok"] == (not measured["failed_shots"]) == (ppb < 20)


def test_flicker_that_leaves_no_phase_after_the_loop_is_refused():
    changes = ["frequency_wander_ppb=0", "frequency_flicker_ppb=0.3", "loop_latency_s=0.2"]
    carrier = bench(*(f"simulation.{one}" for one in changes), base="sim-pluto")
    with with_world(link_test_config(carrier, 10, 20.0, 2, 1)) as (uplink, _):
        assert not examine_open(uplink.config, uplink, [])["coherent_ok"]


def test_the_change_that_the_doctor_proposes_has_the_effect_that_it_predicts():
    slow = ["--bench", "sim-pluto", "--devices", 5, "--snr-db", 20, *IN_PROCESS]
    slow += ["--set", "bench.simulation.loop_latency_s=0.04"]
    changes = {
        one["change"].split(" (")[0]: one for one in cli_json("doctor", *slow)["improvements"]
    }
    assert list(changes)[-1] == "half the loop"
    real = cli_json("link-test", *slow, "--values-per-symbol", 1)
    assert real["nmse_db"] == pytest.approx(changes["one value a symbol"]["nmse_db"], abs=1.5)


@pytest.mark.parametrize(
    ("name", "changes"),
    [("biased-ota", {"rounds": 25}), ("movable-antenna", {"rounds": 3, "devices": 14})],
)
def test_both_papers_learn_on_free_clocks_as_on_a_shared_one(name, changes):
    chosen = testbed.load_experiment(name, changes)
    free, shared = (testbed.run(chosen, in_process(one)) for one in ("sim-pluto", "sim"))
    assert free.rounds["loss"][-1] == pytest.approx(shared.rounds["loss"][-1], rel=0.03)
    assert np.isfinite(free.rounds["predicted_error_db"] + free.rounds["checked_error_db"]).all()


def test_devices_that_share_a_radio_share_its_tracker_and_the_doctor_foresees_their_sum():
    chosen = link_test_config(bench(), 8, 20.0, 0, 1).experiment
    with desk(base="sim-pluto", chosen=chosen) as (uplink, _):
        report = examine_open(uplink.config, uplink, [], Trial(20.0, 1))
    with desk(base="sim-pluto", chosen=chosen) as (uplink, _):
        result = measure_link(uplink, 20.0, 5)
        assert len(uplink.sounder.tracker.carriers.levels) == 2
    assert result["nmse_db"] < -25 and not result["failed_shots"]
    assert report["predicted_nmse_db"] == pytest.approx(result["nmse_db"], abs=1.5)
    assert "calibrate" in report["improvements"][0]["change"], "the radios' DC is most of it"


def test_an_overlaid_array_keeps_its_antennas_phases_on_free_clocks():
    fixed = ["devices=4", "array.movable=false", "link.noise_psd_dbm_per_hz=-184"]
    chosen = experiment(*fixed, base="movable-antenna")
    truth = Channels(RunConfig(chosen, bench(), 1).channel_context).coefficients(None)
    with desk(base="sim-pluto", chosen=chosen) as (uplink, world):
        uplink.survey()
        for pause_s in (0, 1, 20):
            world.elapse(pause_s)
            heard = uplink._rig.sound(None).channels
            alike = np.abs(np.sum(heard * truth.conj(), axis=1)) ** 2
            alike /= np.sum(np.abs(heard) ** 2, axis=1) * np.sum(np.abs(truth) ** 2, axis=1)
            assert db(1 - alike.min()) < -30


def test_open_air_sums_coherently_on_free_clocks():
    vectors = np.random.default_rng(0).normal(size=(4, 30_000))
    with testbed.open_air(in_process("sim-pluto"), devices=4, dimension=30_000) as air:
        assert db(energy(air.sum(vectors) - vectors.sum(axis=0)) / energy(vectors)) < -25


@pytest.mark.parametrize(("devices", "snr_db"), [(1, 10), (10, 20)])
@pytest.mark.parametrize("carrier", [["ideal"], ["sim-pluto", *IN_PROCESS]], ids=lambda x: x[0])
def test_a_non_coherent_sum_sits_on_its_own_floor(carrier, devices, snr_db):
    options = ["--devices", devices, "--snr-db", snr_db, "--shots", 4, "--bench", *carrier]
    result = cli_json("link-test", "--non-coherent", *options)
    assert result["nmse_db"] == pytest.approx(result["floor_db"], abs=0.5)
    assert result["gain"] == pytest.approx(1, abs=0.04)


def test_a_link_test_that_loses_its_phases_names_what_to_try():
    hopeless = ["--bench", "sim-pluto", "--set", "bench.simulation.loop_latency_s=0.3", *IN_PROCESS]
    result = cli("link-test", "--shots", 1, *hopeless)
    assert result.returncode == 1 and "link-test --non-coherent" in result.stderr
    assert "Gain of the sum: " in cli("link-test", "--shots", 1, "--non-coherent", *hopeless).stdout
    assert cli("link-test", "--non-coherent", "--values-per-symbol", 1).returncode == 2
