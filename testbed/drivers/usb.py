"""The USB devices that the kernel lists. Reading the list opens none of them and sends nothing."""

import os
from dataclasses import dataclass
from pathlib import Path

LISTING_VARIABLE = "TESTBED_USB_DEVICES"
"""Names a folder that stands in for the kernel's."""


@dataclass(frozen=True)
class UsbDevice:
    vendor_id: int
    product_id: int
    product: str
    serial: str
    bus: int
    number: int
    """It changes whenever the device is plugged in."""
    folder: Path


def attached() -> list[UsbDevice]:
    listing = Path(os.environ.get(LISTING_VARIABLE, "/sys/bus/usb/devices"))
    return [_device(path.parent) for path in sorted(listing.glob("*/idVendor"))]


def _device(folder: Path) -> UsbDevice:
    def read(name: str) -> str:
        """A device need not have a name or a serial number, and may be unplugged just now."""
        try:
            return (folder / name).read_text(errors="replace").strip()
        except OSError:
            return ""

    ids = [int(read(name) or "0", 16) for name in ("idVendor", "idProduct")]
    bus, number = (int(read(name) or "0") for name in ("busnum", "devnum"))
    return UsbDevice(ids[0], ids[1], read("product"), read("serial"), bus, number, folder)
