"""``reproduce movable-antenna``, at a size that takes seconds."""

import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from testbed.cli import app
from testbed.core.errors import InputError
from testbed.experiment.reproduce import movable_antenna
from testbed.experiment.reproduce.movable_antenna import _at_paper_size
from testbed.experiment.reproduce.movable_antenna.study import Results, Study
from testbed.experiment.reproduce.movable_antenna.verdicts import judge
from testbed.experiment.run import run_experiment
from tests.support import bench, experiment, rounds_of, sets

TINY = (
    "devices=4",
    "rounds=2",
    "array.antennas=2",
    "array.effort=0.02",
    "data.samples_per_device=20",
)


def small(*settings):
    return experiment(*settings, base="movable-antenna")


def test_it_writes_the_figures_and_tables_and_does_without_cvxpy(tmp_path, monkeypatch):
    monkeypatch.setattr(movable_antenna, "find_spec", lambda _: None)
    arguments = ["reproduce", "movable-antenna", "--quick", "--out", str(tmp_path / "out")]
    shown = CliRunner().invoke(app, [*arguments, *sets(*TINY)], catch_exceptions=False)
    claims = json.loads((tmp_path / "out" / "claims.json").read_text())
    assert len(claims) == 16 and "pip install '.[dc]'" in shown.stderr
    assert not any(claim["holds"] for claim in claims if "cvxpy" in str(claim["measured"]))
    assert (claims[1]["holds"], claims[1]["verdict"]) == (None, "not measured")
    unmeasured = sum(claim["holds"] is None for claim in claims)
    assert shown.stdout.count("NOT MEASURED") == unmeasured
    assert f"of {16 - unmeasured} claims hold, and {unmeasured} more could not" in shown.stdout
    assert len(list((tmp_path / "out").glob("figure[3-6]-*.png"))) == 4
    with (tmp_path / "out" / "final.csv").open() as file:
        rows = {(row["budget"], row["solver"]): row for row in csv.DictReader(file)}
    assert float(rows["printed", "select-all"]["selected"]) == 4
    assert float(rows["audible", "default"]["accuracy"]) > float(
        rows["printed", "default"]["accuracy"]
    )


def test_the_study_trains_as_a_plain_run_does(tmp_path):
    noisy = small(*TINY, "link.noise_psd_dbm_per_hz=-110", "data.size_spread=0.5")
    run_experiment(noisy, bench(base="ideal"), tmp_path / "run", lambda _: None)
    table = Study(noisy, {"other": -80.0, "same": -110.0}, ["default"])._train(noisy.seed)
    plain = [
        [line["accuracy"], line["selected"], line["r"]] for line in rounds_of(tmp_path / "run")
    ]
    np.testing.assert_allclose(table[:, [0, 2, 3], 1], plain, atol=1e-3)


def test_only_sizes_that_were_left_alone_grow_to_the_papers():
    printed = experiment(base="movable-antenna-printed")
    grown = _at_paper_size(small("data.source=download"), small(), printed, False)
    assert (grown.devices, grown.data.samples_per_device, grown.array.antennas) == (100, 270, 8)
    kept = _at_paper_size(small(*TINY), small(), printed, False)
    assert (kept.devices, kept.data.samples_per_device, kept.array.antennas) == (4, 20, 2)


def test_what_cannot_be_reproduced_is_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match=r"array\.movable = false"):
        movable_antenna.reproduce(small("array.movable=false"), tmp_path / "out", True, print)
    unbound = {"learning": small().learning.model_copy(update={"gradient_bound": None})}
    with pytest.raises(InputError, match=r"--set learning\.gradient_bound"):
        movable_antenna.reproduce(small().model_copy(update=unbound), tmp_path / "out", True, print)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("spread", "holds", "without_dc"), [(0.01, True, None), (0.2, False, False)]
)
def test_a_comparison_holds_only_beyond_its_interval(spread, holds, without_dc):
    methods = ["pdd", "select-all", "fpa", "rma", "aps", "mrt"]
    level = dict.fromkeys(("accuracy", "test_loss", "selected"), np.full((1, 4), 0.5))
    ahead = level | {"accuracy": 0.6 + spread * np.array([[1, -1, 1, -1]])}
    curves = {("printed", name): ahead if name == "pdd" else level for name in methods}
    results = Results(small(), {"printed": -80.0}, methods, curves, {}, np.array([20, 50]))
    claims = judge(results, "it needs cvxpy")
    assert [claim.holds for claim in claims] == [False, None, without_dc, *[False] * 4, holds]
    assert "20 to 50 images each" in claims[0].claim
