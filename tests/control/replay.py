"""A node that gives recorded answers: through the control plane, or over bare pyzmq."""

import itertools
import sys
from pathlib import Path

import msgspec
import zmq

from testbed.net.connection import Address
from testbed.net.messages import Reply
from testbed.net.wire import Codec
from testbed.node.process import serve


class Replayer:
    def __init__(self, recorded):
        self._replies = itertools.cycle([Codec(Reply).decode(frames) for frames in recorded])

    def handle(self, _command):
        return next(self._replies)

    def make_safe(self):
        pass

    def close(self):
        pass


def serve_bare(name, endpoint, recorded):
    socket = zmq.Context().socket(zmq.DEALER)
    socket.routing_id = name.encode()
    socket.connect(endpoint)
    socket.send(b"")
    for answer in itertools.cycle([b"".join(frames) for frames in recorded]):
        socket.recv()
        socket.send(answer)


if __name__ == "__main__":
    way, name, endpoint, path = sys.argv[1:]
    recorded = msgspec.msgpack.decode(Path(path).read_bytes())
    if way == "bare":
        serve_bare(name, endpoint, recorded)
    else:
        serve(name, Address(endpoint), lambda: Replayer(recorded))
