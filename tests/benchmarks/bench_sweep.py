"""Two workers against one, in wall time with start-up included. It needs two idle cores."""

import time
from contextlib import ExitStack

import pytest

from testbed.experiment.sweep.grid import plan_points
from testbed.experiment.sweep.running import run_sweep
from tests.dask_cluster import dask_cluster

SEEDS = 4
ROUNDS = 600


@pytest.mark.parametrize("where", ["local", "dask"])
def test_two_workers_are_1_6_times_as_fast_as_one(where, tmp_path):
    vary = ["scheme=zero-bias,vanilla"]
    points = plan_points("biased-ota", "ideal", [f"rounds={ROUNDS}"], vary, SEEDS)
    seconds, tables = [], []
    for count in (1, 2):
        with ExitStack() as stack:
            options = {"workers": count}
            if where == "dask":
                client, start = stack.enter_context(dask_cluster(tmp_path / f"dask-{count}"))
                start(count)
                options = {"scheduler": client.scheduler.address}
            started = time.monotonic()
            tables.append(run_sweep(points, tmp_path / str(count), lambda *_: None, **options))
            seconds.append(time.monotonic() - started)
    one, two = seconds
    print(f"\n{len(points)} points, {where}: {one:.1f} s, then {two:.1f} s, {one / two:.2f} times")
    assert tables[0] == tables[1] and {row["status"] for row in tables[0]} == {"finished"}
    assert one / two >= 1.6
