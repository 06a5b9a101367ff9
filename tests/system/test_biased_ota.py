"""``testbed design prescalers`` and ``testbed reproduce biased-ota``."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from testbed import plugins
from testbed.cli import app
from testbed.core.errors import BenchError, InputError
from testbed.experiment.fast_path import open_trial_setup
from testbed.experiment.reproduce import biased_ota
from testbed.experiment.reproduce.biased_ota.comparison import SCHEMES, Curve, Effort, compare
from tests.support import bench, cli_json, experiment, sets

CASE = Path(__file__).parents[1] / "reference" / "prescalers" / "noise-limited.json"
SMALL = Effort(2, 3, 1, 2, accuracy_tests=3, bound_rounds=10, sim_rounds=2, rounds=12)


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def designed(*arguments):
    return json.loads(invoke("design", "prescalers", *arguments, "--json").stdout)


def test_a_case_file_gives_the_reference_design():
    found = cli_json("design", "prescalers", CASE, "--scheme", "Zero-Bias")
    expected = json.loads(CASE.read_text())["expected"]["zero-bias"]
    np.testing.assert_allclose(found["gamma"], expected["gamma"], rtol=1e-6)


def test_a_calibration_gives_the_path_gains(tmp_path):
    report = tmp_path / "calibration.json"
    report.write_text(json.dumps({"path_gains_db": [-100, -120]}), encoding="utf-8-sig")
    arguments = "biased-ota", "--scheme", "min-variance", "--calibration", report
    found = designed(*arguments, *sets("devices=2"))
    np.testing.assert_allclose(found["participation"], [10 / 11, 1 / 11])
    with pytest.raises(InputError, match="has 2 values but the experiment has 10"):
        designed(*arguments)


def test_the_step_size_condition_is_checked():
    found = designed("biased-ota")
    assert found["step_size_ok"]
    assert found["largest_step_size"] == pytest.approx(2 / (0.01 + found["reweighted_smoothness"]))
    warned = invoke("design", "prescalers", "biased-ota", *sets("learning.step_size=0.1"))
    assert "the bound holds only up to" in warned.stderr


@pytest.mark.parametrize(
    ("change", "scheme", "message"),
    [
        ({"path_gains": []}, "optimized", "path_gains has 0 values"),
        ({"path_gains": [1e-9, -90]}, "optimized", r"path_gains\[1\] must be greater"),
        ({"mu": float("nan")}, "optimized", "mu must be"),
        ({}, "bb-interior", "no fixed pre-scalers"),
    ],
)
def test_a_bad_case_is_named(change, scheme, message, tmp_path):
    (tmp_path / "case.json").write_text(json.dumps(json.loads(CASE.read_text()) | change))
    with pytest.raises(InputError, match=message):
        designed(tmp_path / "case.json", "--scheme", scheme)


def test_the_bound_refuses_a_task_that_is_not_convex(tmp_path):
    arguments = "--bench", "ideal", "--scheme", "optimized", "--out", tmp_path / "out"
    with pytest.raises(InputError, match="only for softmax regression"):
        invoke("run", "biased-ota", *arguments, *sets("learning.model=cnn"))
    assert not (tmp_path / "out").exists()


def test_a_curve_crosses_between_its_points():
    curve = Curve(np.array([0, 10, 100]), np.array([3.0, 2.0, 1.0]))
    assert (curve.final, curve.rounds_to(0.9)) == (1, np.inf)
    assert curve.rounds_to(1.5) == pytest.approx(55)
    assert replace(curve, average=-curve.average).rounds_to(-2.5, rising=True) == pytest.approx(5)


def test_both_proposed_schemes_need_at_most_half_of_vanillas_airtime():
    with open_trial_setup(experiment(), bench(base="ideal")) as setup:
        result = compare(setup, replace(biased_ota.QUICK, accuracy_tests=2))
    for name in ("min-variance", "zero-bias"):
        assert max(result.airtime_share(name, "mean"), result.airtime_share(name, "median")) <= 0.5
    assert result.step_sizes[0] < result.outcomes["vanilla"].step_size < result.step_sizes[-1]


def test_a_reproduction_writes_its_figures_tables_and_claims(tmp_path, monkeypatch):
    monkeypatch.setattr(biased_ota, "QUICK", SMALL)
    shown = invoke("reproduce", "biased-ota-printed", "--quick", "--out", tmp_path, "--json")
    claims = json.loads((tmp_path / "claims.json").read_text())
    assert claims == json.loads(shown.stdout)["claims"]
    assert all(claim.keys() >= {"claim", "paper", "measured", "holds"} for claim in claims)
    assert {claim["holds"] for claim in claims} == {True, False}
    assert {claim["claim"][:8] for claim in claims} == {"At 40 dB", "At 80 dB"}
    for name in ("comparison-40db", "comparison-80db", "deployments", "bound", "sim"):
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / f"{name}.pdf").read_bytes().startswith(b"%PDF")

    def table(name):
        return list(csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines()))

    assert len(table("loss-80db")) == len(SCHEMES) * 13
    assert len({(row["reference_loss_db"], row["seed"]) for row in table("deployments")}) == 4
    for row in table("sim")[1::3]:
        assert float(row["loss"]) == pytest.approx(float(row["ideal_loss"]), rel=0.1)
        assert float(row["airtime_s"]) > float(row["ideal_airtime_s"])
    with pytest.raises(InputError, match="is in use"):
        invoke("reproduce", "biased-ota", "--out", tmp_path)


def test_claims_on_a_sim_that_fails_are_not_measured(tmp_path, monkeypatch):
    def load(*key, load=plugins.load):
        if key == ("backends", "sim"):
            raise BenchError("the medium did not start")
        return load(*key)

    monkeypatch.setattr(plugins, "load", load)
    monkeypatch.setattr(biased_ota, "QUICK", replace(SMALL, deployments=1, rounds=2))
    monkeypatch.setattr(biased_ota.output, "save_figure", lambda *_: None)
    shown = invoke("reproduce", "biased-ota", "--quick", "--out", tmp_path, "--json")
    claims, counts = map(json.loads(shown.stdout).get, ("claims", "counts"))
    assert [claim["holds"] for claim in claims[-2:]] == [None, None]
    assert "the medium did not start" in claims[-1]["measured"] and counts["not measured"] == 2
    assert counts["fails"] == sum(claim["holds"] is False for claim in claims)


@pytest.mark.parametrize(
    "setting", ["learning.model=mlp", "learning.regularization=0", "bench.clock=free"]
)
def test_a_refused_reproduction_leaves_no_folder(setting, tmp_path):
    with pytest.raises(InputError):
        invoke("reproduce", "biased-ota", "--out", tmp_path / "out", *sets(setting))
    assert not (tmp_path / "out").exists()
