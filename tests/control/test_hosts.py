"""Whole runs on several computers, over a bad network."""

import re
import time
from contextlib import ExitStack

import pytest

from testbed.core.config.control import Control
from testbed.experiment.run import run_experiment
from testbed.net import session as s
from testbed.net.keys import ClientKeys, make_keys, new_secret
from tests.control.namespaces import three_computers
from tests.control.rig import dialled, greeted, running
from tests.drivers.waiting import eventually
from tests.support import COMMAND, bench, experiment, rounds_of

LEASE_S = 8.0
ROUNDS = 12
BENCH = f"""
base = "sim"

[control]
listen = "0.0.0.0"
port = 5555
keys = "keys"
manual_nodes = ["server", "devices-0"]
lease_s = {LEASE_S}
"""


def misbehave(folder):
    """As wrongly set up computers would, on the cable that the server uses."""
    listener = Control(listen="10.0.1.1", port=5555, keys=str(folder))
    spare = ClientKeys.read(folder, "spare")
    with dialled(listener, ClientKeys(spare.controller, new_secret()), s.Terms()) as line:
        assert line.objection
    with dialled(listener, spare, s.Terms()) as line:
        assert "its key is that of 'spare'" in greeted(line, "server").reason
        line.send(0, [b"\xc1"])
        for _ in range(2):
            line.send(1, [b"\x81\xa4type\xa4Done"])
        greeted(line, "server")
        line.send(0, [bytes(s.MAX_FRAME_BYTES)])
        eventually(line.dropped)


def test_a_run_on_three_computers_outlasts_loss_partitions_and_strangers(tmp_path):
    keys, out = tmp_path / "keys", tmp_path / "run"
    make_keys(keys, ["controller", "server", "devices-0", "spare"])
    (tmp_path / "lab.toml").write_text(BENCH)
    with ExitStack() as stack:
        centre, rack, far = stack.enter_context(three_computers())

        def start(computer, log, *arguments):
            stderr = stack.enter_context((tmp_path / log).open("w"))
            process = running([*COMMAND, *arguments], stderr=stderr)
            return computer.call(lambda: stack.enter_context(process)).result()

        def lose_to_devices(percent):
            centre.lose(wire1=5, wire2=percent)
            far.lose(wire2=percent)

        def done():
            assert controller.poll() is None, (tmp_path / "controller").read_text()
            path = out / "rounds.jsonl"
            return path.read_text().count("\n") if path.exists() else 0

        rack.lose(wire1=5)
        lose_to_devices(5)
        nodes = [
            start(on, name, "node", name, "--controller", f"tcp://{at}:5555", "--keys", keys)
            for on, name, at in ((rack, "server", "10.0.1.1"), (far, "devices-0", "10.0.2.1"))
        ]
        run = ["run", "biased-ota", "--bench", tmp_path / "lab.toml", "--rounds", ROUNDS]
        controller = start(centre, "controller", *run, "--out", out)

        eventually(done, 300)
        strangers = rack.call(lambda: misbehave(keys))
        lose_to_devices(100)
        time.sleep(LEASE_S / 2)
        before_healing = done()
        lose_to_devices(5)
        eventually(lambda: done() > before_healing + 1, 120)

        lose_to_devices(100)
        cut_at = time.monotonic()
        eventually(lambda: "the controller has gone" in (tmp_path / "devices-0").read_text(), 60)
        silent_after_s = time.monotonic() - cut_at
        strangers.result(60)
        undisturbed = done()
        lose_to_devices(5)

        assert [process.wait(300) for process in (controller, *nodes)] == [0, 0, 0]
        assert int(re.search(r"packets (\d+)", rack.do("nft list ruleset"))[1]) > 0
        assert ":5555" not in centre.do("ss --listening --tcp --numeric")

    print(f"\nSilent {silent_after_s:.1f} s after the cut, with a lease of {LEASE_S:g} s")
    assert silent_after_s < LEASE_S + 2, "with an allowance for a busy machine"
    said = (tmp_path / "controller").read_text()
    for refused in ("an unknown key", "its key is that of", "malformed", "outside any session"):
        assert refused in said
    records = rounds_of(out)
    assert [record["round"] for record in records] == list(range(1, ROUNDS + 1))
    events = [event for record in records for event in record.get("events", [])]
    assert [sum(what in event for event in events) for what in ("left out", "took back")] == [1, 1]

    run_experiment(experiment(f"rounds={ROUNDS}"), bench(), tmp_path / "calm", lambda _: None)
    ours, calm = ([record["loss"] for record in rounds_of(run)] for run in (out, tmp_path / "calm"))
    assert ours[:undisturbed] == calm[:undisturbed], "loss and a short partition change nothing"
    assert ours == pytest.approx(calm, rel=0.02)
