"""One process at a time holds each radio or stage that this computer reaches."""

import errno
import hashlib
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from testbed.core.errors import BenchError


def canonical(address: str) -> str:
    """The order of UHD's arguments means nothing, and nor do blanks or case."""
    return ",".join(sorted("".join(address.lower().split()).split(",")))


@contextmanager
def locked(address: str) -> Iterator[None]:
    """The lock is an abstract Unix socket's name, which the kernel frees when its holder dies."""
    digest = hashlib.sha256(os.fsencode(canonical(address))).hexdigest()
    with socket.socket(socket.AF_UNIX) as lock:
        try:
            lock.bind(f"\0ota-testbed/claim/{digest}")
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            raise BenchError(
                f"{address} is held by another run on this computer; "
                "wait for it, or end it with `testbed stop`, and list no radio twice"
            ) from error
        yield
