"""``testbed twin``, on folders that ``testbed calibrate`` wrote."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from testbed.records.run_folder import write_json
from testbed.settings.catalog import load_bench
from testbed.tools.calibration.steps import calibrate
from testbed.tools.link_test import link_test_config
from tests.support import IN_PROCESS, bench, cli, cli_json, with_world
from tests.twins import link_test_db, twin_of, write_bench

RELEASED = Path(__file__).parents[1] / "reference" / "released" / "calibration"
THREE = "--devices", 3
RADIOS = [
    {"gain_error_db": -1.5, "delay_samples": 7.25, "image_dbc": -24, "compression_dbfs": -9},
    {"gain_error_db": 1.0, "delay_samples": 2.0, "image_dbc": -33, "phase_wander_deg": 9},
    {"gain_error_db": 0.0, "delay_samples": 0.5, "image_dbc": -28, "noise_dbfs": -28},
]
HIDDEN = {
    "loop_latency_s": 0.0271,
    "phase_wander_deg": 3.0,
    "converter_bits": 10,
    "compute_s": 0.0777,
    "echoes": [{"delay_s": 3e-6, "power_db": -12}],
    "server": {"gain_error_db": 0.7, "delay_samples": 0, "image_dbc": -30},
    "radios": RADIOS,
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    hidden = write_bench(folder, {"simulation": HIDDEN, "modem": {"max_repeats": 7}})
    twin_of(folder, hidden, *THREE, *IN_PROCESS)
    return folder


def test_a_twin_has_each_radios_figures_and_the_loop(lab):
    twin = load_bench(str(lab / "twin.toml"))
    found = twin.simulation
    for radio, truth in zip(
        (found.server, *found.radios), (HIDDEN["server"], *RADIOS), strict=True
    ):
        for key, value in ({"phase_wander_deg": 3.0} | truth).items():
            # Three standard errors of a phase wander, on links as weak as these.
            margin = 0.8 if key == "phase_wander_deg" else 0.25
            assert getattr(radio, key) == pytest.approx(value, abs=margin, rel=0.08), key
    assert [radio.compression_dbfs is None for radio in found.radios] == [False, True, True]
    assert found.loop_latency_s == pytest.approx(0.0271, abs=1e-5) and not found.loop_jitter_s
    assert found.echoes[0].model_dump() == pytest.approx(HIDDEN["echoes"][0], rel=0.03)
    assert (found.converter_bits, twin.modem.max_repeats) == (10, 7)
    assert (lab / "calibration" / "allan.png").stat().st_size > 10_000


def test_a_twin_predicts_the_link_test_and_takes_other_numbers_of_devices(lab):
    for devices in (2, 5):
        options = "--devices", devices, "--shots", 10
        truth, twin = (link_test_db(lab, name, *options) for name in ("hidden.toml", "twin.toml"))
        assert twin == pytest.approx(truth, abs=1)


def test_a_twin_carries_a_run_as_its_bench_does(lab, tmp_path):
    """These radios are so poor that the usual tolerance would stop both."""
    options = "--rounds", 2, "--scheme", "cotaf", "--set", "bench.modem.check_tolerance=5"
    truth, twin = (
        cli_json(
            "run", "biased-ota", "--bench", lab / f"{name}.toml", "--out", tmp_path / name,
            *options, *IN_PROCESS,
        )
        for name in ("hidden", "twin")
    )  # fmt: skip
    assert twin["rounds"] == 2
    assert twin["aggregation_nmse_db"] == pytest.approx(truth["aggregation_nmse_db"], abs=1)


def test_every_figure_says_where_it_is_from(lab, tmp_path):
    said = cli_json("twin", lab / "calibration", "--out", tmp_path / "twin.toml")
    text = (tmp_path / "twin.toml").read_text()
    lines = [line for line in text.partition('backend = "sim"')[2].splitlines() if "=" in line]
    assert all(re.search("  # (measured|reported|declared|assumed)", line) for line in lines)
    assert {"simulation.radios.image_dbc", "simulation.loop_latency_s"} < set(said["measured"])
    assert "simulation.compute_s" in said["assumed"] and "# compute_s  # assumed" in text
    figures = {one["key"]: one["value"] for one in said["figures"]}
    written = tomllib.loads(text)["simulation"]["radios"][2]
    assert figures["simulation.radios[2].noise_dbfs"] == written["noise_dbfs"]


def test_a_twin_never_sees_the_hidden_settings(lab, tmp_path):
    """The report has none of them, and no other file in its folder counts."""
    folder = shutil.copytree(lab / "calibration", tmp_path / "calibration")
    report = (folder / "calibration.json").read_text()
    assert not re.search(r'"simulation"|"compute_s"|0\.0777\b|0\.0271\b|hidden\.toml', report)
    (folder / "bench.toml").write_text("[simulation]\nimage_dbc = -11\nloop_latency_s = 3\n")
    cli_json("twin", folder, "--out", tmp_path / "twin.toml")
    assert (tmp_path / "twin.toml").read_text() == (lab / "twin.toml").read_text()


def test_a_twin_follows_the_radios_and_not_what_their_bench_says(tmp_path):
    config = link_test_config(bench("simulation.image_dbc=-50"), 1, 20.0, seed=0)
    with with_world(config) as (uplink, world):
        world.medium.stations[1].tx.image = 0.1
        write_json(tmp_path / "calibration.json", calibrate(uplink, ["iq"]))
    cli_json("twin", ".", cwd=tmp_path)
    (radio,) = load_bench(str(tmp_path / "twin.toml")).simulation.radios
    assert radio.image_dbc == pytest.approx(-20, abs=0.1)


def test_a_twin_of_free_clocks_predicts_the_link_test(tmp_path):
    hidden = {"oscillator_ppm": 20, "warm_up_ppm": 1, "frequency_wander_ppb": 3}
    hidden |= {"loop_latency_s": 0.015, "loop_jitter_s": 0.004}
    path = write_bench(tmp_path, {"clock": "free", "timing": "ranged", "simulation": hidden})
    twin = twin_of(tmp_path, path, *THREE, *IN_PROCESS)
    assert load_bench(str(twin)).simulation.loop_jitter_s == pytest.approx(0.004, rel=0.25)
    truth, found = (link_test_db(tmp_path, one, *THREE, "--shots", 60) for one in (path, twin))
    assert found == pytest.approx(truth, abs=1)


@pytest.mark.parametrize(
    ("link", "apply"), [(("--snr-db", 20), True), (("--snr-db", 20), False), ((), True)]
)
def test_a_twin_has_the_corrections_that_the_link_test_applies(link, apply, tmp_path):
    table = {"simulation": {"image_dbc": -22}, "calibration": {"folder": "kept", "apply": apply}}
    path = write_bench(tmp_path, table)
    twin = twin_of(tmp_path, path, *THREE, *link, "--step", "iq", *IN_PROCESS)
    truth, found = (link_test_db(tmp_path, one, *THREE, "--shots", 4) for one in (path, twin))
    assert found == pytest.approx(truth, abs=1)
    assert (truth < -23) == (apply and bool(link))


@pytest.mark.parametrize("name", ["sim", "sim-usrp-free"])
def test_what_a_calibration_left_out_is_assumed(name, tmp_path):
    options = "--devices", 1, "--step", "latency", *IN_PROCESS
    cli_json("calibrate", "--bench", name, *options, "--out", tmp_path / "some")
    result = cli("twin", "some", cwd=tmp_path)
    assert "radios.image_dbc: the calibration lacks it; run the step 'iq'" in result.stdout
    twin, truth = load_bench(str(tmp_path / "twin.toml")), load_bench(name)
    assert (twin.clock, twin.simulation.profile) == (truth.clock, truth.simulation.profile)
    assert twin.simulation.loop_latency_s == pytest.approx(
        truth.simulation.loop_latency_s, abs=1e-4
    )
    assert link_test_db(tmp_path, "twin.toml", *THREE, "--shots", 2) < -10


def test_a_folder_of_the_last_release_makes_a_twin(tmp_path):
    said = cli_json("twin", RELEASED, "--out", tmp_path / "twin.toml")
    assert {"timing", "simulation.radios.compression_dbfs"} < set(said["assumed"])
    twin = load_bench(str(tmp_path / "twin.toml"))
    assert twin.clock == "free" and twin.simulation.frequency_wander_ppb == pytest.approx(
        2, rel=0.5
    )
    assert link_test_db(tmp_path, "twin.toml", *THREE, "--shots", 2) < -10


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        (r"(?s)(?<=^.{900}).*", "", "not valid JSON, or cut short; copy the folder again"),
        (r"(?s)^.+", "[1]", "it is not a calibration's report"),
        ('"format_version": 1', '"format_version": 2', "format_version: .*upgrade ota-testbed"),
        ('"radios"', '"others"', "radios is missing; copy"),
        (
            r'("phase_wander_deg": {\s*"value": )[^,]*',
            r"\1NaN",
            r"server.allan.phase_wander_deg.value cannot be nan",
        ),
        (r'"loops_s": \[', '"loops_s": ["x", ', r"latency.loops_s\[0\] cannot be 'x'"),
    ],
)
def test_a_damaged_report_is_named(pattern, damage, message, lab, tmp_path):
    text = (lab / "calibration" / "calibration.json").read_text()
    (tmp_path / "calibration.json").write_text(re.sub(pattern, damage, text, count=1))
    result = cli("twin", tmp_path, "--json", cwd=tmp_path)
    assert result.returncode == 2 and re.search(f"calibration.json: {message}", result.stderr)
    assert "error" in json.loads(result.stdout) and not (tmp_path / "twin.toml").exists()


@pytest.mark.parametrize("folder", [".", "nowhere"])
def test_a_missing_report_is_named(folder, tmp_path):
    result = cli("twin", folder, cwd=tmp_path)
    assert result.returncode == 2 and "`testbed calibrate --out DIR`" in result.stderr


def test_a_file_is_replaced_only_on_demand(tmp_path):
    (mine := tmp_path / "twin.toml").write_text("mine")
    result = cli("twin", RELEASED, "--out", mine)
    assert result.returncode == 2 and "--force" in result.stderr and mine.read_text() == "mine"
    assert "is a folder" in cli("twin", RELEASED, "--out", tmp_path, "--force").stderr
    cli_json("twin", RELEASED, "--out", mine, "--force")
    assert load_bench(str(mine)).name == "twin of sim-pluto"
