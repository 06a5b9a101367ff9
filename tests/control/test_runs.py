"""Whole runs in which nodes are killed and frozen, or which are stopped."""

import subprocess

import psutil
import pytest
from typer.testing import CliRunner

from sim_backend.emulators.rack import serve
from testbed.cli import app
from testbed.core.config.control import DEFAULT_LEASE_S
from testbed.core.config.writing import commented_toml
from testbed.core.errors import BenchError
from testbed.core.radio import RadioSettings
from testbed.drivers.opening import open_radio
from testbed.experiment.run import run_experiment
from testbed.net.stopping import local_runs
from tests.control.rig import running
from tests.control.silence import seconds_to_silence, silent
from tests.drivers.waiting import ended, eventually
from tests.support import COMMAND, bench, children_of, experiment, rounds_of, sets


def stop(*arguments):
    return CliRunner().invoke(app, ["stop", *map(str, arguments)], catch_exceptions=False).stdout


def test_a_run_finishes_though_both_its_nodes_are_killed_and_frozen(tmp_path):
    faults = [
        "{kind='kill', node='devices-0', round=2, moment='armed'}",
        "{kind='freeze', node='server', round=3, moment='armed'}",
        "{kind='kill', node='server', round=4}",
        "{kind='freeze', node='devices-0', round=5}",
    ]
    before = set(psutil.Process().children())
    rough = bench(f"name={tmp_path}", "control.lease_s=3", f"control.faults=[{','.join(faults)}]")
    for name, carrier in (("rough", rough), ("calm", bench(base="ideal"))):
        run_experiment(experiment("rounds=6"), carrier, tmp_path / name, lambda _: None)
    assert set(psutil.Process().children()) <= before and not local_runs(rough.name)
    ours, calm = (rounds_of(tmp_path / name) for name in ("rough", "calm"))
    struck = [record["round"] for record in ours if "took back" in str(record.get("events"))]
    assert struck == [2, 3, 4, 5]
    assert [r["loss"] for r in ours] == pytest.approx([r["loss"] for r in calm], rel=0.02)


def test_stop_ends_a_run_and_says_who_is_silent(tmp_path):
    named = sets(f"bench.name={tmp_path}")
    assert "No run of" in stop("--bench", "sim", *named)
    command = [*COMMAND, "link-test", "--devices", 2, "--shots", 9999, *named]
    with running(command, stderr=subprocess.PIPE) as run:
        eventually(lambda: len(children_of(run)) == 3, 120)
        family = children_of(run)
        nodes = [each for each in family if "testbed.node.process" in " ".join(each.cmdline())]
        # A node starts its fifth thread, which keeps the lease, once it has joined.
        eventually(lambda: all(node.num_threads() >= 5 for node in nodes), 120)
        assert "Silent nodes: server, devices-0." in stop("--bench", "sim", *named)
        assert run.communicate(timeout=120)[1] == "error: the run was stopped with `testbed stop`\n"
    assert run.returncode == 1 and all(map(ended, family))


@pytest.mark.radio_stack
def test_stop_turns_down_a_radio_that_a_killed_program_left_up(tmp_path):
    with serve(bench("emulation.radios=1", f"name={tmp_path}", base="emulated-pluto"), 0) as rack:
        (tmp_path / "lab.toml").write_text(commented_toml(rack.bench, "Emulated."))
        radio = open_radio(rack.bench.radios[0], rack.bench)
        radio.configure(RadioSettings(2.4e9, 1e6, tx_gain_db=-10, rx_gain_db=0))
        host = radio._radio._host
        psutil.Process(host.pid).kill()
        with pytest.raises(BenchError):
            radio.now()
        assert not silent(rack.emulators[1])
        assert stop("--bench", tmp_path / "lab.toml").count("Turned down") == 2
        assert silent(rack.emulators[1])


@pytest.mark.radio_stack
def test_the_radio_of_a_frozen_node_is_silent_within_the_lease(tmp_path):
    assert seconds_to_silence("emulated-usrp", "node", "SIGSTOP", tmp_path) < DEFAULT_LEASE_S
