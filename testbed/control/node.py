"""A node process: join the controller, obey it, and leave the radios silent however it ends."""

import re
import sys
from contextlib import closing

import zmq

from testbed import __version__
from testbed.control.agent import Agent
from testbed.control.messages import Command, Failed, Hello, Reply, Shutdown
from testbed.core.errors import BenchError, InputError, UserFacingError
from testbed.core.processes import end_with_parent
from testbed.core.wire import Codec

_POLL_MS = 200


def serve(name: str, endpoint: str) -> None:
    """Serve one run. Returns when the controller says that it is over."""
    found = re.fullmatch(r"tcp://(?:127(?:\.\d{1,3}){3}|localhost):(\d{1,5})", endpoint)
    if not found or not 0 < int(found[1]) < 2**16:
        raise InputError(
            f"--controller {endpoint}: the control plane runs on loopback; "
            "write it as tcp://127.0.0.1:PORT"
        )
    codec = Codec(Command)
    with (
        zmq.Context() as context,
        context.socket(zmq.DEALER) as socket,
        socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as hung_up,
        closing(Agent()) as agent,
    ):
        socket.setsockopt(zmq.LINGER, 0)
        socket.connect(endpoint)
        socket.send_multipart([b"", *codec.encode(Hello(name, __version__))])
        while True:
            if not socket.poll(_POLL_MS):
                if hung_up.poll(0) and not socket.poll(0):
                    raise BenchError("the controller has gone; the radios are silenced")
                continue
            sequence, *frames = socket.recv_multipart()
            if sequence == b"refused":
                raise BenchError(f"the controller refused this node: {frames[0].decode()}")
            command = codec.decode(frames)
            if isinstance(command, Shutdown):
                return
            socket.send_multipart([sequence, *codec.encode(_obey(agent, command))])


def _obey(agent: Agent, command: Command) -> Reply:
    try:
        return agent.handle(command)
    except UserFacingError as error:
        agent.make_safe()
        return Failed(str(error), isinstance(error, InputError))


if __name__ == "__main__":
    end_with_parent()
    try:
        serve(*sys.argv[1:])
    except BenchError as failure:
        sys.exit(f"{sys.argv[1]}: {failure}")
