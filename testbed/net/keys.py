"""CURVE keys in a folder: ``NAME.key`` is public, ``NAME.key_secret`` stays with its owner.

The files are ZeroMQ certificates. The public ones in the controller's folder are its allow-list.
"""

import os
import re
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import zmq
from zmq.utils import z85

from testbed.core.config.control import CONTROLLER
from testbed.core.errors import InputError

PUBLIC, SECRET = ".key", ".key_secret"
_MAX_FILE_BYTES = 10_000


@dataclass(frozen=True)
class ClientKeys:
    """What it takes to reach a controller. Keys are 40 characters of Z85."""

    controller: str
    secret: str = field(repr=False)

    @classmethod
    def read(cls, folder: Path, name: str) -> "ClientKeys":
        return cls(read_public(folder, CONTROLLER), read_secret(folder, name))

    @classmethod
    def read_any(cls, folder: Path) -> "ClientKeys":
        """With the first secret in the folder."""
        names = [path.stem for path in sorted(folder.glob(f"[!.]*{SECRET}"))]
        return cls.read(folder, names[0] if names else CONTROLLER)

    def apply(self, socket: "zmq.Socket[bytes]") -> None:
        socket.setsockopt_string(zmq.CURVE_SERVERKEY, self.controller)
        socket.setsockopt_string(zmq.CURVE_PUBLICKEY, public_of(self.secret))
        socket.setsockopt_string(zmq.CURVE_SECRETKEY, self.secret)


def new_secret() -> str:
    return zmq.curve_keypair()[1].decode()


def public_of(secret: str) -> str:
    return zmq.curve_public(secret.encode()).decode()


def make_keys(folder: Path, names: Sequence[str]) -> list[Path]:
    """Write a new pair for each name that has no public key, and return the new files.

    A secret that is left over is replaced: its public key may have been deleted to revoke it.
    """
    written = []
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in dict.fromkeys(names):
            public_path, secret_path = folder / f"{name}{PUBLIC}", folder / f"{name}{SECRET}"
            if public_path.exists():
                continue
            secret = new_secret()
            secret_path.unlink(missing_ok=True)
            _write(secret_path, 0o600, public=public_of(secret), secret=secret)
            _write(public_path, 0o644, public=public_of(secret))
            written += [secret_path, public_path]
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}; name another") from error
    return written


def read_public(folder: Path, name: str) -> str:
    return _read(folder / f"{name}{PUBLIC}", "public")


def read_secret(folder: Path, name: str) -> str:
    path = folder / f"{name}{SECRET}"
    secret = _read(path, "secret")
    if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise InputError(f"{path}: other users have access to this secret; chmod it to 600")
    return secret


def allow_list(folder: Path, required: Sequence[str]) -> dict[str, str]:
    """The name that belongs to each public key in the folder."""
    owners: dict[str, str] = {}
    for name in dict.fromkeys([*required, *_public_names(folder)]):
        first = owners.setdefault(read_public(folder, name), name)
        if first != name:
            raise InputError(
                f"{folder}: {first}{PUBLIC} and {name}{PUBLIC} hold the same key; "
                "delete one, and make it anew with `testbed keys`"
            )
    return owners


def still_allowed(folder: Path, earlier: Mapping[str, str]) -> dict[str, str]:
    """As ``allow_list``, for a run that must go on whatever is in the folder.

    A file that cannot be read allows nobody, and a key in two files stays with its earlier name.
    """
    owners: dict[str, str] = {}
    for name in _public_names(folder):
        with suppress(InputError):
            key = read_public(folder, name)
            if key not in owners or earlier.get(key) == name:
                owners[key] = name
    return owners


def parse_key(content: bytes, kind: Literal["public", "secret"]) -> str | None:
    line = rb"""^\s*%s-key\s*=\s*["']([-0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%%$#]{40})["']\s*$"""
    found = re.search(line % kind.encode(), content, re.MULTILINE)
    if not found:
        return None
    # Five characters stand for four bytes, and can spell a number too large for them.
    largest = [z85.Z85MAP[character] for character in z85.encode(b"\xff" * 4)]
    digits = [z85.Z85MAP[character] for character in found[1]]
    valid = all(digits[at : at + 5] <= largest for at in range(0, 40, 5))
    return found[1].decode() if valid else None


def _public_names(folder: Path) -> list[str]:
    with suppress(OSError):
        return [path.stem for path in sorted(folder.glob(f"[!.]*{PUBLIC}"))]
    return []


def _read(path: Path, kind: Literal["public", "secret"]) -> str:
    remedy = "copy it from where `testbed keys` wrote it, or make it with that command"
    try:
        with path.open("rb") as file:
            key = parse_key(file.read(_MAX_FILE_BYTES), kind)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; {remedy}") from error
    if key is None:
        raise InputError(f"{path}: there is no {kind} key in it; {remedy}")
    return key


def _write(path: Path, mode: int, **keys: str) -> None:
    """The file has its mode from the start. pyzmq's own writer leaves secrets open to all."""
    lines = ["# A ZeroMQ CURVE certificate of ota-testbed.", "curve"]
    lines += [f'    {kind}-key = "{key}"' for kind, key in keys.items()]
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w") as file:
        file.write("\n".join(lines) + "\n")
