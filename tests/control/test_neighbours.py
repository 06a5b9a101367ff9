"""Runs and nodes without keys, on a computer that has other users."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
import zmq

from testbed.core.config.control import Control
from testbed.net import session as s
from testbed.net.connection import Address, Connection
from testbed.net.hub import open_hub
from testbed.net.stopping import label, local_runs, stop_run
from tests.control.neighbour import FIRST, SECOND, needs_root, neighbour
from tests.control.rig import TERMS, dialled, endpoint, greeted, heard, manual
from tests.drivers.waiting import eventually

pytestmark = needs_root


def outcome(user, *arguments):
    with neighbour(user, *arguments) as process:
        said = "".join(process.communicate(timeout=60))
    assert "Traceback" not in said, said
    return process.returncode, said


def test_another_user_cannot_end_a_default_run(tmp_path):
    with open_hub(Control(), ["a"], bench=str(tmp_path)) as hub:
        (run,) = local_runs(str(tmp_path))
        port = f"tcp://{label(run)}"
        assert outcome(FIRST, "knock", port) == (0, "")
        status, said = outcome(FIRST, "command", "stop", "--controller", port)
        assert status == 1 and "another user (uid 0)" in said
        assert hub.refusals[f"another user of this computer (uid {FIRST})"]
        assert not hub.membership.closed and not hub.lost
        assert stop_run(Address(port)).silenced == ["a"]


def test_another_user_cannot_join_as_an_awaited_node():
    control = manual("a", timeout_s=60)
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor())
        opening = pool.submit(stack.enter_context, open_hub(control, ["a"]))
        with dialled(control) as line:
            knocked = outcome(FIRST, "knock", endpoint(control))
            assert knocked == (0, "") and not opening.done()
            assert greeted(line, "a") == s.Welcome()
            opening.result()
            line.tell(s.Left("done"))
            heard(line, s.Released)


@pytest.mark.parametrize("stopper", [FIRST, 0])
def test_a_users_own_commands_need_no_keys_and_root_may_stop_them(stopper, tmp_path):
    control = manual("a")
    join = ["--controller", endpoint(control)]
    with (
        neighbour(FIRST, "command", "node", "a", *join),
        neighbour(FIRST, "control", control.model_dump_json(), tmp_path) as controller,
    ):
        assert controller.stdout.readline() == "joined\n", controller.stderr.read()
        assert outcome(SECOND, "command", "stop", *join)[0] == 1 and controller.poll() is None
        status, said = outcome(stopper, "command", "stop", *join)
        assert status == 0 and "Silent nodes: a." in said


def test_a_node_says_nothing_to_a_port_that_another_user_has_taken():
    control = manual("a")
    with neighbour(FIRST, "listen", endpoint(control)) as squatter:
        assert squatter.stdout.readline() == "listening\n"
        status, said = outcome(SECOND, "command", "node", "a", "--controller", endpoint(control))
        assert status == 1 and f"another user (uid {FIRST})" in said
        assert squatter.communicate(timeout=60)[0] == "nothing\n"


def test_a_busy_node_does_not_follow_its_port_to_another_user():
    control = manual("a")
    with closing(Connection(Address(endpoint(control)), TERMS)) as line:
        with zmq.Context() as context, context.socket(zmq.ROUTER) as own:
            own.bind(endpoint(control))
            eventually(lambda: (line.dropped(), line.up)[1])
        with neighbour(FIRST, "listen", endpoint(control)) as squatter:
            assert squatter.stdout.readline() == "listening\n"
            line.tell(s.Renew(0.0))
            for _ in range(10):
                line.receive(wait=True)
            eventually(lambda: (line.dropped(), line.objection or line.up)[1])
            assert not line.up and squatter.communicate(timeout=60)[0] == "nothing\n"
