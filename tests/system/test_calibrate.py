"""The verbs ``calibrate`` and ``doctor``, through real processes and the vendors' drivers."""

import json

import pytest

from sim_backend.emulators.process import running_rack
from testbed.link.uplink import open_uplink
from testbed.tools.calibration.steps import calibrate
from testbed.tools.design.files import read_path_gains
from testbed.tools.link_test import link_test_config
from tests.support import IN_PROCESS, bench, cli, cli_json, sets


def test_a_calibration_is_reported_plotted_stored_and_applied(tmp_path):
    link = [
        "--devices",
        2,
        "--snr-db",
        20,
        *sets(f"bench.calibration.folder='{tmp_path / 'kept'}'"),
        *IN_PROCESS,
    ]
    report = cli_json("calibrate", *link, "--out", tmp_path / "out")
    assert json.loads((tmp_path / "out" / "calibration.json").read_text()) == report
    assert len(read_path_gains(tmp_path / "out" / "calibration.json", 2)) == 2
    assert (tmp_path / "out" / "calibration.png").stat().st_size > 10_000
    assert len(report["stored"]) == 3 and report["warnings"] == []

    capture = ["--capture", "data", "--out", tmp_path / "shots"]
    result = cli_json("link-test", *link, "--shots", 2, *capture)
    assert result["calibrated_radios"] == 3
    assert len(list((tmp_path / "shots").glob("*.sigmf-data"))) == 2


def test_the_doctor_tells_slow_plutos_what_would_work():
    slow = ["--set", "bench.simulation.loop_latency_s=0.1", *IN_PROCESS]
    result = cli("doctor", "--bench", "sim-pluto", "--devices", 3, "--snr-db", 20, *slow)
    assert result.returncode == 0
    assert "--scheme non-coherent" in result.stdout and "will not work" in result.stdout
    assert "What would help most: one value a symbol" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--step", "oscilator"], 2, "did you mean 'oscillator'"),
        (["--bench", "ideal"], 2, "has no radios"),
        (["--snr-db", 20, "--set", "bench.modem.backoff_db=0"], 1, "Nothing was stored"),
    ],
)
def test_calibrate_says_why_it_cannot(arguments, status, message):
    result = cli("calibrate", *arguments)
    assert result.returncode == status and message in result.stderr


@pytest.mark.radio_stack
def test_an_emulated_usrp_is_calibrated():
    settings = sets("bench.emulation.radios=1", "bench.channel=physical")
    steps = ["--step", "noise,iq,linearity,link,path-gains"]
    (radio,) = cli_json("calibrate", "--bench", "emulated-usrp", *settings, *steps)["radios"]
    for line in ("dc_dbc", "image_dbc"):
        assert radio["iq"][line]["value"] == pytest.approx(-40, abs=0.5)
        assert radio["iq"][f"corrected_{line}"]["value"] < -60


@pytest.mark.radio_stack
def test_xo_correction_brings_an_emulated_pluto_to_the_server():
    def oscillator(listed, xo_correction_hz):
        (spec,) = listed.radios
        options = spec.options | {"xo_correction_hz": xo_correction_hz}
        radios = (spec.model_copy(update={"options": options}),)
        with open_uplink(
            link_test_config(listed.model_copy(update={"radios": radios}), 1, 20.0, 0)
        ) as uplink:
            return calibrate(uplink, ["oscillator"])["radios"][0]["oscillator"]

    settings = ["clock=free", "emulation.radios=1", "simulation.warm_up_ppm=0"]
    settings += ["simulation.frequency_wander_ppb=0", "emulation.options.streaming=pyadi"]
    with running_rack(bench(*settings, base="emulated-pluto"), seed=0) as listed:
        before = oscillator(listed, 40_001_000)
        after = oscillator(listed, round(before["xo_correction_hz"]["value"]))
    assert abs(before["error_ppm"]["value"]) > 1 and abs(after["error_ppm"]["value"]) < 0.05
