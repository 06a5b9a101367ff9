"""The request loop of a hosted program. The parent's side is ``testbed.drivers.host``.

A message is a JSON header followed by raw frames, one for each array of complex64 samples.
"""

import json
import math
import os
import signal
import sys
import threading
import traceback
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import zmq

GRACE_S = 3
"""How long a program may take to silence its radio before it is killed."""

_ENDINGS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


class Refusal(Exception):
    """Shown to the user as it is, over any warnings of the vendor's. It should name a remedy."""


class Service(Protocol):
    """Each public method is a request: keyword arguments in, a dict or ``None`` out.

    Values are JSON or, at the top level, sample arrays. Making a service touches no device.
    """

    def close(self) -> None:
        """Silence the radio. Called once on every way out, even if nothing was opened."""


def pack(header: Mapping[str, Any], values: Mapping[str, Any]) -> list[bytes]:
    arrays = {key: value for key, value in values.items() if isinstance(value, np.ndarray)}
    plain = {key: value for key, value in values.items() if key not in arrays}
    shapes = {key: array.shape for key, array in arrays.items()}
    text = json.dumps({**header, "values": plain, "shapes": shapes}, default=lambda x: x.item())
    return [text.encode(), *(np.asarray(array, "<c8").tobytes() for array in arrays.values())]


def unpack(frames: Sequence[bytes]) -> tuple[dict[str, Any], dict[str, Any]]:
    header = json.loads(frames[0])
    values = header.pop("values")
    for (key, shape), frame in zip(header.pop("shapes").items(), frames[1:], strict=True):
        values[key] = np.frombuffer(frame, "<c8").reshape(shape).copy()
    return header, values


def watch_peer(socket: "zmq.Socket[bytes]", lease_s: float) -> "zmq.Socket[bytes]":
    """A socket that turns readable once the other process has been frozen for half a lease.

    ZeroMQ's own thread answers the heartbeats, so a process that is merely busy keeps them up.
    """
    socket.setsockopt(zmq.HEARTBEAT_IVL, round(1000 * lease_s / 20))
    socket.setsockopt(zmq.HEARTBEAT_TIMEOUT, round(1000 * lease_s / 2))
    return socket.get_monitor_socket(zmq.EVENT_DISCONNECTED, f"inproc://{uuid.uuid4()}")


def serve(service: Service) -> None:
    """Answer requests until the parent ends or says so, then close the service and exit."""
    socket = zmq.Context().socket(zmq.PAIR)
    try:
        _end_with_parent(watch_peer(socket, lease_s=float(sys.argv[2])))
        socket.connect(sys.argv[1])
        while True:
            # The timeout lets Python see a signal that one of the vendor's threads received.
            if socket.poll(200):
                socket.send_multipart(_answer(service, socket.recv_multipart()))
    except Exception:
        traceback.print_exc()
    finally:
        _start_ending()
        try:
            service.close()
        except Exception:
            traceback.print_exc()
            os._exit(1)
        # Vendor libraries can hang in their destructors.
        os._exit(0)


def _answer(service: Service, frames: Sequence[bytes]) -> list[bytes]:
    request, arguments = unpack(frames)
    reply = {"serial": request["serial"]}
    # The kernel ends a call that hangs, should there be no parent left to do it.
    signal.alarm(math.ceil(request["timeout_s"]) + 2 * GRACE_S)
    try:
        if request["method"] == "hello":
            return pack(reply, {})
        return pack(reply, getattr(service, request["method"])(**arguments) or {})
    except Refusal as refusal:
        return pack(reply | {"refusal": str(refusal)}, {})
    except Exception as error:
        failure = f"{type(error).__name__}: {error}".strip()
        return pack(reply | {"failure": failure, "traceback": traceback.format_exc()}, {})
    finally:
        signal.alarm(0)


def _start_ending() -> None:
    for ending in _ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    signal.alarm(GRACE_S)


def _end_with_parent(frozen: "zmq.Socket[bytes]") -> None:
    """Unwind on a signal, or if the parent freezes or its end of stdin closes, as on SIGKILL."""
    main_thread = threading.get_ident()

    def unwind(_number: int, _frame: object) -> None:
        _start_ending()
        sys.exit()

    def watch() -> None:
        zmq.select([sys.stdin, frozen], [], [sys.stdin])
        signal.pthread_kill(main_thread, signal.SIGTERM)

    for ending in _ENDINGS:
        signal.signal(ending, unwind)
    threading.Thread(target=watch, daemon=True).start()
