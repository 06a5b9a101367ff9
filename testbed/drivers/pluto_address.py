"""From a Pluto's address in a bench to a libiio URI. libiio is never left to look for a radio."""

import ipaddress
import re
from contextlib import suppress

from testbed.core.errors import BenchError, abridged
from testbed.drivers.usb import UsbDevice, attached

SERIAL_PATTERN = r"[0-9A-Za-z]{1,64}"

_NETWORK_URI = re.compile(r"ip:([0-9.]+)(?::([1-9][0-9]{0,4}))?")
_USB_URI = re.compile(r"usb:([0-9]{1,3})\.([0-9]{1,3})(\.[0-9]{1,3})?")
_BY_SERIAL = re.compile(f"serial=({SERIAL_PATTERN})")
_MAX_PORT = 65535
PLUTO_USB_IDS = (0x0456, 0xB673)
_STOCK_INTERFACE = 5
"""After two for the network, one for the drive and two for the console."""
_NAMED = 4


def network_address(address: str) -> ipaddress.IPv4Address | None:
    match = _NETWORK_URI.fullmatch(address)
    if not match or int(match[2] or 0) > _MAX_PORT:
        return None
    try:
        host = ipaddress.IPv4Address(match[1])
    except ValueError:
        return None
    return None if host.is_unspecified or host.is_multicast or host.is_reserved else host


def serial_in(address: str) -> str | None:
    match = _BY_SERIAL.fullmatch(address)
    return match[1] if match else None


def over_usb(address: str) -> bool:
    return bool(_USB_URI.fullmatch(address) or serial_in(address))


def listed(address: str, serial: str | None) -> UsbDevice | None:
    """The radio in this computer's listing, if the bench says enough to find it there."""
    if match := _USB_URI.fullmatch(address):
        place = int(match[1]), int(match[2])
        return next((one for one in _plutos() if (one.bus, one.number) == place), None)
    return next((one for one in _plutos() if serial and one.serial.lower() == serial.lower()), None)


def present_uri(address: str) -> str:
    """Given no interface, libiio would take the first, which is the network's."""
    if serial := serial_in(address):
        if device := listed(address, serial):
            return f"usb:{device.bus}.{device.number}.{_iio_interface(device)}"
        others = [one.serial or "one without a serial" for one in _plutos()]
        there = f"only {abridged(others, _NAMED)}" if others else "nor any other Pluto"
        raise BenchError(
            f"Pluto {address} is not on this computer's USB, {there}; "
            "plug in its middle socket and let it boot, or correct the serial"
        )
    if (match := _USB_URI.fullmatch(address)) and not match[3]:
        device = listed(address, None)
        return f"{address}.{_iio_interface(device) if device else _STOCK_INTERFACE}"
    return address


def _plutos() -> list[UsbDevice]:
    return [one for one in attached() if (one.vendor_id, one.product_id) == PLUTO_USB_IDS]


def _iio_interface(device: UsbDevice) -> int:
    for name in device.folder.glob("*:*/interface"):
        with suppress(OSError, ValueError):
            if name.read_text().strip() == "IIO":
                return int(name.parent.name.rpartition(".")[2])
    return _STOCK_INTERFACE
