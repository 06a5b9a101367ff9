"""What the control plane turns away, while its nodes go on."""

import secrets
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pytest
import zmq

from testbed.core.errors import BenchError, InputError, NodesLost
from testbed.core.radio import Ticks
from testbed.core.reports import Assignment
from testbed.net import messages as m
from testbed.net import session as s
from testbed.net.connection import Address, Connection
from testbed.net.hub import open_hub
from testbed.net.keys import ClientKeys, make_keys, new_secret
from testbed.net.listener import Listener
from testbed.net.stopping import stop_run
from testbed.net.wire import Codec
from tests.control.puppet import LEASE_S
from tests.control.rig import ask_one, dialled, endpoint, greeted, heard, manual, puppet
from tests.drivers.waiting import eventually

encode = Codec(m.Reply).encode


@pytest.fixture
def keyed(tmp_path):
    make_keys(tmp_path / "keys", ["controller", "a", "b"])
    return manual("a", keys=str(tmp_path / "keys"), max_message_mb=1)


@contextmanager
def spoken_for(control, keys=None):
    """A hub, the line of its node 'a', and threads in which to ask."""
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor())
        opening = pool.submit(stack.enter_context, open_hub(control, ["a"]))
        with dialled(control, keys, s.Terms(LEASE_S, control.max_message_mb)) as line:
            assert greeted(line, "a") == s.Welcome()
            yield opening.result(), line, pool
            line.tell(s.Left("done"))
            heard(line, s.Released)


def test_strangers_are_refused_and_the_node_is_served_on(keyed, tmp_path):
    own, other = (ClientKeys.read(tmp_path / "keys", name) for name in "ab")
    terms = s.Terms(LEASE_S, 1)
    with spoken_for(keyed, own) as (hub, line, pool):
        for keys, objection in [
            (ClientKeys(own.controller, new_secret()), "does not know this key"),
            (ClientKeys(other.secret, own.secret), "controller.key is the same"),
            (None, "both or neither use keys"),
        ]:
            with dialled(keyed, keys) as stranger:
                assert objection in stranger.objection
        with pytest.raises(BenchError, match="does not know this key"):
            stop_run(Address(endpoint(keyed), ClientKeys(own.controller, new_secret())))
        with dialled(keyed, other, terms) as impostor:
            assert "its key is that of 'b'" in greeted(impostor, "a").reason
            assert "no node 'b' is awaited, only a" in greeted(impostor, "b").reason
            assert "version 0.0.1" in greeted(impostor, "b", "0.0.1").reason
            asking = pool.submit(ask_one, hub, "a", m.ReadClock(0))
            command = heard(line, s.Packet)
            impostor._token = command.token
            impostor.send(command.sequence, encode(m.Clocked(Ticks(6, 6), m.Leads(0, 0))))
            impostor.send(0, [b"\xc1"])
            eventually(lambda: hub.refusals["the key of 'b' in the name of 'a'"] == 2)
        with dialled(keyed, own, terms) as twin:
            assert "another process serves as 'a'" in greeted(twin, "a").reason
            twin.send(0, [b"\xc1"])
            twin.send(command.sequence, encode(m.Clocked(Ticks(6, 6), m.Leads(0, 0))))
            twin.send(0, [bytes(s.MAX_FRAME_BYTES)])
            eventually(twin.dropped)
        for answer in (1, 2):
            line.send(command.sequence, encode(m.Clocked(Ticks(answer, answer), m.Leads(0, 0))))
        assert asking.result().ticks == Ticks(1, 1)
        eventually(lambda: hub.refusals["a repeated answer"] == 1)
        assert any("an unknown key" in refusal for refusal in hub.refusals) and not hub.lost

        with pytest.raises(InputError, match=r"raise control\.max_message_mb"):
            ask_one(hub, "a", m.Prepare(Assignment(1, np.zeros(200_000), False)))


def test_a_going_run_follows_the_folder_of_keys(keyed, tmp_path):
    folder, terms = tmp_path / "keys", s.Terms(LEASE_S, 1)
    old, other = (ClientKeys.read(folder, name) for name in "ab")
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor())
        opening = pool.submit(stack.enter_context, open_hub(keyed, ["a"]))
        with dialled(keyed, old, terms) as line, dialled(keyed, other, terms) as idle:
            assert greeted(line, "a") == s.Welcome()
            hub = opening.result()
            (folder / "damaged.key").write_text("public-key")
            (folder / "A copy.key").write_bytes((folder / "a.key").read_bytes())
            (folder / "b.key").unlink()
            with pytest.raises(BenchError, match="does not know this key"):
                stop_run(Address(endpoint(keyed), other))
            idle.tell(s.Stop())
            eventually(lambda: hub.refusals["a key that has been revoked"])
            assert not hub.lost

            for name in ("A copy", "a"):
                (folder / f"{name}.key").unlink()
            make_keys(folder, ["a"])
            assert "revoked" in heard(line, s.Dismissed).reason
            with pytest.raises(NodesLost, match="revoked"):
                ask_one(hub, "a", m.ReadClock(0))
        with dialled(keyed, old, terms) as line:
            assert "does not know this key" in line.objection
        with dialled(keyed, ClientKeys.read(folder, "a"), terms) as line:
            assert greeted(line, "a") == s.Welcome() and hub.returned() == ["a"]
            line.tell(s.Left("done"))
            heard(line, s.Released)


def test_a_name_cannot_steer_the_controllers_terminal(caplog):
    control = manual("a")
    with spoken_for(control), dialled(control) as line:
        greeted(line, "\x1b[2J\rb\nerror: forged")
    assert "error: forged" in caplog.messages[0] and caplog.messages[0].isprintable()


@pytest.mark.parametrize(
    ("frames", "cause"),
    [([b"\x81\xa4type\xa4None"], "malformed"), ([b"\x80", bytes(10**6)], "max_message_mb")],
)
def test_a_bad_answer_costs_its_node_the_session(frames, cause):
    with spoken_for(manual("a", max_message_mb=1)) as (hub, line, pool):
        asking = pool.submit(ask_one, hub, "a", m.ReadClock(0))
        line.send(heard(line, s.Packet).sequence, frames)
        with pytest.raises(NodesLost, match=cause):
            asking.result()
        heard(line, s.Dismissed)


def test_without_its_authenticator_the_door_admits_nobody(keyed, tmp_path):
    unknown = ClientKeys(ClientKeys.read(tmp_path / "keys", "a").controller, new_secret())
    with ExitStack() as stack:
        listener = Listener(stack, keyed, "")
        listener._zap.unbind("inproc://zeromq.zap.01")
        line = Connection(Address(endpoint(keyed), unknown), listener.terms)
        stack.callback(line.close)
        # ZeroMQ itself lets this key in.
        eventually(lambda: (line.dropped(), line.up)[1])
        line.tell(s.Stop())
        eventually(lambda: listener.receive(wait=True) or listener.refusals)
        assert list(listener.refusals) == ["a key that was not checked"]


@contextmanager
def flaky_relay(target):
    """Passes bytes on, and cuts each connection after a seeded number of them, in mid-message."""
    listener, over = socket.create_server((target[0], 0)), threading.Event()
    budgets, cuts = np.random.default_rng(0), []

    def relay(near):
        with near, socket.create_connection(target) as far:
            left = budgets.integers(600, 3000)
            while left > 0 and not over.is_set():
                for source in select.select([near, far], [], [], 0.1)[0]:
                    data = source.recv(left)
                    if not data:
                        return
                    left -= len(data)
                    (far if source is near else near).sendall(data)
            cuts.append(left)

    def accept():
        while not over.is_set():
            with suppress(OSError):
                if select.select([listener], [], [], 0.1)[0]:
                    relay(listener.accept()[0])

    with listener, ThreadPoolExecutor() as pool:
        pool.submit(accept)
        try:
            yield listener.getsockname()[1], cuts
        finally:
            over.set()


def test_each_command_is_carried_out_once_however_often_the_connection_breaks(tmp_path):
    control = manual("a")
    with (
        flaky_relay((control.listen, control.port)) as (port, cuts),
        puppet(tmp_path, "a", control.model_copy(update={"port": port})) as a,
        open_hub(control, ["a"]) as hub,
    ):
        answers = [ask_one(hub, "a", m.ReadClock(number)).ticks.tx for number in range(200)]
        assert answers == list(range(200)) and len(cuts) > 10
        assert a.events() == ["fresh", *map(str, range(200))]


def test_a_node_ignores_repeated_and_foreign_commands_and_waits_for_a_renewal(tmp_path):
    control, signals = manual("a"), Codec(s.ToController)
    with (
        zmq.Context() as context,
        context.socket(zmq.ROUTER) as router,
        puppet(tmp_path, "a", control) as a,
    ):
        router.linger, router.rcvtimeo = 0, 60_000
        router.bind(endpoint(control))
        route, *frames = router.recv_multipart()
        token = s.unwrap(frames).token

        def say(sequence, message, token=token):
            s.send(router, s.Packet(token, sequence, encode(message)), route)

        def next_answer():
            while not (packet := s.unwrap(router.recv_multipart()[1:])).sequence:
                say(0, signals.decode(packet.frames))
            return packet.sequence

        say(0, s.Welcome())
        say(1, m.ReadClock(1))
        for _ in range(2):
            assert not s.unwrap(router.recv_multipart()[1:]).sequence
        assert "1" not in a.events()
        assert next_answer() == 1
        say(1, m.ReadClock(1))
        assert next_answer() == 1
        say(2, m.ReadClock(2))
        assert next_answer() == 2
        say(1, m.ReadClock(1))
        say(9, m.ReadClock(9), secrets.token_bytes(s.TOKEN_BYTES))
        router.send_multipart([route, b"short"])
        say(3, m.ReadClock(3))
        assert next_answer() == 3
        assert a.events() == ["fresh", "1", "2", "3"]
