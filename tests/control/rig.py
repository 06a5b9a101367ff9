"""Processes and bare sockets around a hub."""

import secrets
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from testbed import __version__
from testbed.core.config.control import Control
from testbed.net import session as s
from testbed.net.connection import Address, Connection
from tests.control.puppet import LEASE_S
from tests.drivers.usrp_rig import unused_host
from tests.drivers.waiting import eventually

ROOT = Path(__file__).parents[2]
TERMS = s.Terms(LEASE_S)


def manual(*names, **changes):
    """A loopback address of its own, so that tests can run side by side."""
    host = unused_host()
    with socket.create_server((host, 0)) as probe:
        settings = {"listen": host, "port": probe.getsockname()[1], "lease_s": LEASE_S}
    return Control(manual_nodes=names, **settings | changes)


def endpoint(control):
    return f"tcp://{control.listen}:{control.port}"


@contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, cwd=ROOT, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Node:
    def __init__(self, process, diary):
        self.process, self._diary = process, diary

    def diary(self):
        lines = self._diary.read_text().splitlines() if self._diary.exists() else []
        return [(float(when), what) for when, what in map(str.split, lines)]

    def events(self):
        return [what for _, what in self.diary()]

    def when(self, event):
        eventually(lambda: event in self.events(), 60)
        return next(when for when, what in self.diary() if what == event)


@contextmanager
def puppet(folder, name, control, stay=False, inside=()):
    diary = folder / secrets.token_hex(4)
    arguments = [diary, name, endpoint(control), control.keys or "", "stay" * stay]
    with running([*inside, sys.executable, "-m", "tests.control.puppet", *arguments]) as process:
        yield Node(process, diary)


@contextmanager
def dialled(control, keys=None, terms=TERMS):
    """A connection on which the test speaks for a node, message by message."""
    with closing(Connection(Address(endpoint(control), keys), terms)) as line:
        eventually(lambda: (line.dropped(), line.up or line.objection)[1])
        yield line


def ask_one(hub, name, command):
    return hub.ask({name: command})[name]


def heard(line, kind):
    found = []

    def look():
        found.append(line.receive(wait=True))
        return isinstance(found[-1], kind)

    eventually(look)
    return found[-1]


def greeted(line, name, version=__version__):
    line.tell(s.Hello(name, version, line.terms))
    return heard(line, s.Welcome | s.Refused)
