"""``testbed figure``, on sweeps whose results are written here, and on one that really runs."""

import csv
import re
from itertools import product

import matplotlib
import numpy as np
import pytest
from scipy import stats

from testbed.records.figure.drawing import Look, draw
from testbed.records.figure.lines import Choices, chart_of
from testbed.records.figure.points import read_points
from testbed.records.figure.wording import Wording
from testbed.records.run_folder import write_json
from testbed.records.short_names import short_names
from testbed.records.sweep_folder import SweepFolder
from tests.support import cli, cli_json, sets

STEP, POWER = "learning.step_size", "link.tx_power_dbm"
MINE = "/home/someone/papers/mine.py:Mine"
SCHEMES, STEPS = ["vanilla", MINE], [0.1, 0.001, 0.01]


def loss(scheme, seed, step=0.1, power=0):
    """The seed's part, which pairing cancels, is much larger than the scheme's."""
    return 2 + seed + step + power / 10 - (scheme == MINE) * (0.3 + 0.01 * seed**2)


def swept(path, axes, seeds=4, ending=lambda point: None):
    """``ending`` gives a point's status, if it is not to be finished."""
    combinations = product(*axes.values(), range(seeds))
    rows = [dict(zip([*axes, "seed"], values, strict=True)) for values in combinations]
    points = {str(n): {"bench": "ideal", "scheme": "vanilla"} | row for n, row in enumerate(rows)}
    folder = SweepFolder(path)
    with folder.opened(points):
        for name, point in points.items():
            status, seed, power = ending(point), point["seed"], point.get(POWER, 0)
            if status in ("failed", "infeasible"):
                folder.record(name, "no good", infeasible=status == "infeasible")
            elif not status:
                value = loss(point["scheme"], seed, point.get(STEP, 0.1), power)
                summary = {"final_loss": value, "final_accuracy": 1 / value, "snr_db": power + seed}
                folder.point(name).mkdir(parents=True)
                write_json(folder.point(name) / "summary.json", summary | {"energy_j": [1, seed]})
    return path


@pytest.fixture
def sweep(tmp_path):
    return swept(tmp_path / "sweep", {"scheme": SCHEMES, STEP: STEPS})


@pytest.fixture
def grid(tmp_path):
    return swept(tmp_path / "grid", {POWER: [0, 10], STEP: STEPS, "scheme": SCHEMES})


def drawn(path, labels=(), look=None, **choices):
    chart = chart_of(read_points(path), Choices(**choices))
    return draw(chart, Wording(chart, labels), look or Look())


def curves(figure):
    return [line for line in figure.axes[0].lines if line.get_zorder() == 3]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_table_and_the_plot_have_student_intervals_over_the_seeds(sweep, tmp_path):
    result = cli_json("figure", sweep, "--x", STEP, "--y", "loss", "--out", tmp_path / "f.pdf")
    rows = table(tmp_path / "f.csv")
    assert (result["x"], result["y"], result["warnings"]) == (STEP, "final_loss", [])
    figure = drawn(sweep, y="loss")
    means = np.concatenate([line.get_xydata() for line in curves(figure)])
    bars = np.concatenate([one.get_segments() for one in figure.axes[0].collections])
    places = product(SCHEMES, sorted(STEPS))
    for row, mean, bar, (scheme, step) in zip(rows, means, bars, places, strict=True):
        losses = [loss(scheme, seed, step) for seed in range(4)]
        ends = stats.ttest_1samp(losses, 0).confidence_interval()
        assert (row["scheme"], float(row[STEP]), row["seeds"]) == (scheme, step, "4")
        assert [float(row["ci95_low"]), float(row["ci95_high"])] == pytest.approx(ends)
        assert mean == pytest.approx([step, np.mean(losses)]) and bar[:, 1] == pytest.approx(ends)


@pytest.mark.parametrize(("columns", "points"), [(1, 252), (2, 515.52)])
def test_the_pdf_is_as_wide_as_the_columns_whatever_the_user_s_matplotlibrc(sweep, columns, points):
    with matplotlib.rc_context({"savefig.bbox": "tight", "pdf.fonttype": 3, "font.size": 20}):
        assert cli("figure", sweep, "--columns", columns).returncode == 0
    pdf = (sweep / "figure.pdf").read_bytes()
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) == pytest.approx(points)
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert cli("figure", sweep, "--columns", columns, "--force").returncode == 0
    assert (sweep / "figure.pdf").read_bytes() == pdf


def test_the_defaults_name_the_axes_and_shorten_a_user_s_scheme(sweep):
    figure = drawn(sweep)
    [axes] = figure.axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Step size", "Test accuracy")
    assert axes.get_xscale() == "log" and legend(figure) == ["vanilla", "Mine"]
    energy = drawn(sweep, y="energy")
    assert energy.axes[0].get_ylabel() == "Energy of all devices (J)"
    assert curves(energy)[0].get_ydata().tolist() == [2.5] * 3


def test_names_are_as_short_as_tells_them_apart():
    names = ["/a/x.py:Mine", "/b/x.py:Mine", "/a/y.py:Mine", "p.q:Other", "/a/h.npz", "vanilla"]
    short = ["a/x.py:Mine", "b/x.py:Mine", "y.py:Mine", "Other", "h.npz", "vanilla"]
    assert list(short_names(names).values()) == short


def test_other_settings_become_lines_or_are_fixed_and_are_never_averaged(grid):
    figure = drawn(grid, x="tx_power_dbm", y="loss")
    assert legend(figure)[2:4] == ["vanilla, step size = 0.01", "Mine, step size = 0.1"]
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_xscale()) == (
        "Transmit power (dBm)",
        "linear",
    )
    assert len({line.get_marker() for line in curves(figure)}) == 6
    fixed = drawn(grid, y="loss", lines=[POWER], where=["scheme=Mine", f"{POWER}=10,0"])
    assert legend(fixed) == ["transmit power = 10 dBm", "transmit power = 0 dBm"]
    expected = np.mean([loss(MINE, seed, 0.001, 10) for seed in range(4)])
    assert curves(fixed)[0].get_ydata()[0] == pytest.approx(expected)


def test_names_on_the_axis_are_not_joined_by_lines(tmp_path):
    figure = drawn(swept(tmp_path / "s", {"scheme": SCHEMES}), labels=["vanilla=K = 1"])
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == ["K = 1", "Mine"]
    assert curves(figure)[0].get_linestyle() == "None"


def test_the_recorded_snr_stands_in_for_the_setting_that_changes_it(grid):
    result = cli_json("figure", grid, "--x", "snr_db", "--where", "scheme=vanilla")
    assert [(row[STEP], row[POWER], row["snr_db"]) for row in result["points"]] == [
        (step, power, power + 1.5) for step in STEPS for power in (0, 10)
    ]


def test_differences_are_paired_over_the_seeds_that_both_have(tmp_path):
    def ending(point):
        return "failed" * ((point["scheme"], point["seed"]) in [("vanilla", 0), (MINE, 3)])

    path = swept(tmp_path / "s", {"scheme": SCHEMES, POWER: [0, 10]}, 5, ending)
    rows = cli_json("figure", path, "--y", "loss", "--against", "vanilla")["points"]
    for row, power in zip(rows, (0, 10), strict=True):
        theirs, ours = ([loss(one, seed, power=power) for seed in (1, 2, 4)] for one in SCHEMES)
        expected = stats.ttest_rel(ours, theirs).confidence_interval()
        assert (row["ci95_low"], row["ci95_high"]) == pytest.approx(expected)
        assert (row["line"], row["seeds"], row["status"]) == ("Mine", 3, "partial")
        assert row["skipped"] == "1 failed in the reference, 1 failed"
    [alone], (_, beside) = curves(drawn(path, against=["vanilla"])), curves(drawn(path))
    assert (alone.get_color(), alone.get_marker()) == (beside.get_color(), beside.get_marker())


@pytest.mark.parametrize("status", ["infeasible", "failed", "pending"])
def test_a_point_without_a_result_is_a_gap_a_cross_a_status_and_a_warning(tmp_path, status):
    def ending(point):
        return status * (point["scheme"] == MINE and (point[STEP] == 0.01 or point["seed"] == 0))

    path = swept(tmp_path / "s", {"scheme": SCHEMES, STEP: STEPS}, ending=ending)
    result = cli("figure", path)
    assert result.returncode == 0
    assert f"Mine at {STEP}=0.01: skipped 4 of 4 seeds (4 {status})" in result.stderr
    rows = table(path / "figure.csv")[3:]
    assert [row["status"] for row in rows] == ["partial", status, "partial"] and not rows[1]["mean"]
    figure = drawn(path)
    assert np.isnan(curves(figure)[1].get_ydata()).tolist() == [False, True, False]
    [cross] = [line for line in figure.axes[0].lines if line.get_marker() == "x"]
    assert cross.get_xdata() == [0.01] and legend(figure)[2:] == [status, "fewer seeds"]


def test_users_text_stays_text_unless_formulas_are_asked_for(tmp_path):
    path = swept(tmp_path / "s", {"name": ["=1+1", "_$\\frac$"], STEP: STEPS}, seeds=1)
    result = cli("figure", path, "--x", STEP, "--y-label", "$\\nothing$ 实验")
    assert result.returncode == 0 and "one seed gives no interval" in result.stderr
    assert "the font lacks" in result.stderr
    assert table(path / "figure.csv")[0]["line"] == "'=1+1"
    assert legend(drawn(path, x=STEP)) == ["=1+1", "_$\\frac$"]
    refused = cli("figure", path, "--x", STEP, "--math", "--force")
    assert refused.returncode == 2 and "not a formula" in refused.stderr
    figure = drawn(path, ["name=_$\\frac$=$\\eta$"], Look(math=True), x=STEP)
    assert figure.legends[0].get_texts()[1].get_parse_math()


def test_only_an_earlier_figure_is_replaced_and_only_with_force(sweep):
    assert cli("figure", sweep).returncode == 0
    assert cli("figure", sweep, "--out", sweep / "figure.png").returncode == 0
    (sweep / "paper.pdf").write_bytes(b"%PDF mine")
    before = {path: path.read_bytes() for path in sweep.iterdir() if path.is_file()}
    assert "add --force" in cli("figure", sweep, "--y", "loss").stderr
    for name in ("paper.pdf", "results.pdf"):
        result = cli("figure", sweep, "--out", sweep / name, "--force")
        assert result.returncode == 2 and "did not write it" in result.stderr
    assert before == {path: path.read_bytes() for path in sweep.iterdir() if path.is_file()}
    assert cli("figure", sweep, "--y", "loss", "--force").returncode == 0
    assert table(sweep / "figure.csv")[0]["metric"] == "final_loss"


def test_mistakes_are_named_with_their_remedy(grid, tmp_path):
    for flags, remedy in [
        ("", f"as with --x {POWER}"),
        ("--x learning.step", f"did you mean '{STEP}'"),
        ("--x step_size --y acuracy", "did you mean 'final_accuracy'"),
        ("--x step_size --lines scheme", f"add --where {POWER}=0"),
        ("--x step_size --lines step_size", "on the axis"),
        ("--x step_size --where scheme=other", "scheme=vanilla, scheme=Mine"),
        ("--x step_size --where scheme", "write it as KEY=A"),
        ("--x step_size --against vanilla --where scheme=vanilla", "nothing to compare"),
        ("--x step_size --against seed=0", "within each seed"),
        ("--x step_size --label vanilla", "VALUE=TEXT"),
        ("--x step_size --height nan", "from 1 to 10"),
        ("--x step_size --out f.docx", "ends in .pdf"),
        ("--x tx_power_dbm --x-scale log", "--x-scale linear"),
        (f"--x snr_db --where {POWER}=0", "--vary link.snr_db"),
    ]:
        result = cli("figure", grid, *flags.split(), cwd=tmp_path)
        assert result.returncode == 2 and remedy in result.stderr, flags
    assert "no sweep.json" in cli("figure", tmp_path).stderr
    begun = swept(tmp_path / "begun", {STEP: STEPS}, ending=lambda _: "pending")
    assert "no point has finished" in cli("figure", begun).stderr
    assert not list(tmp_path.rglob("*.pdf"))


def test_a_real_sweep_s_figure_and_report_agree_with_its_table(tmp_path):
    flags = ["--vary", "scheme=vanilla,zero-bias", "--vary", "link.snr_db=0,20", "--seeds", 2]
    flags += ["--bench", "ideal", "--workers", 1, *sets("rounds=2", "devices=3")]
    cli_json("sweep", "biased-ota", *flags, "--out", tmp_path)
    rows = table(tmp_path / "results.csv")

    def errors_db(scheme, snr_db):
        own = (r for r in rows if (r["scheme"], float(r["snr_db"])) == (scheme, snr_db))
        return [float(row["aggregation_nmse_db"]) for row in own]

    flags = "--x", "snr_db", "--y", "aggregation_nmse_db", "--against", "vanilla"
    points = cli_json("figure", tmp_path, *flags)["points"]
    pairs = cli_json("report", tmp_path, "--out", tmp_path / "r.html")["comparisons"]
    for point, pair, snr_db in zip(points, pairs, (0, 20), strict=True):
        test = stats.ttest_rel(errors_db("zero-bias", snr_db), errors_db("vanilla", snr_db))
        expected = pytest.approx(test.confidence_interval(), abs=1e-4)
        assert (point["ci95_low"], point["ci95_high"]) == expected
        assert tuple(pair["differences"]["aggregation_nmse_db"]["ci95"]) == expected


def test_each_scheme_is_drawn_and_paired_at_a_setting_of_its_own(grid, tmp_path):
    own = ["--where", "vanilla:step_size=0.1", "--where", "Mine:step_size=0.01"]
    drawn = cli_json("figure", grid, *own, "--y", "loss", "--against", "vanilla")
    gains = [loss(MINE, seed, 0.01) - loss("vanilla", seed, 0.1) for seed in range(4)]
    ends = stats.ttest_1samp(gains, 0).confidence_interval()
    assert drawn["x"] == POWER and len(drawn["points"]) == 2
    for row in drawn["points"]:
        assert row[STEP] == 0.01 and [row["ci95_low"], row["ci95_high"]] == pytest.approx(ends)
    bars = cli_json("figure", grid, *own, "--where", f"{POWER}=0", "--out", tmp_path / "b.pdf")
    assert [row[STEP] for row in bars["points"]] == [0.1, 0.01]
    assert "add --where Mine:" in cli("figure", grid, *own[:2]).stderr
    assert "one value" in cli("figure", grid, *own, "--where", "Mine:step_size=0.1").stderr


def test_the_lines_intervals_stand_apart(sweep):
    figure = drawn(sweep, y="loss")
    figure.draw_without_rendering()
    bars = figure.axes[0].collections
    first, second = (one.get_transform().transform(one.get_segments()[0])[0, 0] for one in bars)
    assert (second - first) * 72 / figure.dpi == pytest.approx(2.5)
