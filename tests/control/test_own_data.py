"""A run's record says what its nodes trained on, and a sweep obeys ``testbed stop``."""

import hashlib
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import testbed
from testbed.experiment.sweep.grid import plan_points
from testbed.experiment.sweep.running import run_sweep
from tests.control.rig import endpoint, manual, running
from tests.drivers.waiting import eventually
from tests.support import COMMAND, bench, cli, experiment


def test_the_record_has_the_nodes_data_and_no_audit_unless_one_is_needed(tmp_path):
    files = {
        "train-images-idx3-ubyte": b"\0\0\x08\x03"
        + np.array([7, 28, 28], ">u4").tobytes()
        + bytes(range(196)) * 28,
        "train-labels-idx1-ubyte": b"\0\0\x08\x01\0\0\0\x07" + bytes(range(7)),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "e.toml").write_text("rounds = 2\ndevices = 1\ndata.partition = 'local'")
    control, mine = manual("devices-0"), str(tmp_path / "e.toml")
    carrier = bench().model_copy(update={"control": control})
    node = ["node", "devices-0", "--controller", endpoint(control), "--data-folder", tmp_path]
    with running([*COMMAND, *node, "--stay"], stderr=subprocess.DEVNULL):
        with pytest.warns(RuntimeWarning, match="kept its gradients to itself"):
            summary = testbed.run(mine, carrier).summary
        with pytest.raises(testbed.BenchError, match=r"error-free needs them.*--allow-gradients"):
            testbed.run(experiment("scheme=error-free", base=mine), carrier)
    data = summary["data"]
    assert summary["aggregation_nmse_db"] is None and data["nodes_have_own_data"]
    assert (data["train_images"], data["sample_counts"]) == (7, [7])
    for name, content in files.items():
        assert data["sha256"][name] == hashlib.sha256(content).hexdigest()


def test_a_sweep_that_is_stopped_starts_no_further_point(tmp_path):
    (mine := tmp_path / "bench.toml").write_text("base = 'sim'")
    points = plan_points("biased-ota", str(mine), ["devices=2", "rounds=99999"], (), 2)
    with ThreadPoolExecutor(1) as pool:
        sweeping = pool.submit(run_sweep, points, tmp_path / "out", lambda *_: None, workers=1)
        eventually(lambda: list(tmp_path.glob("out/points/*/checkpoint*")) or sweeping.done(), 200)
        assert cli("stop", "--bench", mine).returncode == 0
        with pytest.raises(testbed.BenchError, match="the sweep was stopped"):
            sweeping.result(100)
    (point,) = tmp_path.glob("out/points/*")
    assert not (point / "error.txt").exists()
