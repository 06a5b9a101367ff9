"""``testbed run`` as a user runs it."""

import hashlib
import json
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from safetensors.numpy import load_file

from testbed.experiment.run import run_experiment
from testbed.net.membership import Membership
from testbed.records.run_folder import RunFolder
from testbed.records.run_plot import plot_run
from tests.support import (
    COMMAND,
    bench,
    channel_excess_db,
    children_of,
    cli,
    cli_json,
    experiment,
    rounds_of,
    sets,
)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    result = cli("run", "biased-ota", cwd=folder, process=True)
    assert result.returncode == 0, result.stderr
    plot = folder / result.stdout.splitlines()[-1].removeprefix("Plot: ")
    assert plot.read_bytes().startswith(b"\x89PNG")
    return plot.parent


def test_sim_learns_as_ideal_does(demo, tmp_path):
    ideal = run_experiment(experiment(), bench(base="ideal"), tmp_path, lambda _: None)
    summary = json.loads((demo / "summary.json").read_text())
    assert summary["rounds"] == 200 and summary["final_accuracy"] > 0.7
    assert summary["final_accuracy"] == pytest.approx(ideal["final_accuracy"], abs=0.02)
    assert summary["aggregation_nmse_db"] == pytest.approx(ideal["aggregation_nmse_db"], abs=1)
    assert 0 < channel_excess_db(demo, tmp_path) < 1
    sent, same = ([np.sign(r["weights"]) for r in rounds_of(run)] for run in (demo, tmp_path))
    assert np.mean(np.equal(sent, same)) > 0.97, "both benches draw the same fades"
    assert ideal["airtime_s"] == pytest.approx(200 * 7850e-6)
    assert summary["airtime_s"] > 200 * (7850 / 192 + 7) * 288e-6, "pilots take airtime"
    assert summary["airtime_s"] < 2 * ideal["airtime_s"]


def test_the_folder_holds_the_whole_run(demo):
    summary = json.loads((demo / "summary.json").read_text())
    assert [line["round"] for line in rounds_of(demo)] == list(range(1, 201))
    assert rounds_of(demo)[-1]["loss"] == summary["final_loss"]
    assert (summary["format_version"], summary["data"]["source"]) == (1, "sample")
    assert summary["link"]["overlapping_radios"] == 10 and "torch" in summary["versions"]
    assumed = summary["assumptions"]
    assert (assumed["rician_k"], len(assumed["distances_m"])) == (0, 10)
    model = load_file(demo / "model.safetensors")
    flat = model["1.weight"].tobytes() + model["1.bias"].tobytes()
    assert hashlib.sha256(flat).hexdigest() == summary["model_sha256"]


def test_one_seed_gives_one_model_however_the_devices_are_spread(tmp_path):
    common, ranged = ["rounds=4", "link.values_per_symbol=2"], bench("timing=ranged")
    first, other = (
        run_experiment(experiment(*common, f"seed={seed}"), ranged, tmp_path / name, lambda _: None)
        for seed, name in enumerate(["one", "other"])
    )
    files = [tmp_path / "one" / "experiment.toml", "--bench", tmp_path / "one" / "bench.toml"]
    spread = cli_json("run", *files, "--seed", 1, "--processes", 2, "--out", tmp_path / "two")
    assert first["model_sha256"] != spread["model_sha256"] == other["model_sha256"]


def test_error_free_is_the_same_on_every_bench(tmp_path):
    chosen = experiment("scheme=error-free", "rounds=3")
    results = [
        run_experiment(chosen, bench("audit=false", base=name), tmp_path / name, lambda _: None)
        for name in ("sim", "ideal")
    ]
    assert results[0]["model_sha256"] == results[1]["model_sha256"]


@pytest.mark.parametrize("audit", [False, True])
def test_only_an_audit_brings_gradients_to_the_controller(audit, tmp_path, monkeypatch):
    messages = []
    take = Membership._take_reply

    def counting(self, member, packet):
        if member.name == "devices-0":
            messages.append(b"".join(packet.frames))
        take(self, member, packet)

    monkeypatch.setattr(Membership, "_take_reply", counting)
    chosen = bench(f"audit={str(audit).lower()}", "control.processes=1")
    summary = run_experiment(experiment("rounds=3"), chosen, tmp_path, lambda _: None)
    # No message has even a byte for each entry, and ten devices in three rounds say less in all
    # than one gradient holds.
    assert (max(map(len, messages)) > 7850) == audit
    assert (sum(map(len, messages)) > 4 * 7850) == audit
    assert (summary["aggregation_nmse_db"] is not None) == audit


def test_nodes_started_by_hand_serve_a_run(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    join = ["--controller", f"tcp://127.0.0.1:{port}"]
    manual = sets(f"bench.control.port={port}", "bench.control.manual_nodes=['server']")
    run = [*COMMAND, "run", "biased-ota", "--rounds", "2", "--out", tmp_path, *manual]
    with subprocess.Popen(run) as controller:
        stranger = cli("node", "devices-7", *join, process=True)
        assert stranger.returncode == 1 and "no node 'devices-7'" in stranger.stderr
        assert cli("node", "server", *join, process=True).returncode == 0
    assert controller.returncode == 0 and len(rounds_of(tmp_path)) == 2


@pytest.mark.parametrize(
    ("victim", "ending", "status"),
    [
        ("", signal.SIGINT, 130),
        ("", signal.SIGKILL, -9),
        ("sim_backend.service", signal.SIGKILL, 1),
    ],
)
def test_no_process_outlives_a_run(victim, ending, status, tmp_path):
    run = [*COMMAND, "run", "biased-ota", "--rounds", "99999", "--out", tmp_path]
    with subprocess.Popen(run, stderr=subprocess.PIPE, text=True) as controller:
        while controller.poll() is None and not (tmp_path / "checkpoint.safetensors").exists():
            time.sleep(0.05)
        children = children_of(controller)
        assert len(children) == 3
        target = next((c for c in children if victim and victim in c.cmdline()), controller)
        target.send_signal(ending)
        # The pipe closes only when the children, who share it, have gone too.
        errors = controller.communicate(timeout=120)[1]
    assert "Traceback" not in errors
    assert (f"testbed resume {tmp_path}" in errors) == (status != -9)
    assert controller.returncode == status


def test_a_run_is_plotted_whatever_it_did_not_measure(tmp_path):
    folder = RunFolder(tmp_path)
    records = [{"round": k, "loss": None, "aggregation_nmse_db": None} for k in (1, 2)]
    records[1] |= {"loss": 1e30, "loss_ci95": [0, 2e30], "accuracy": 0.1}
    (tmp_path / "rounds.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in records))
    plot_run(folder, "$\\x$ 实验", {"participation": [0.0, 1.0]})
    assert folder.plot_path.read_bytes().startswith(b"\x89PNG")


def test_help_does_not_import_torch():
    arguments = [sys.executable, "-X", "importtime", "-m", "testbed", "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "link-test" in result.stdout and "typer" in result.stderr
    assert "torch" not in result.stderr
