"""The manual's examples, and a user's own code, as they stand on the page."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import testbed
import testbed.api
from sim_backend.service import running_world
from testbed.tools.link_test import link_test_config
from tests.support import IN_PROCESS, cli, cli_json, pytest_in

DOCS = Path(__file__).parents[2] / "docs"


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_manuals_scheme_runs_on_ideal_and_sim(tmp_path):
    scheme = python_blocks("extending.md")[0]
    assert len(scheme.splitlines()) < 40
    (tmp_path / "strongest.py").write_text(scheme)
    commands = re.findall(r"^testbed (run .*)", (DOCS / "extending.md").read_text(), re.MULTILINE)
    ideal = cli_json(*shlex.split(commands[0]), cwd=tmp_path)
    sim = cli_json(*shlex.split(commands[1]), *IN_PROCESS, cwd=tmp_path)
    assert (ideal["bench"], sim["bench"]) == ("ideal", "sim")
    assert sim["final_loss"] == pytest.approx(ideal["final_loss"], rel=0.05)
    assert sim["final_loss"] < 1.8
    weights = testbed.load_run(tmp_path / "on-sim").rounds["weights"]
    assert (np.count_nonzero(weights, axis=1) == 5).all()


def test_the_scheme_contract_passes_the_manuals_scheme_and_fails_a_greedy_one(tmp_path):
    scheme, suite, _ = python_blocks("extending.md")
    (tmp_path / "test_strongest.py").write_text(suite)
    (tmp_path / "strongest.py").write_text(scheme)
    assert "3 passed" in pytest_in(tmp_path)
    (tmp_path / "strongest.py").write_text(scheme.replace("chosen * self", "2 * chosen * self"))
    assert "1 failed, 2 passed" in pytest_in(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("fades = knowledge.gains", "fades = knowledge.gain", r"strongest.py:\d+: AttributeError"),
        ("np.where(total > 0, total, 1.0)", "0 * total", "postscaler finite and above zero"),
        ("Plan(prescalers,", "Plan(prescalers[:3],", r"shape \(10,\)"),
        ('"coherent"', '"analog"', "set its transport"),
    ],
)
def test_a_mistake_in_a_scheme_is_named(old, new, message, tmp_path):
    (tmp_path / "strongest.py").write_text(python_blocks("extending.md")[0].replace(old, new))
    changes = {"scheme": f"{tmp_path}/strongest.py:StrongestHalf"}
    with pytest.raises(testbed.InputError, match=message):
        testbed.run(testbed.load_experiment("biased-ota", changes), "ideal")


DRIVERS = """
from sim_backend.radio import SimRadio
from sim_backend.stage import SimStage

class MyRadio(SimRadio):
    def __init__(self, spec, bench):
        address, index = spec.address.split("#")
        spec = spec.model_copy(update={"address": address, "options": {"index": int(index)}})
        super().__init__(spec, bench)

class MyStage(SimStage):
    pass
"""
LAB = """
backend = "radios"
server = {{ driver = "Mine.py:MyRadio", address = "{0}#0", rx_gain_db = 65 }}
radios = [{{ driver = "Mine.py:MyRadio", address = "{0}#1", tx_gain_db = 32 }}]
safety = {{ transmit = true, band_hz = [2e9, 3e9], max_tx_gain_db = 32 }}
stage = {{ driver = "Mine.py:MyStage" }}
"""


def test_ones_own_radio_passes_the_contract_and_carries_a_run_with_ones_own_stage(tmp_path):
    (tmp_path / "Mine.py").write_text(DRIVERS)
    (tmp_path / "test_mine.py").write_text(python_blocks("extending.md")[2])
    cables = link_test_config(testbed.load_bench("sim"), 1, 30.0, 0)
    small = {"devices": 3, "rounds": 2, "array.antennas": 2, "array.region_wavelengths": 2}
    with running_world(cables.experiment, cables.bench) as address:
        (tmp_path / "lab.toml").write_text(LAB.format(address))
        assert "9 passed" in pytest_in(tmp_path)
        result = testbed.run(
            testbed.load_experiment("movable-antenna", small), tmp_path / "lab.toml"
        )
    assert result.summary["link"]["stage"].endswith("Mine.py:MyStage")
    assert result.rounds["positions_m"].shape == (2, 2) and result.rounds["loss"][-1] < 2.28


def test_the_manuals_experiments_give_arrays():
    names = {}
    exec(python_blocks("python.md")[0], names)
    result = names["result"]
    assert result.rounds["weights"].shape == (20, 10) and result.rounds["events"][0] == []
    assert result.rounds["loss"][-1] == result.summary["final_loss"] < 1.5
    assert names["changed"].data.partition == "iid" and result.model["1.bias"].shape == (10,)


def test_the_manuals_vectors_are_summed_near_the_floor():
    names = {}
    exec(python_blocks("python.md")[1], names)
    assert -26.5 < names["error_db"] < -23.5
    with pytest.raises(testbed.BenchError, match="closed"):
        names["air"].sum(names["vectors"])


@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_vectors_of_any_size_are_summed_and_wrong_ones_refused(size):
    vectors = np.arange(3000).reshape(3, 1000) * size
    with testbed.open_air("ideal", devices=3, dimension=1000, snr_db=60) as air:
        np.testing.assert_allclose(air.sum(vectors) / size, vectors.sum(axis=0) / size, atol=15)
        assert np.isfinite(air.sum(vectors * 0)).all()
        for wrong in (vectors.T, vectors * 1j, vectors * np.nan):
            with pytest.raises(testbed.InputError, match="vectors"):
                air.sum(wrong)


def test_changes_are_checked_like_a_file():
    gains = {"devices": np.int64(2), "channel.path_loss_db": np.array([80.0, 90.0])}
    assert testbed.load_experiment("biased-ota", gains).channel.path_loss_db == (80, 90)
    with pytest.raises(testbed.InputError, match="did you mean 'step_size'"):
        testbed.load_experiment("biased-ota", {"learning.stepsize": 1})


def test_every_public_name_exists():
    imported = {name for name in vars(testbed.api) if not name.startswith("_")}
    tasks = testbed.Classification.__name__, testbed.Regression.__name__
    assert {*testbed.__all__} == imported - {"air", "runs", "settings"} | {"__version__", *tasks}


def toml_block(page, folder, index=0):
    (folder / "block.toml").write_text(
        re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text(), re.S)[index]
    )
    return folder / "block.toml"


def test_the_manuals_check_passes_its_scheme_and_fails_a_broken_one(tmp_path):
    assert testbed.load_experiment(toml_block("files.md", tmp_path)).devices == 20
    toml_block("ci.md", tmp_path).rename(tmp_path / "check.toml")
    (command,) = re.findall(r"- run: testbed (run .*)", (DOCS / "ci.md").read_text())
    scheme = python_blocks("extending.md")[0]
    (tmp_path / "strongest.py").write_text(scheme)
    assert cli_json(*command.split(), *IN_PROCESS, cwd=tmp_path)["scheme"].endswith(
        ":StrongestHalf"
    )
    (tmp_path / "strongest.py").write_text(scheme.replace("total, 1.0)", "20 * total, 1.0)"))
    broken = cli("run", "check.toml", "--bench", "ideal", cwd=tmp_path)
    assert broken.returncode == 1 and "max_loss" in broken.stderr


@pytest.mark.filterwarnings("ignore:Devices .* were left out")
def test_the_manuals_faults_strike(tmp_path):
    everyone = {"rounds": 9, "scheme": "vanilla", "channel.reference_loss_db": 60}
    result = testbed.run(
        testbed.load_experiment("biased-ota", everyone), toml_block("faults.md", tmp_path, -1)
    )
    assert all(result.rounds["repeats"][1:5]) and result.rounds["absent"][4] == [6]
    assert result.rounds["absent"][7] == [5, 6, 7, 8, 9]
