"""Calibration, its store, the doctor and the check before a run, on the simulated radios."""

import json
import math
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from testbed.core.config.bench import RadioSpec
from testbed.core.errors import BenchError, InputError
from testbed.core.run_config import RunConfig
from testbed.core.seeds import complex_normal
from testbed.core.units import db
from testbed.tools.bench_config import bench_config
from testbed.tools.calibration.iq import fit_lines
from testbed.tools.calibration.startup import start_up
from testbed.tools.calibration.steps import calibrate
from testbed.tools.calibration.store import Store, apply_stored
from testbed.tools.calibration.table import tables
from testbed.tools.doctor import examine, examine_open
from testbed.tools.link_test import link_test_config, measure_link
from tests.calibration_truth import LIMITS, calibration_errors, doctor_and_link_test
from tests.support import bench, experiment, with_world


def config_on(*settings, base="sim", devices=2, snr_db=20.0, seed=0):
    return link_test_config(bench(*settings, base=base), devices, snr_db, seed)


def calibrated(config, *steps):
    with with_world(config) as (uplink, _):
        return calibrate(uplink, steps)


def applied(config):
    with with_world(config) as (uplink, _):
        record, warnings = apply_stored(uplink.link)
    return len(record["applied"]), warnings


def examined(config, tamper=lambda _world: None):
    with with_world(config) as (uplink, world):
        tamper(world)
        report = examine_open(config, uplink, [])
    return report, {check["name"]: check for check in report["checks"]}


def near(figure, truth, sigmas=4):
    return abs(figure["value"] - truth) <= sigmas * figure["uncertainty"]


@pytest.fixture
def stored(tmp_path):
    return f"calibration.folder='{tmp_path}'"


@pytest.mark.parametrize("name", ["sim", "sim-pluto"])
@pytest.mark.parametrize("seed", range(3))
def test_measurements_match_the_hidden_truth(name, seed):
    errors = calibration_errors(bench(base=name), 2, seed)
    assert all(errors[key] <= limit for key, limit in LIMITS.items()), errors


def test_an_echo_does_not_spoil_the_corrections():
    errors = calibration_errors(bench("simulation.echoes=[{delay_s=3.3e-6, power_db=-6}]"), 2, 0)
    assert max(errors["dc_dbc"], errors["image_dbc"]) < -57


def test_oscillators_at_opposite_limits_are_acquired():
    with with_world(config_on("simulation.warm_up_ppm=0", base="sim-pluto")) as (uplink, world):
        for station, ppm in zip(world.medium.stations, (-25, 25, -25), strict=True):
            station.oscillator.error_ppm = ppm
        far, alike = calibrate(uplink, ["oscillator", "iq"])["radios"]
    assert far["oscillator"]["error_ppm"]["value"] == pytest.approx(50, abs=0.05)
    assert far["oscillator"]["xo_correction_hz"]["value"] == pytest.approx(40_002_000, abs=1)
    assert alike["oscillator"]["error_ppm"]["value"] == pytest.approx(0, abs=0.05)
    assert max(radio["iq"]["corrected_image_dbc"]["value"] for radio in (far, alike)) < -55


def test_the_errors_of_dc_and_image_are_as_large_as_stated():
    rng, time = np.random.default_rng(0), np.arange(8192)
    tone = 0.25 * np.exp(1j * math.tau * 0.00831 * time)
    tx_dc, tx_image, rx_dc, rx_image = truth = 0.002j, 0.01, -0.003, 0.007 - 0.007j
    squares = []
    for _ in range(40):
        wander = np.cumsum(rng.normal(0, 1e-4, len(time)))
        field = (tone + tx_image * tone.conj() + tx_dc) * np.exp(1j * (0.1257 * time + wander)) / 2
        heard = field + rx_image * field.conj() + rx_dc + 0.01 * complex_normal(rng, len(time))
        found = [part for chain in fit_lines(heard[None], tone, 0.02) for part in chain]
        pairs = zip(found, truth, strict=True)
        squares.append([abs(one.values[0] - true) ** 2 / one.variances[0] for one, true in pairs])
    assert np.mean(squares, axis=0) == pytest.approx(1, abs=0.5)


def test_noise_channels_drift_latency_and_path_gains():
    config = config_on("simulation.rx_channels=3", "simulation.phase_wander_deg=3")
    with with_world(config) as (uplink, world):
        report = calibrate(uplink, ["noise", "channels", "drift", "latency", "path-gains"])
    server, *stations = world.medium.stations
    for index, chain in enumerate(server.receivers):
        density = report["server"]["noise"]["density_dbm_per_hz"][index]
        assert near(density, -174 + chain.gain_error_db)
        turns = math.remainder(server.rx.phase_turns - chain.phase_turns, 1)
        phase = report["server"]["channels"]["phase_deg"][index]["value"]
        assert phase == pytest.approx(360 * turns, abs=0.3)
    for index, station in enumerate(stations):
        errors_db = station.tx.gain_error_db + server.rx.gain_error_db
        gain_db = errors_db - config.experiment.channel.path_loss_db[index]
        assert report["path_gains_db"][index] == pytest.approx(gain_db, abs=0.2)
        assert near(report["radios"][index]["drift"]["phase_per_loop_deg"], 3 * math.sqrt(2))
    assert report["latency"]["mean_s"]["value"] == pytest.approx(0.1, abs=1e-4)
    assert "phase per loop" in tables(report) and "oscillator" not in tables(report)


def test_the_linear_range_ends_where_an_amplifier_compresses():
    with with_world(config_on()) as (uplink, world):
        chain = world.medium.stations[1].tx
        linear = chain.radiate
        chain.radiate = lambda x, tick: linear(x / np.maximum(np.abs(x) / 0.35, 1), tick)
        limited, whole = (one["linearity"] for one in calibrate(uplink, ["linearity"])["radios"])
    assert limited["compresses"] and near(limited["to_dbfs"], db(0.35**2) + 1, sigmas=2)
    assert not whole["compresses"] and whole["to_dbfs"]["value"] > -1


@pytest.mark.parametrize(
    ("gain_db", "message"), [(15, "clipped at the server"), (-80, "no signal")]
)
def test_a_clipped_or_missing_signal_stores_nothing(gain_db, message, stored, tmp_path):
    with with_world(config_on(stored)) as (uplink, world):
        world.medium.stations[2].tx.gain_error_db = gain_db
        with pytest.raises(BenchError, match=message):
            calibrate(uplink)
    assert not list(tmp_path.iterdir())


def test_a_radio_in_the_first_antennas_null_is_calibrated_on_the_others():
    with with_world(config_on("simulation.rx_channels=2", devices=1)) as (uplink, world):
        world.medium.stations[0].rx.gain_error_db = -100
        (radio,) = calibrate(uplink, ["iq"])["radios"]
    assert radio["iq"]["image_dbc"]["value"] == pytest.approx(-40, abs=0.5)
    assert radio["iq"]["corrected_image_dbc"]["value"] < -55


def test_the_lo_offset_stays_inside_the_band():
    config = config_on("safety.band_hz=[2399.45e6, 2400.5e6]")
    with with_world(config) as (uplink, world):
        tuned, configure = [], world.configure
        world.configure = lambda k, settings: tuned.append(settings) or configure(k, settings)
        calibrate(uplink, ["iq"])
    assert 2399.95e6 <= tuned[0].carrier_hz < 2400e6 == tuned[-1].carrier_hz
    with pytest.raises(BenchError, match="band_hz has no room"):
        calibrated(config_on("safety.band_hz=[2399.5e6, 2400.5e6]"), "iq")


def test_a_stored_calibration_improves_a_later_sum(stored):
    config = config_on(
        stored, "simulation.image_dbc=-25", "simulation.phase_wander_deg=0", snr_db=35.0
    )

    def nmse_db():
        with with_world(config) as (uplink, _):
            start_up(uplink, "energy")
            return measure_link(uplink, 35.0, 2)["nmse_db"]

    assert nmse_db() > -30
    calibrated(config, "iq")
    assert nmse_db() == pytest.approx(-38, abs=1)


def test_results_reach_only_their_own_radios_and_settings(stored):
    calibrated(config_on(stored), "iq")
    assert applied(config_on(stored)) == (3, [])
    assert applied(config_on()) == applied(config_on(stored, "calibration.apply=false")) == (0, [])
    for other in (config_on(stored, seed=1), config_on(stored, "simulation.image_dbc=-30")):
        count, (warning,) = applied(other)
        assert count == 0 and "is missing" in warning
    count, (warning,) = applied(config_on(stored, "carrier_hz=915e6"))
    assert count == 0 and "other settings" in warning and "915MHz" in warning
    count, (warning,) = applied(config_on(stored, snr_db=10.0))
    assert count == 2 and "has rx1_" in warning


def test_only_physical_radios_have_a_store_by_default(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with with_world(config_on()) as (uplink, _):
        assert calibrate(uplink, ["noise"])["stored"] == []
        link = uplink.link
        link.wiring = replace(link.wiring, server=RadioSpec(driver="pluto", address="ip:127.0.0.9"))
        assert Store.of(link).folder == tmp_path / "ota-testbed" / "calibration"


def test_a_single_step_keeps_the_others_and_their_age(stored, tmp_path):
    config = config_on(stored, devices=1)
    calibrated(config, "iq")
    (path,) = tmp_path.glob("*/tx*.json")
    entry = json.loads(path.read_text())
    entry["steps"]["iq"]["measured"] = (datetime.now(UTC) - timedelta(days=30)).isoformat()
    path.write_text(json.dumps(entry), encoding="utf-8-sig")
    calibrated(config, "link")
    assert json.loads(path.read_text())["steps"].keys() == {"iq", "link"}
    count, (warning,) = applied(config)
    assert count == 2 and "(30 days)" in warning


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:50], "not valid JSON"),
        (lambda text: "[]", "must be a table"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "upgrade"),
        (lambda text: text.replace('"tx"', '"rx"'), "another radio"),
        (lambda text: text.replace('"dc": [', '"dc": [[9, 9],'), "correction.dc"),
    ],
)
def test_a_damaged_file_is_named_and_left_alone(damage, message, stored, tmp_path):
    config = config_on(stored, devices=1)
    calibrated(config, "iq")
    (path,) = tmp_path.glob("*/tx*.json")
    path.write_text(text := damage(path.read_text()))
    for use in (applied, lambda config: calibrated(config, "iq")):
        with pytest.raises(InputError, match=f"{path.parent.name}.*{message}"):
            use(config)
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("base", "settings", "coherent_ok"),
    [
        ("sim", [], True),
        ("sim", ["simulation.phase_wander_deg=40"], False),
        ("sim", ["clock=free", "simulation.frequency_wander_ppb=0.02"], True),
        ("sim-pluto", [], True),
        ("sim-pluto", ["simulation.loop_latency_s=0.2"], False),
    ],
)
def test_the_doctor_predicts_the_link_test(base, settings, coherent_ok):
    report, measured = doctor_and_link_test(bench(*settings, base=base), 5, 20.0, 8, seed=0)
    assert report["predicted_nmse_db"] == pytest.approx(measured["nmse_db"], abs=3)
    assert report["ok"] and report["coherent_ok"] == coherent_ok == (len(measured["repeats"]) < 8)


def test_the_doctor_finds_an_unlocked_radio():
    def unlock(world):
        world.medium.stations[2].oscillator.error_ppm += 0.5

    report, checks = examined(config_on(), unlock)
    assert not report["ok"] and not report["coherent_ok"]
    offset_hz = re.search(r"device 1 is (\S+) Hz", checks["locks"]["finding"])[1]
    assert float(offset_hz) == pytest.approx(1200, abs=0.5)
    assert "reference" in checks["locks"]["remedy"]


def test_the_doctor_finds_a_silent_radio_and_a_clipping_one():
    def tamper(world):
        world.medium.stations[1].tx.gain_error_db = -80
        world.medium.stations[2].tx.gain_error_db = 20

    report, checks = examined(config_on(), tamper)
    assert not report["ok"] and "no signal from the radio of device 0" in str(
        checks["reachability"]
    )
    assert "device 1 clips" in checks["headroom"]["finding"]
    assert all(check["remedy"] for check in checks.values() if check["status"] == "failed")


def test_the_doctor_reports_a_bench_that_may_not_transmit():
    radios = "radios=[{driver='pluto', address='ip:127.0.0.3', options={streaming='pyadi'}}]"
    server = "server={driver='pluto', address='ip:127.0.0.2', options={streaming='pyadi'}}"
    report = examine(config_on("backend=radios", server, radios))
    assert [check["status"] for check in report["checks"]] == ["ok", "failed", *["skipped"] * 4]
    assert "safety.transmit = true" in report["checks"][1]["remedy"]


def test_a_run_on_drifting_radios_is_refused_unless_forced_or_non_coherent():
    slow = config_on("simulation.loop_latency_s=0.2", base="sim-pluto", devices=3)
    with with_world(slow) as (uplink, _):
        assert start_up(uplink, "energy")["warnings"] == []
        assert uplink.shots.tally.shots == 0
        with pytest.raises(
            BenchError, match=r"error of -?\d.*shorter loop.*reference.*non-coherent.*--force"
        ):
            start_up(uplink, "coherent")
    with with_world(replace(slow, force=True)) as (uplink, _):
        forced = start_up(uplink, "coherent")
    assert not forced["preflight"]["coherent_ok"] and "cannot carry" in forced["warnings"][0]


@pytest.mark.parametrize("settings", [[], ["devices=100"], ["channel.reference_loss_db=93"]])
@pytest.mark.parametrize("seed", range(3))
def test_weak_links_and_many_devices_pass_the_check_quickly(settings, seed):
    config = RunConfig(experiment(f"seed={seed}", *settings), bench(), 7850, "gaussian")
    with with_world(config) as (uplink, _):
        assert start_up(uplink, "coherent")["preflight"]["coherent_ok"]
        # Ten radios are found and recorded; then the survey, and a sounding with its practice.
        assert uplink.shots.tally.shots == (10 + 6) + (config.experiment.devices + 2) + (1 + 6)


def test_the_default_config_fits_a_physical_bench():
    config = bench_config("emulated-usrp", None, None, None, None, ["bench.channel=physical"])
    assert config.experiment.devices == config.bench.emulation.radios
    with pytest.raises(InputError, match="--experiment cannot go with it"):
        bench_config("sim", "biased-ota", None, 10.0, None, [])
