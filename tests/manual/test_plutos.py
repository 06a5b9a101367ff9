"""The tutorial for a desk of Plutos, followed as a reader without radios does: on the emulator."""

import json
import re
import tomllib
from urllib.request import urlopen

import pytest

import testbed
from testbed.settings.catalog import example_benches
from tests.manual.following import DOCS, followed

PAGE = "tutorials/plutos.md"
# Emulated radios keep to the wall clock, so a busy computer gets one sender and few sums.
SMALL = {
    "--radios 3": "--radios 1",
    "--devices 3": "--devices 1",
    "--shots 10": "--shots 4",
    "--rounds 20": "--rounds 2",
}


def error_db(output):
    return float(re.search(r"Error of the sum: (\S+) dB", output)[1])


def test_the_pages_excerpts_are_of_the_example_bench():
    example = tomllib.loads(example_benches()["stock-plutos"].read_text())
    blocks = re.findall(r"^```toml\n(.*?)^```", (DOCS / PAGE).read_text(), re.DOTALL | re.MULTILINE)
    radios, allowed = map(tomllib.loads, blocks)
    assert radios == {"server": example["server"], "radios": example["radios"][:1]}
    assert not example["safety"]["transmit"]
    assert allowed["safety"] == example["safety"] | {"transmit": True}


@pytest.mark.radio_stack
def test_a_reader_gets_from_the_simulator_to_emulated_plutos(tmp_path):
    serving = {"testbed emulate": "Serving", "testbed watch": "Ctrl-C"}
    with followed(PAGE, tmp_path, ("make radio-stack", "lsusb"), serving, SMALL) as said:
        address = re.search(r"http://127\.0\.0\.1\S+", said.by("testbed watch"))[0]
        with urlopen(address) as page:
            assert page.status == 200
    bench = testbed.load_bench(tmp_path / "lab" / "bench.toml")
    assert all(spec.address.startswith("ip:127.") for spec in (bench.server, *bench.radios))

    doctor = said.by("doctor")
    assert re.search(r"warning +calibration", doctor) and "over a loop of" in doctor
    assert "Coherent schemes will work here" in doctor
    assert "calibration" in said.by("--watch") and said.by("--watch").count("dBFS") >= 4

    calibrated = said.by("link-test", 1)
    assert "warning: the calibration" not in calibrated
    assert list((tmp_path / "stored").glob("*/*.json"))
    assert (tmp_path / "calibration" / "calibration.png").exists()
    assert error_db(calibrated) < -20, "noise alone gives one device -23 dB"
    assert error_db(said.by("--bench twin.toml")) == pytest.approx(error_db(calibrated), abs=3)

    simulated, desk = (
        json.loads((tmp_path / "runs" / name / "summary.json").read_text())
        for name in ("simulated", "desk")
    )
    assert "(emulated radios)" in said.by("--out runs/desk")
    assert desk["final_loss"] == pytest.approx(simulated["final_loss"], rel=0.02)
