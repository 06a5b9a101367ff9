import json

import pytest

from testbed.core.errors import InputError
from testbed.experiment.sweep.grid import Impossible, plan_points
from testbed.experiment.sweep.running import run_sweep
from testbed.records.sweep_folder import status_of, why_infeasible
from tests.dask_cluster import dask_cluster
from tests.support import cli, sets
from tests.system.test_sweep import ignore, planned, table

SMALL = ["rounds=2", "devices=3", "data.samples_per_device=4"]
ON_SIM = [*SMALL, "bench.control.processes=0"]
# It gives up in the round that it is told.
GIVES_UP = """
from testbed.core.errors import InfeasibleLink
from testbed.schemes.full_inversion import vanilla

class Scheme:
    transport = "coherent"

    def __init__(self, link, last=0):
        self.inner, self.last = vanilla(link), last

    def plan(self, knowledge):
        if knowledge.round > self.last:
            raise InfeasibleLink("no more")
        return self.inner.plan(knowledge)
"""


def test_a_grid_with_an_impossible_combination_runs_the_rest_and_can_be_extended(tmp_path):
    flags = ["sweep", "biased-ota", "--bench", "ideal", *sets(*SMALL), "--workers", 1]
    flags += ["--vary", "array.antennas=2,4", "--vary", "array.region_wavelengths=1,2"]
    first = cli(*flags, "--out", tmp_path)
    assert first.returncode == 0 and "Skipped as infeasible: 1 of 4" in first.stdout
    *ran, skipped = before = table(tmp_path)
    assert [row["status"] for row in before] == ["finished"] * 3 + ["infeasible"]
    assert list(skipped) == list(ran[0]) and skipped["scheme"] == "zero-bias"
    assert (skipped["array.antennas"], skipped["array.region_wavelengths"]) == ("4", "1")
    assert "leaves no room" in skipped["error"]
    assert why_infeasible(tmp_path / skipped["folder"]) == skipped["error"]
    again = cli(*flags, "--seeds", 2, "--json", "--out", tmp_path)
    counts = json.loads(again.stdout)
    assert (again.returncode, counts["finished"], counts["infeasible"]) == (0, 6, 2)
    assert table(tmp_path)[:4] == before and not (tmp_path / "attempts").exists()
    assert cli("report", tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("vary", "impossible"),
    [
        (["array.antennas=4,32"], [{"array.antennas": 32}]),
        (
            ["devices=2,3", "channel.distances_m=[5, 9],[5, 7, 9]"],
            [
                {"devices": 2, "channel.distances_m": "[5, 7, 9]"},
                {"devices": 3, "channel.distances_m": "[5, 9]"},
            ],
        ),
        (
            ["link.server_antennas=2,4", "array.antennas=2,4"],
            [
                {"link.server_antennas": 2, "array.antennas": 4},
                {"link.server_antennas": 4, "array.antennas": 2},
            ],
        ),
    ],
)
def test_values_that_are_wrong_only_together_are_marked(vary, impossible):
    assert [one.varied for one in planned(*vary) if isinstance(one, Impossible)] == impossible


@pytest.mark.parametrize(
    ("vary", "reason"),
    [
        (["array.antennas=32,4", "scheme=vanilla,zero-bais"], "did you mean 'zero-bias'"),
        (["array.antennas=32,4", "array.pahts=1,2"], "did you mean 'paths'"),
        (["array.antennas=4,1000"], "array.antennas must be"),
        (["array.antennas=32,64"], "no point of the sweep is feasible.*no room"),
        (["array.antennas=4,32,32"], "mean the same"),
    ],
)
def test_a_mistake_is_still_refused_before_anything_runs(vary, reason):
    with pytest.raises(InputError, match=reason):
        planned(*vary)


def test_a_link_that_the_bench_refuses_is_infeasible_until_it_is_forced(tmp_path):
    settings = [*ON_SIM, "bench.simulation.loop_latency_s=0.3"]
    vary = "link.snr_db=-40,20", "bench=sim,sim-pluto"
    points = planned(*vary, settings=settings)
    weak, _, good, drifting = rows = run_sweep(points, tmp_path, ignore, workers=1)
    assert [row["status"] for row in rows] == ["infeasible", "infeasible", "finished", "infeasible"]
    assert "raise link.snr_db" in weak["error"] and "coherent sum" in drifting["error"]
    assert (weak["snr_db"], good["snr_db"]) == (-40, 20)
    rows = run_sweep(points, tmp_path, ignore, workers=1, force=True)
    assert rows[0] == weak and rows[3]["status"] != "infeasible"
    assert not (tmp_path / "attempts").exists()


def test_a_design_that_gives_up_is_infeasible_only_before_the_first_round_also_on_dask(tmp_path):
    (tmp_path / "own.py").write_text(GIVES_UP)
    settings = [*SMALL, f"scheme={tmp_path / 'own.py'}:Scheme"]
    points = planned("scheme_options.last=0,1,2", settings=settings)
    run_sweep(points, tmp_path / "local", ignore, workers=1)
    with dask_cluster(tmp_path / "workers") as (client, start):
        start(1)
        run_sweep(points, tmp_path / "dask", ignore, scheduler=client.scheduler.address)
    rows = table(tmp_path / "dask")
    statuses = [status_of(tmp_path / "dask" / row["folder"]) for row in rows]
    assert statuses == ["infeasible", "failed", "finished"] and rows == table(tmp_path / "local")


def test_a_sweep_whose_every_point_turns_out_infeasible_is_bad_input(tmp_path):
    flags = "--bench", "ideal", "--vary", "data.samples_per_device=5000,6000", "--workers", 1
    result = cli("sweep", "biased-ota", *flags, "--out", tmp_path)
    assert result.returncode == 2 and "no point of the sweep is feasible" in result.stderr
    assert [row["status"] for row in table(tmp_path)] == ["infeasible"] * 2


def test_a_point_s_folder_keeps_the_sign_of_its_value():
    points = plan_points("biased-ota", "ideal", [], ["link.snr_db=-10,10"], None)
    assert [point.name.partition("-seed")[0] for point in points] == ["minus10", "10"]


@pytest.mark.parametrize(
    ("vary", "words"),
    [
        (["link.snr_db=0:10:30"], "list the values with commas"),
        (["scheme=cotaf,vanilla", "scheme_options.cutof=0.1,0.2"], "takes cutoff"),
    ],
)
def test_a_mistyped_axis_gets_its_remedy(vary, words):
    with pytest.raises(InputError, match=words):
        plan_points("biased-ota", "ideal", [], vary, None)
