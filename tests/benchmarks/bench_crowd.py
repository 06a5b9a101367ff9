"""1,000 devices on ``sim`` with the usual 1,024 descriptors, beside 10 and 100."""

import resource

import numpy as np
import psutil
import pytest

from testbed.core.units import db, from_db
from testbed.experiment.run import run_experiment
from tests.support import bench, experiment

ROUNDS = 6


@pytest.fixture(autouse=True)
def usual_descriptors():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def measured(folder, devices, processes=1):
    """CPU time and memory are those of all the run's processes."""
    own, rows = psutil.Process(), []
    earlier_s = sum(own.cpu_times()[:2])

    def on_round(record):
        family = [own, *own.children(recursive=True)]
        cpu_s = sum(sum(process.cpu_times()[:2]) for process in family) - earlier_s
        megabytes = sum(process.memory_info().rss for process in family) / 1e6
        rows.append((cpu_s, megabytes, from_db(record["channel_nmse_db"])))

    crowd = experiment(f"{devices=}", f"rounds={ROUNDS}", "data.samples_per_device=3")
    out = folder / f"{devices}-{processes}"
    summary = run_experiment(crowd, bench(f"control.{processes=}"), out, on_round)
    cpu_s, megabytes, errors = np.transpose(rows)
    round_s, error_db = np.diff(cpu_s).mean(), db(errors.mean())
    print(
        f"\n{devices} devices in {processes}: CPU {cpu_s[0] - round_s:.0f} s to start and "
        f"{round_s:.2f} s a round, {megabytes.max():.0f} MB, channel error {error_db:.1f} dB, "
        f"airtime {summary['airtime_s'] / ROUNDS:.3f} s, {summary['repeated_shots']} repeats"
    )
    return {"round_s": round_s, "error_db": error_db, "sha256": summary["model_sha256"]}


def test_1000_devices_add_as_well_as_100_at_25_times_the_cost_at_most(tmp_path):
    """Every device's burst holds the check symbols of all, so part of the cost is quadratic."""
    few, more, crowd = (measured(tmp_path, devices) for devices in (10, 100, 1000))
    assert crowd["error_db"] < min(few["error_db"], more["error_db"]) + 1
    assert measured(tmp_path, 1000, processes=4)["sha256"] == crowd["sha256"]
    assert crowd["round_s"] <= 25 * more["round_s"]
