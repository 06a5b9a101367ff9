"""A process of another user of this computer. Root starts it."""

import importlib
import os
import subprocess
import sys
import time

import pytest
import zmq
from typer.testing import CliRunner

from testbed import __version__, cli
from testbed.core.config.control import Control
from testbed.net import session as s
from testbed.net.hub import open_hub
from testbed.net.wire import Codec
from tests.control.rig import TERMS, running

FIRST, SECOND = 54321, 54322
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")


def neighbour(user, *arguments):
    command = [sys.executable, "-m", "tests.control.neighbour", user, *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return running(command, **pipes)


def knock(endpoint):
    """Asks to join and to stop, with no check of its own. It waits for an answer, or leaves."""
    with zmq.Context() as context:
        for wait_ms in (300, 0, 0, 0):
            with context.socket(zmq.DEALER) as socket:
                socket.linger = 100
                socket.connect(endpoint)
                for message in (s.Hello("a", __version__, TERMS), s.Stop()):
                    s.send(socket, s.Packet(bytes(16), 0, Codec(s.ToController).encode(message)))
                if socket.poll(wait_ms):
                    print("answered")


def listen(endpoint):
    """Holds a port until its input ends, and then says whether anything came."""
    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.bind(endpoint)
        print("listening", flush=True)
        sys.stdin.read()
        print("heard" if socket.poll(0) else "nothing")


def control(settings, key):
    with open_hub(Control.model_validate_json(settings), ["a"], bench=key) as hub:
        print("joined", flush=True)
        while not hub.membership.closed:
            time.sleep(0.02)


def command(*arguments):
    sys.argv[1:] = arguments
    cli.main()


if __name__ == "__main__":
    user, action, *arguments = sys.argv[1:]
    # Python and the project may lie where that user cannot read.
    for name in ("node.process", "net.stopping", "node.agent", "settings.catalog"):
        importlib.import_module(f"testbed.{name}")
    for name in ("encodings.idna", "encodings.ascii", "zmq.utils.garbage", "zmq.utils.monitor"):
        importlib.import_module(name)
    CliRunner().invoke(cli.app, ["--version"])  # Typer imports parts of itself on first use.
    os.setgid(int(user))
    os.setuid(int(user))
    {each.__name__: each for each in (knock, listen, control, command)}[action](*arguments)
