"""Advice on calibration, followed to the letter, leads to a run that uses the calibration."""

import json
import re
import shlex
import warnings

import pytest
from typer.testing import CliRunner

import testbed
from testbed.cli import app
from testbed.core.config.bench import Bench
from testbed.core.config.given import Given
from testbed.core.errors import BenchError, InputError
from tests.support import IN_PROCESS, bench, cli_json, sets

KEPT = "bench.calibration.folder='my store'"
RUN = ["run", "biased-ota", "--rounds", 1, *sets("devices=2")]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments), *IN_PROCESS], catch_exceptions=False)


def result_of(*arguments):
    return json.loads(command(*arguments, "--json").stdout)


def follow(advice):
    """Run its command, and return what it says to add."""
    quoted, *added = map(shlex.split, re.findall("`(.*?)`", advice))
    assert quoted[:2] == ["testbed", "calibrate"]
    command(*quoted[1:])
    return added[0] if added else []


def assert_calibrated(summary, radios=3):
    assert len(summary["calibration"]["applied"]) == radios
    assert summary["start_up_warnings"] == []


def test_a_weak_link_is_not_sent_round_in_a_circle():
    weak = sets(KEPT, "channel.path_loss_db=[110, 138]")
    (warning,) = result_of("calibrate", "--step", "iq", "--devices", 2, *weak)["warnings"]
    assert "for radio 1; leave it so" in warning
    assert_calibrated(result_of(*RUN, *weak))


def test_a_store_of_another_seed_or_link_says_so_and_how_to_fill_it():
    stored = command("calibrate", "--step", "iq", "--devices", 2, "--snr-db", 30, *sets(KEPT))
    assert "for seed 0 only" in stored.stdout and "Bench: sim (simulated" in stored.stdout
    for seed, cause in ((0, "link budget"), (5, "one seed only, and this is seed 5")):
        run = [*RUN, "--seed", seed, *sets(KEPT)]
        (warning,) = result_of(*run)["start_up_warnings"]
        assert cause in warning and follow(warning) == []
        assert_calibrated(result_of(*run))


@pytest.mark.parametrize(
    "arguments",
    [
        ["biased-ota-printed", *sets("link.carrier_hz=9e8", "channel.distances_m=[20, 90]")],
        ["biased-ota", *sets("array.antennas=2", "array.movable=false")],
        ["biased-ota", "--bench", "mine.toml", "--scheme", "non-coherent"],
    ],
)
def test_the_advice_of_a_run_holds_its_files_and_settings(arguments, tmp_path):
    (tmp_path / "mine.toml").write_text('base = "sim-pluto"\nsimulation.dc_dbc = -35\n')
    echo = "bench.simulation.echoes=[{delay_s=1e-6, power_db=-20}]"
    run = ["run", *arguments, "--rounds", 1, *sets("devices=2", KEPT, echo)]
    follow(result_of(*run)["start_up_warnings"][0])
    assert_calibrated(result_of(*run))


def test_the_advice_of_the_doctor_and_of_a_link_test():
    setting = ["--devices", 2, "--seed", 3, *sets(KEPT)]
    report = result_of("doctor", *setting)
    assert (report["bench"], report["backend"]) == ("sim", "sim")
    follow(report["checks"][2]["remedy"])
    assert_calibrated(result_of(*RUN, "--seed", 3, *sets(KEPT)))
    link_test = ["link-test", "--shots", 1, "--snr-db", 12, *setting]
    follow(result_of(*link_test)["warnings"][0])
    assert result_of(*link_test)["calibrated_radios"] == 3


@pytest.mark.parametrize("use", [[], sets(KEPT, "bench.calibration.apply=false")])
def test_a_bench_that_is_refused_for_its_images_runs_after_the_advice(use):
    run = [*RUN, *sets("bench.simulation.image_dbc=-12", "channel.path_loss_db=[110, 112]"), *use]
    with pytest.raises(BenchError, match="images") as refusal:
        command(*run)
    assert_calibrated(result_of(*run, *follow(str(refusal.value))))


def test_an_old_result_and_a_damaged_one_are_replaced(tmp_path):
    run = [*RUN, *sets(KEPT)]
    follow(result_of(*run)["start_up_warnings"][0])
    old, damaged = tmp_path.glob("my store/*/tx*.json")
    old.write_text(re.sub(r'"measured": "\d+', '"measured": "2001', old.read_text()))
    (warning,) = result_of(*run)["start_up_warnings"]
    follow(warning)
    assert_calibrated(result_of(*run))
    damaged.write_text("{")
    with pytest.raises(InputError, match="delete it and run") as refusal:
        command(*run)
    damaged.unlink()
    follow(str(refusal.value))
    assert_calibrated(result_of(*run))


def as_a_sweep_has_it():
    carrier = bench("calibration.folder='kept'", "simulation.dc_dbc=-30", base="sim-pluto")
    carrier.note(Given("sim-pluto"))
    return carrier


@pytest.mark.parametrize(
    "made",
    [
        lambda: Bench(calibration={"folder": "kept"}, clock="free", control={"processes": 0}),
        as_a_sweep_has_it,
    ],
)
def test_the_advice_to_a_python_program(made):
    def said():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            with testbed.open_air(made(), devices=3, dimension=8, snr_db=7, coherent=False):
                return [str(one.message) for one in caught]

    follow(said()[0])
    assert said() == []


def test_a_store_s_folder_starts_from_the_file_or_the_command_that_names_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (lab := tmp_path / "lab").mkdir()
    (lab / "bench.toml").write_text("base = 'sim'\n[calibration]\nfolder = 'kept'")
    assert testbed.load_bench("lab/bench.toml").calibration.folder == str(lab / "kept")
    changed = testbed.load_bench("lab/bench.toml", {"calibration.folder": "other"})
    assert changed.calibration.folder == str(tmp_path / "other")


def test_a_stored_sweep_with_a_relative_store_goes_on(tmp_path):
    command = "sweep", "biased-ota", *sets("rounds=1", "devices=2", KEPT), *IN_PROCESS, "--out", "s"
    cli_json(*command, cwd=tmp_path)
    [point] = (tmp_path / "s" / "points").iterdir()
    for file in (point / "bench.toml", tmp_path / "s" / "sweep.json"):
        text = file.read_text().replace(f"{tmp_path}/my store", "my store")
        file.write_text(text.replace(point.name, "earlier"))
    point.rename(point.with_name("earlier"))
    assert cli_json(*command, cwd=tmp_path)["finished"] == 1
    assert [one.name for one in point.parent.iterdir()] == ["earlier"]
