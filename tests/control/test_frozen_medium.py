"""The processes beneath a simulated bench are frozen and killed, for real."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import testbed
from sim_backend.service import running_world
from testbed.core.config.control import Control
from testbed.core.errors import BenchError
from testbed.net.hub import open_hub
from testbed.processes.watching import Watch
from tests.control.rig import running
from tests.drivers.waiting import ended, eventually
from tests.killing import lines_in
from tests.support import (
    COMMAND,
    bench,
    children_of,
    cli_json,
    experiment,
    sets,
)

MEDIUM, RACK = "sim_backend.service", "sim_backend.emulators.process"
SHORT_LEASE = "bench.control.lease_s=4"


@contextmanager
def started(*arguments):
    with running([*COMMAND, *arguments], stderr=subprocess.PIPE) as process:
        yield process


def child_named(process, name):
    def found():
        return [child for child in children_of(process) if name in child.cmdline()]

    eventually(found, 60)
    return found()[0]


def last_words(process, struck, blow):
    """After the blow: the command fails, and nothing of it stays."""
    family = psutil.Process(process.pid).children(recursive=True)
    struck.send_signal(blow)
    words = process.communicate(timeout=60)[1]
    assert process.returncode == 1 and "Traceback" not in words
    eventually(lambda: all(map(ended, family)))
    return words


def test_a_frozen_medium_and_a_killed_one_end_a_run_that_can_be_resumed(tmp_path):
    folder, settings = tmp_path / "run", sets("devices=2", "rounds=30", SHORT_LEASE)
    command = ["run", "biased-ota", *settings, "--out", folder]
    blows = {signal.SIGSTOP: "was frozen for 2 s", signal.SIGKILL: "was killed by signal 9"}
    for blow, cause in blows.items():
        before = lines_in(folder)
        with started(*command) as process:
            medium = child_named(process, MEDIUM)
            socket_folder = Path(medium.cmdline()[4])
            eventually(lambda before=before: lines_in(folder) > before, 60)
            assert socket_folder.is_dir()
            words = last_words(process, medium, blow)
        assert f"error: the simulated medium's process {cause}" in words
        assert "testbed resume" in words and not socket_folder.exists()
        assert cause in (folder / "error.txt").read_text()
        command = ["resume", folder]
    whole = testbed.run(experiment("devices=2", "rounds=30"), bench())
    assert cli_json(*command)["model_sha256"] == whole.summary["model_sha256"]


@pytest.mark.parametrize(
    ("name", "start", "cause"),
    [
        (
            MEDIUM,
            lambda: running_world(experiment(), bench("control.lease_s=2")),
            "medium's process was frozen for 1 s",
        ),
        ("cold", lambda: open_hub(Control(lease_s=2), ["cold"]), "node cold was frozen for 2 s"),
    ],
)
def test_a_process_that_freezes_as_it_starts_is_named(name, start, cause):
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: child_named(psutil.Process(), name).suspend())
        with pytest.raises(BenchError, match=cause), start():
            pass


@pytest.mark.radio_stack
def test_frozen_emulators_are_named(tmp_path):
    settings = sets("devices=2", "bench.emulation.radios=1", SHORT_LEASE)
    arguments = ["biased-ota", "--bench", "emulated-usrp", *settings, "--out", tmp_path / "run"]
    with started("run", *arguments) as process:
        eventually(lambda: lines_in(tmp_path / "run"), 120)
        words = last_words(process, child_named(process, RACK), signal.SIGSTOP)
    assert "error: the emulated radios' process was frozen for 2 s" in words


def test_a_busy_process_is_not_taken_for_frozen_nor_one_that_only_blinks():
    watch = Watch(lease_s=1.0)
    with running([sys.executable, "-c", "while True: pass"]) as process, watch.over(process, "it"):
        for _ in range(5):
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.15)
            process.send_signal(signal.SIGCONT)
            time.sleep(0.25)
        assert watch.failure() is None
        process.send_signal(signal.SIGSTOP)
        eventually(watch.failure)
        assert watch.failure().startswith("it was frozen for 0.5 s;")
