"""Real node and controller processes are killed, frozen and restarted."""

import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from testbed.core.config.control import Control
from testbed.core.errors import BenchError, InputError, NodesLost
from testbed.core.reports import Assignment
from testbed.net import messages as m
from testbed.net.hub import open_hub
from testbed.net.stopping import local_runs, stop_run
from tests.control import puppet as does
from tests.control.puppet import LEASE_S, hold_the_interpreter
from tests.control.rig import manual, puppet, running
from tests.drivers.waiting import ended, eventually

CONTROLLER = """
import sys
from testbed.net.hub import open_hub
from testbed.net.messages import ReadClock
from testbed.core.config.control import Control

with open_hub(Control.model_validate_json(sys.argv[1]), sys.argv[3:]) as hub:
    hub.ask({"a": ReadClock(int(sys.argv[2]))})
"""


def order(number, *names):
    return dict.fromkeys(names, m.ReadClock(number))


def lost_by(hub, commands):
    with pytest.raises(NodesLost) as caught:
        hub.ask(commands)
    return caught.value


def test_a_frozen_node_and_a_killed_one_are_fenced_and_can_return(tmp_path):
    control = manual("a", "b")
    with puppet(tmp_path, "a", control) as a, puppet(tmp_path, "b", control) as b:
        with open_hub(control, ["a", "b"]) as hub:
            hub.ask(order(1, "a", "b"))
            b.process.send_signal(signal.SIGSTOP)
            lost = lost_by(hub, order(2, "a", "b"))
            assert (lost.names, list(lost.replies)) == (["b"], ["a"])
            assert "b: was not heard for its lease" in str(lost)
            assert lost_by(hub, order(3, "a", "b")).replies == {}
            b.process.send_signal(signal.SIGCONT)
            assert hub.returned(60) == ["b"]
            hub.ask(order(4, "a", "b"))
            assert b.events() == ["fresh", "1", "safe", "closed", "fresh", "4"]

            b.process.kill()
            with puppet(tmp_path, "b", control) as again:
                assert lost_by(hub, order(5, "b")).names == ["b"]
                assert hub.returned(60) == ["b"] and not hub.lost
                hub.ask(order(6, "a", "b"))
                hub.dismiss(finished=True)
                assert again.process.wait(60) == 0
        assert a.process.wait(60) == 0
        assert a.events() == ["fresh", "1", "2", "4", "6", "safe", "closed"]
    socket.create_server((control.listen, control.port)).close()


def test_failures_silence_a_node_and_busy_processes_keep_their_leases(tmp_path):
    control = manual("a")
    with puppet(tmp_path, "a", control) as a, open_hub(control, ["a"]) as hub:
        hub.ask(order(does.THINK, "a"))
        hold_the_interpreter(1.4 * LEASE_S)
        ticks = hub.ask({"a": m.Prepare(Assignment(1, np.ones(3_000_000), False))})["a"].ticks
        assert ticks.tx == ticks.rx == 3_000_000 and "safe" not in a.events()

        assert str(lost_by(hub, order(does.FAIL, "a"))) == "a: the radio is gone"
        assert "safe" in a.events()
        assert hub.returned(60) == ["a"]
        assert "KeyError at puppet.py" in str(lost_by(hub, order(does.BUG, "a")))
        assert hub.returned(60) == ["a"]
        with pytest.raises(InputError, match="a: there is no such file"):
            hub.ask(order(does.BAD_INPUT, "a"))


def test_a_command_that_never_ends_is_cut_short_before_the_next_goes_out(tmp_path):
    control = manual("a", "b", "c")
    with (
        puppet(tmp_path, "a", control) as a,
        puppet(tmp_path, "b", control) as b,
        puppet(tmp_path, "c", control) as c,
        open_hub(control, ["a", "b", "c"]) as hub,
    ):
        hub.ask(order(0, "a", "b", "c"))
        with pytest.raises(NodesLost, match=r"(?s)a: did not answer within 1 s.*b: did not"):
            hub.timeout_s = 1
            hub.ask(order(does.HANG, "a") | order(does.STICK, "b"))
        hub.timeout_s = control.timeout_s
        hub.ask(order(1, "c"))
        assert max(a.when("safe"), b.when("safe")) < c.when("1")
        for _ in "ab":
            hub.returned(90)
        hub.ask(order(2, "a", "b"))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP])
def test_a_node_that_loses_its_controller_falls_silent_and_serves_the_next(ending, tmp_path):
    control = manual("a")
    command = [sys.executable, "-c", CONTROLLER, control.model_dump_json(), does.HANG, "a", "own"]
    with puppet(tmp_path, "a", control) as a:
        with running(command) as controller:
            a.when(str(does.HANG))
            (own,) = psutil.Process(controller.pid).children()
            controller.send_signal(ending)
            ended_at = time.monotonic()
            # A second's allowance for a busy machine. The benchmark measures it without.
            assert a.when("safe") - ended_at < LEASE_S + 1
            eventually(lambda: ended(own))
        with open_hub(control, ["a"]) as hub:
            hub.ask(order(1, "a"))
        assert a.process.wait(60) == 0


def test_the_hub_restarts_its_own_nodes_after_rehearsed_faults_but_not_for_ever():
    faults = [
        {"kind": "freeze", "node": "a", "round": 1},
        {"kind": "kill", "node": "a", "round": 2},
    ]
    with open_hub(Control(lease_s=LEASE_S, restarts=1, faults=faults), ["a"]) as hub:
        first = hub.children["a"].process
        assert "lease" in str(lost_by(hub, {"a": m.Prepare(Assignment(1, np.zeros(1), False))}))
        assert hub.returned(60) == ["a"] and first.returncode == -signal.SIGKILL
        assert "signal 9" in str(lost_by(hub, {"a": m.Prepare(Assignment(2, np.zeros(1), False))}))
        assert hub.returned(600) == [] and hub.gone == {"a"}


def test_stop_silences_the_nodes_of_a_busy_controller_and_one_that_stays_serves_on(tmp_path):
    blink = {"kind": "freeze", "node": "a", "round": 1, "duration_s": LEASE_S / 3}
    control, bench = manual("a", faults=[blink]), str(tmp_path)
    with puppet(tmp_path, "a", control, stay=True) as a:
        with open_hub(control, ["a"], bench=bench) as hub:
            began = time.monotonic()
            hub.ask({"a": m.Prepare(Assignment(1, np.zeros(1), False))})
            assert time.monotonic() - began > LEASE_S / 3 and not hub.lost
            with pytest.raises(BenchError, match="another run holds"), open_hub(control, ["a"]):
                pass
        with open_hub(control, ["a"], bench=bench) as hub, ThreadPoolExecutor() as pool:
            asking = pool.submit(hub.ask, order(does.HANG, "a"))
            a.when(str(does.HANG))
            (run,) = local_runs(bench)
            assert stop_run(run).silenced == ["a"]
            assert a.events().count("safe") == 2
            with pytest.raises(BenchError, match="stopped with `testbed stop`") as caught:
                asking.result()
            assert not isinstance(caught.value, NodesLost)
    assert local_runs(bench) == []
