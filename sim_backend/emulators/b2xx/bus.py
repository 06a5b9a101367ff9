"""A USB bus for emulated radios, and an interpreter whose UHD sees that bus and no other."""

import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from testbed.core.errors import BenchError
from testbed.drivers.host import find_interpreter

# An Intel HEX file with a byte of data, an entry point and an end.
_FIRMWARE = ":0100000000FF\n:0400000500000000F7\n:00000001FF\n"
_FPGA_IMAGES = ("usrp_b210_fpga.bin", "usrp_b200mini_fpga.bin")


@dataclass(frozen=True)
class Bus:
    folder: Path

    @property
    def python(self) -> str:
        """For a radio's ``options.python``."""
        return str(self.folder / "python")

    @property
    def devices(self) -> Path:
        return self.folder / "devices"

    @property
    def images(self) -> Path:
        """Stand-ins for what ``uhd_images_downloader`` fetches."""
        return self.folder / "images"


@contextmanager
def emulated_bus(python: str | None = None) -> Iterator[Bus]:
    """``python`` is GNU Radio's interpreter, if it is not to be found."""
    interpreter = shlex.quote(find_interpreter("uhd", python))
    # A socket's path has to be short, which one in TMPDIR need not be.
    with tempfile.TemporaryDirectory(prefix="testbed-usb-", dir="/tmp") as folder:
        bus, library = Bus(Path(folder)), Path(folder, "libusb.so")
        _compile(library)
        bus.devices.mkdir()
        bus.images.mkdir()
        (bus.images / "usrp_b200_fw.hex").write_text(_FIRMWARE)
        for name in _FPGA_IMAGES:
            (bus.images / name).write_text(name)
        Path(bus.python).write_text(
            f"#!/bin/sh\nLD_PRELOAD={library} TESTBED_USB_BUS={bus.devices} "
            f'UHD_IMAGES_DIR={bus.images} exec {interpreter} "$@"\n'
        )
        Path(bus.python).chmod(0o700)
        yield bus


def _compile(library: Path) -> None:
    source = (resources.files(__package__) / "libusb.c").read_bytes()
    command = ["cc", "-shared", "-fPIC", "-O1", "-pthread", "-o", str(library), "-x", "c", "-"]
    try:
        subprocess.run(command, input=source, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise BenchError(
            f"an emulated B2xx needs a C compiler for its USB bus ({error}); "
            "run `make radio-stack`, or install gcc and the C library's headers"
        ) from error
