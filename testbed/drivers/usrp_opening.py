"""Opening a USRP: USB radios in turn, and from UHD's log, why one did not open."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from testbed.core.errors import BenchError
from testbed.drivers.host import Host
from testbed.drivers.locks import locked

# A B210 or an X310 may have to load its FPGA image first.
_OPEN_S = 60.0
_LONGEST_QUEUE_S = 600.0
_MISSING_IMAGE = re.compile(r"Could not find (?:path for image:|the image) '?([\w.]+)")
_NO_PERMISSION = "USB open failed: insufficient permissions"


def open_in(host: Host, name: str, options: dict[str, Any]) -> dict[str, Any]:
    """What the hosted program says of the radio. If that fails, the host is closed."""
    try:
        with _turn() if options["family"] == "b200" else ExitStack():
            return host.call("open", extra_s=_OPEN_S, options=options)
    except BaseException as error:
        host.close()
        if isinstance(error, BenchError) and (cause := _cause(f"{error}\n{host.log()}")):
            raise BenchError(f"{name}: {cause}") from error
        raise


@contextmanager
def _turn() -> Iterator[None]:
    """To find one B2xx, UHD claims and reboots the others, which fails any that is being opened."""
    deadline = time.monotonic() + _LONGEST_QUEUE_S
    with ExitStack() as held:
        while True:
            try:
                held.enter_context(locked("the turn to open a B2xx"))
                break
            except BenchError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
        yield


def _cause(log: str) -> str | None:
    """UHD only logs these, and then says that it found no device."""
    if image := _MISSING_IMAGE.search(log):
        return (
            f"UHD's images are missing, of which it needs {image[1]}; run `sudo "
            "uhd_images_downloader -t b2xx`, or set UHD_IMAGES_DIR to a folder that has them"
        )
    if _NO_PERMISSION in log and "no radio answers" in log:
        return (
            "it was not found, and this user may not open a B2xx that is attached; install the "
            "udev rules that `testbed firmware` writes, and plug it in again"
        )
    return None
