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
    assert len(claims) == 24 and "pip install '.[dc]'" in shown.stderr
    assert not any(claim["holds"] for claim in claims if "cvxpy" in str(claim["measured"]))
    assert (claims[1]["holds"], claims[1]["verdict"]) == (None, "not measured")
    unmeasured = sum(claim["holds"] is None for claim in claims)
    assert shown.stdout.count("NOT MEASURED") == unmeasured
    assert f"of {24 - unmeasured} claims hold, and {unmeasured} more could not" in shown.stdout
    assert len(list((tmp_path / "out").glob("figure[3-6]-*.png"))) == 4
    with (tmp_path / "out" / "final.csv").open() as file:
        rows = {(row["budget"], row["solver"]): row for row in csv.DictReader(file)}
    assert float(rows["printed", "select-all"]["selected"]) == 4
    assert float(rows["audible", "default"]["accuracy"]) > float(
        rows["printed", "default"]["accuracy"]
    )
    assert {budget for budget, _ in rows} == {"printed", "audible"}
    for budget, part in (("printed", claims[:8]), ("audible", claims[8:16])):
        assert all(claim["claim"].startswith(f"At the {budget} link budget") for claim in part)
        assert not any("noise_dbm" in claim for claim in part)
    _check_the_sweep(tmp_path / "out", claims, rows, shown.stdout)


def _check_the_sweep(out, claims, final, printed):
    """Where it meets a link budget it says what that says, and its tables agree with each other."""
    means, draws, cells = (
        list(csv.DictReader((out / f"noise{end}.csv").read_text().splitlines()))
        for end in ("", "-draws", "-claims")
    )
    assert (out / "noise.png").stat().st_size and (out / "noise.pdf").stat().st_size
    ours = {float(row["noise_dbm"]): row for row in means if row["solver"] == "pdd"}
    assert list(ours) == [-94, -40, -30, -20]
    assert ours[-20]["test_loss_ci95"] == final["printed", "pdd"]["test_loss_ci95"]
    assert ours[-94]["accuracy"] == final["audible", "pdd"]["accuracy"]
    r = [float(row["geometric_mean_r"]) for row in means if row["solver"] == "select-all"]
    np.testing.assert_allclose(10 * np.log10(r[1:]) - 10 * np.log10(r[0]), [54, 64, 74], atol=1)
    each = [row for row in draws if (row["noise_dbm"], row["solver"]) == ("-30", "pdd")]
    assert len(each) == 3
    mean = np.mean([float(row["accuracy"]) for row in each])
    assert mean == pytest.approx(float(ours[-30]["accuracy"]))
    assert cells[-1]["measured"] == claims[7]["measured"].replace(";", ",")
    for index, swept in enumerate(claims[16:]):
        assert -20 in swept["noise_dbm"][claims[index]["verdict"]]
        assert -94 in swept["noise_dbm"][claims[8 + index]["verdict"]]
        assert f"measured: {swept['measured']}" in printed
        for cell in cells[4 * index : 4 * index + 4]:
            assert float(cell["noise_dbm"]) in swept["noise_dbm"][cell["verdict"]]


def test_the_study_trains_as_a_plain_run_does(tmp_path):
    noisy = small(*TINY, "link.noise_psd_dbm_per_hz=-110", "data.size_spread=0.5")
    run_experiment(noisy, bench(base="ideal"), tmp_path / "run", lambda _: None)
    levels = {"other": -80.0, "same": -110.0, "third": -90.0, "fourth": -100.0, "again": -110.0}
    table = Study(noisy, levels, ["default"])._train(noisy.seed)
    plain = [
        [line["accuracy"], line["selected"], line["r"]] for line in rounds_of(tmp_path / "run")
    ]
    assert table.shape[-1] == len(levels) + 1 and not table[:, 3, -1].any()
    for same in (1, 4):
        np.testing.assert_allclose(table[:, [0, 2, 3], same], plain, atol=1e-3)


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
