"""The controller's side: start or await the nodes, send commands, gather the replies."""

import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import zmq

from testbed import __version__
from testbed.control.messages import Command, Failed, Hello, Reply, Shutdown
from testbed.core.config.control import Control
from testbed.core.errors import BenchError, InputError
from testbed.core.processes import child
from testbed.core.wire import Codec

_POLL_MS = 100
_SHUTDOWN_S = 10.0


class Hub:
    def __init__(self, socket: "zmq.Socket[bytes]", timeout_s: float) -> None:
        self._socket = socket
        self._timeout_s = timeout_s
        self._codec = Codec(Reply)
        self._routes: dict[str, bytes] = {}
        self._sequence = 0
        self.processes: dict[str, subprocess.Popen[str]] = {}

    def admit(self, names: Sequence[str]) -> None:
        """Wait until each of these nodes has said hello; turn any other away with the reason."""
        deadline = time.monotonic() + self._timeout_s
        while missing := [name for name in names if name not in self._routes]:
            route, _, hello = self._receive(missing, deadline, "join")
            if not isinstance(hello, Hello):
                continue
            if hello.version != __version__:
                self._refuse(route, f"the controller has version {__version__}; install the same")
            elif hello.name not in missing:
                self._refuse(route, f"no node '{hello.name}' is awaited, only {', '.join(missing)}")
            else:
                self._routes[hello.name] = route

    def ask(self, commands: Mapping[str, Command]) -> dict[str, Any]:
        """Send each node its command, so that they work at once, and return their replies."""
        sequence = self._send(commands)
        waiting = {self._routes[name]: name for name in commands}
        replies = {}
        deadline = time.monotonic() + self._timeout_s
        while waiting:
            route, answered, reply = self._receive(list(waiting.values()), deadline, "answer")
            if isinstance(reply, Hello):
                self._refuse(route, "this run has all its nodes already")
            elif answered == sequence and route in waiting:
                name = waiting.pop(route)
                if isinstance(reply, Failed):
                    raise (InputError if reply.bad_input else BenchError)(f"{name}: {reply.reason}")
                replies[name] = reply
        return {name: replies[name] for name in commands}

    def ask_one(self, name: str, command: Command) -> Any:
        return self.ask({name: command})[name]

    def dismiss(self) -> None:
        """Have every node silence its radios and leave, whatever state the run is in."""
        self._send(dict.fromkeys(self._routes, Shutdown()))
        deadline = time.monotonic() + min(_SHUTDOWN_S, self._timeout_s)
        for name in self._routes.keys() & self.processes.keys():
            with suppress(subprocess.TimeoutExpired):
                self.processes[name].wait(max(deadline - time.monotonic(), 0))

    def _send(self, commands: Mapping[str, Command]) -> bytes:
        self._sequence += 1
        sequence = str(self._sequence).encode()
        for name, command in commands.items():
            frames = self._codec.encode(command)
            self._socket.send_multipart([self._routes[name], sequence, *frames])
        return sequence

    def _refuse(self, route: bytes, reason: str) -> None:
        self._socket.send_multipart([route, b"refused", reason.encode()])

    def _receive(self, names: list[str], deadline: float, verb: str) -> tuple[bytes, bytes, Any]:
        while True:
            if self._socket.poll(_POLL_MS):
                route, sequence, *frames = self._socket.recv_multipart()
                with suppress(BenchError):  # Something that is not a node; the run goes on.
                    return route, sequence, self._codec.decode(frames)
            for name, process in self.processes.items():
                if process.poll() is not None:
                    raise BenchError(f"node {name} ended unexpectedly, status {process.returncode}")
            if time.monotonic() > deadline:
                raise BenchError(
                    f"{', '.join(names)} did not {verb} within {self._timeout_s:g} s; "
                    "check that node, or raise the bench's control.timeout_s"
                )


@contextmanager
def open_hub(control: Control, names: Sequence[str]) -> Iterator[Hub]:
    """A hub with all these nodes admitted. It starts those that are not started by hand."""
    if unknown := set(control.manual_nodes) - set(names):
        raise InputError(
            f"control.manual_nodes: this run has no node {', '.join(sorted(unknown))}; "
            f"choose from {', '.join(names)}"
        )
    with ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        socket = stack.enter_context(context.socket(zmq.ROUTER))
        socket.setsockopt(zmq.LINGER, 1000)
        try:
            socket.bind(f"tcp://127.0.0.1:{control.port or '*'}")
        except zmq.ZMQError as error:
            raise BenchError(
                f"cannot listen on port {control.port}: {error.strerror}; change control.port"
            ) from error
        endpoint = socket.getsockopt_string(zmq.LAST_ENDPOINT)
        hub = Hub(socket, control.timeout_s)
        for name in names:
            if name in control.manual_nodes:
                print(f"Waiting for: testbed node {name} --controller {endpoint}", file=sys.stderr)
            else:
                process = child("testbed.control.node", name, endpoint)
                hub.processes[name] = stack.enter_context(process)
        stack.callback(hub.dismiss)
        hub.admit(names)
        yield hub
