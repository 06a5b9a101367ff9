"""Who may connect to the controller: holders of a key, or without keys the run's owner.

ZeroMQ asks about each new connection (RFC 27). The answer is a *user id*, which it then attaches
to every message of that connection.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

import zmq
from zmq.utils import z85

from testbed.core.config.control import CONTROLLER, Control
from testbed.net import keys, neighbours
from testbed.net.session import now_s

_REREAD_S = 0.5


class Identity(NamedTuple):
    known: bool
    """It has an allowed key, or is a process of the run's owner or of root."""
    owner: str | None = None
    """Of its key."""
    key: str | None = None


class Authenticator(Protocol):
    def user_id(self, port: int, address: str, credentials: list[bytes]) -> str | None:
        """For a new connection; ``None`` turns it away."""

    def identify(self, frame: zmq.Frame) -> Identity | None:
        """Who sent a message; ``None`` discards it."""

    def enrol(self, name: str) -> keys.ClientKeys | None:
        """Keys for a node that the controller starts. They are never stored."""

    def revoked(self, identity: Identity) -> bool: ...


class KeyAuthenticator:
    """Follows the folder of keys while the run goes on."""

    def __init__(self, control: Control, refuse: Callable[[str], None]) -> None:
        assert control.keys
        self._folder, self._refuse = Path(control.keys).expanduser().absolute(), refuse
        self.secret = keys.read_secret(self._folder, CONTROLLER)
        self._listed = keys.allow_list(self._folder, control.manual_nodes)
        self._enrolled: dict[str, str] = {}
        self._reread_at_s = 0.0

    def user_id(self, port: int, address: str, credentials: list[bytes]) -> str | None:
        key = z85.encode(credentials[0]).decode()
        self._reread()
        if self._owner(key) is None:
            self._refuse(f"an unknown key from {address}")
            return None
        return key

    def identify(self, frame: zmq.Frame) -> Identity | None:
        key = _user_id_of(frame)
        if owner := self._owner(key):
            return Identity(True, owner, key)
        self._refuse("a key that has been revoked" if key else "a key that was not checked")
        return None

    def enrol(self, name: str) -> keys.ClientKeys:
        secret = keys.new_secret()
        self._enrolled[keys.public_of(secret)] = name
        return keys.ClientKeys(keys.public_of(self.secret), secret)

    def revoked(self, identity: Identity) -> bool:
        return self._owner(identity.key or "") != identity.owner

    def _owner(self, key: str) -> str | None:
        if key in self._enrolled:
            return self._enrolled[key]
        if now_s() >= self._reread_at_s:
            self._reread()
        return self._listed.get(key)

    def _reread(self) -> None:
        self._listed = keys.still_allowed(self._folder, self._listed)
        self._reread_at_s = now_s() + _REREAD_S


class UserAuthenticator:
    """For a loopback port without keys. It hangs up on the computer's other users.

    ZeroMQ does not say which connection it asks about, and a descriptor that is looked up once a
    message is read may have passed to another. But no message comes from a connection that has
    ended before its answer. So the id lists the descriptors that are the owner's at that moment.
    """

    def __init__(self, refuse: Callable[[str], None]) -> None:
        self._refuse = refuse

    def user_id(self, port: int, address: str, credentials: list[bytes]) -> str:
        callers, descriptors = neighbours.callers(port), neighbours.descriptors()
        own = []
        for inode in callers.keys() & descriptors.keys():
            if callers[inode] in (os.geteuid(), neighbours.ROOT):
                own.append(str(descriptors[inode]))
            else:
                neighbours.hang_up(descriptors[inode], inode)
                if callers[inode] is not None:
                    self._refuse(f"another user of this computer (uid {callers[inode]})")
        return " ".join(own)

    def identify(self, frame: zmq.Frame) -> Identity:
        return Identity(str(frame.get(zmq.SRCFD)) in _user_id_of(frame).split())

    def enrol(self, name: str) -> None:
        return None

    def revoked(self, identity: Identity) -> bool:
        return False


def _user_id_of(frame: zmq.Frame) -> str:
    with suppress(zmq.ZMQError):
        return str(frame.get("User-Id"))
    return ""
