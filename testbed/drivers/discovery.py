"""Looking for radios, which only ``testbed init --discover`` may do.

The kernel lists those on USB. The vendors' own listing programs ask the network.
"""

import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass, field

from testbed.core.errors import InputError, one_line
from testbed.drivers.families import Family
from testbed.drivers.pluto_address import PLUTO_USB_IDS, SERIAL_PATTERN, network_address
from testbed.drivers.usb import attached
from testbed.drivers.usrp_options import read_address

_TIMEOUT_S = 60.0
_SHOWN = 80
_B2XX_IDS = {
    (0x2500, 0x0020): "B200 or B210",
    (0x2500, 0x0021): "B200mini",
    (0x2500, 0x0022): "B205mini",
    (0x3923, 0x7813): "B200",
    (0x3923, 0x7814): "B210",
}
_BOOTLOADER = ("WestBridge", "0000000004BE")
"""The product and the serial that every B2xx shows until UHD has loaded its firmware."""
_UHD_FIELD = re.compile(r"^ +(\w+): ?(.*)$", re.MULTILINE)
_NO_IMAGE = re.compile(r"Could not find (path for|the) image")
_IIO_CONTEXT = re.compile(r"^\s*\d+: (.*) \[(ip|usb):([^\s\]]*)\]\s*$", re.MULTILINE)


@dataclass(frozen=True)
class Found:
    family: Family
    model: str
    serial: str
    address: str
    """As a bench has it."""


@dataclass
class Listing:
    radios: list[Found] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was seen but cannot be used, and where nothing could be looked for."""

    def add(self, family: Family, model: str, serial: str, address: str) -> None:
        """A radio that is seen twice keeps its first address."""
        radio = Found(family, _shown(model), serial, address)
        if not _usable(radio):
            self.leave_out(f"{model} at {address}", "that is no serial or address that names it")
        elif not any(_same(radio, other) for other in self.radios):
            self.radios.append(radio)

    def leave_out(self, what: str, why: str) -> None:
        if (note := f"Left out {_shown(what)}: {why}.") not in self.notes:
            self.notes.append(note)


def discover() -> Listing:
    listing = Listing()
    # UHD's listing loads a B2xx's USB firmware, and only then does the kernel see its serial.
    uhd, uhd_log = _run(listing, "USRPs", "uhd_find_devices")
    iio, _ = _run(listing, "Plutos", "iio_info", "-s")
    _from_uhd(listing, uhd)
    _from_usb(listing, images_missing=bool(_NO_IMAGE.search(uhd_log + uhd)))
    _from_iio(listing, iio)
    shared = Counter(radio.address for radio in listing.radios)
    for radio in listing.radios:
        if shared[radio.address] > 1:
            why = f"{shared[radio.address]} radios have that address; give each its own"
            why += ", or plug them into USB" * (radio.family == "Pluto")
            listing.leave_out(f"{radio.address}, serial {radio.serial}", why)
    listing.radios = sorted(
        (radio for radio in listing.radios if shared[radio.address] == 1),
        key=lambda radio: (radio.family, radio.address),
    )
    return listing


def _run(listing: Listing, what: str, program: str, *arguments: str) -> tuple[str, str]:
    """Its output and its log. UHD's fails if it finds nothing, and libiio's never does."""
    problem = "is not installed; `make radio-stack` installs it"
    if path := shutil.which(program):
        try:
            result = subprocess.run(
                [path, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_S,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            problem = f"did not run ({_shown(str(error))})"
        else:
            last = result.stderr.strip().rpartition("\n")[2]
            failed = result.returncode and "No UHD Devices Found" not in result.stderr
            if not (failed or "Scanning for IIO contexts failed" in result.stderr):
                return result.stdout, result.stderr
            problem = f"failed ({_shown(last) or f'status {result.returncode}'})"
    listing.notes.append(f"No {what} on a network could be seen, as {program} {problem}.")
    return "", ""


def _from_usb(listing: Listing, images_missing: bool) -> None:
    waiting = 0
    for device in attached():
        ids = device.vendor_id, device.product_id
        if ids == PLUTO_USB_IDS:
            listing.add("Pluto", "ADALM-Pluto", device.serial, f"serial={device.serial}")
        elif ids in _B2XX_IDS and {device.product, device.serial} & set(_BOOTLOADER):
            waiting += 1
        elif ids in _B2XX_IDS:
            listing.add("B2xx", _B2XX_IDS[ids], device.serial, f"type=b200,serial={device.serial}")
    fetch = "run `sudo uhd_images_downloader -t b2xx`"
    if waiting:
        remedy = f"UHD lacks its images; {fetch}"
        if not images_missing:
            remedy = f"UHD has not loaded it; install UHD and its udev rules, {fetch}"
        why = f"a B2xx shows no serial without its firmware, and {remedy}, and look again"
        listing.leave_out(f"{waiting} B2xx on USB", why)
    elif images_missing:
        listing.notes.append(f"UHD lacks its images, without which no B2xx opens; {fetch}.")


def _from_uhd(listing: Listing, text: str) -> None:
    """It merges what has one serial, so a field may come several times."""
    for block in text.split("Device Address:")[1:]:
        fields: dict[str, list[str]] = {}
        for name, value in _UHD_FIELD.findall(block):
            fields.setdefault(name, []).append(value.strip())
        kind, serial = (" ".join(fields.get(name, ())) for name in ("type", "serial"))
        model = " ".join(fields.get("product", ())) or {"usrp2": "N2xx"}.get(kind, kind)
        places = [f"addr={one}" for one in fields.get("addr", ())]
        if kind == "x300":
            places += [f"resource={one}" for one in fields.get("resource", ())]
        if kind == "b200":
            listing.add("B2xx", model, serial, f"type=b200,serial={serial}")
        elif kind in ("usrp2", "x300"):
            for place in places:
                listing.add("N2xx or X3xx", model, serial, f"type={kind},{place}")
            if not serial:
                listing.notes.append(
                    f"UHD could not read the serial at {_shown(' '.join(places))}; if it does not "
                    "open, load this UHD's image into it with `uhd_image_loader`."
                )
        else:
            listing.leave_out(f"{model} {serial}", "there is no driver for that model")


def _from_iio(listing: Listing, text: str) -> None:
    """Over a network the URI has a name, which all stock Plutos share, and the text the address."""
    contexts = sorted(_IIO_CONTEXT.findall(text), key=lambda one: one[1] != "usb")
    unnamed = {}
    for description, transport, place in contexts:
        described, _, serial = description.partition(", serial=")
        if "pluto" not in described.lower():
            listing.leave_out(description, "there is no driver for that model")
        elif transport == "usb":
            listing.add("Pluto", "ADALM-Pluto", serial, f"serial={serial}")
        else:
            port = "".join(place.partition(":")[1:])
            address = f"ip:{described.partition(' ')[0]}{port}"
            if network_address(address):
                listing.add("Pluto", "ADALM-Pluto", serial, address)
            else:
                unnamed[serial] = address
    for serial in unnamed.keys() - {radio.serial for radio in listing.radios}:
        listing.leave_out(f"ADALM-Pluto at {unnamed[serial]}", "it has no IPv4 address")


def _usable(radio: Found) -> bool:
    """A serial with a comma in it would add arguments of its own to an address."""
    by_serial = "serial=" in radio.address
    if (radio.serial or by_serial) and not re.fullmatch(SERIAL_PATTERN, radio.serial):
        return False
    try:
        return radio.family == "Pluto" or len(read_address(radio.address)) == 2
    except InputError:
        return False


def _same(one: Found, other: Found) -> bool:
    if one.serial and other.serial:
        return (one.family, one.serial.lower()) == (other.family, other.serial.lower())
    return one.address == other.address


def _shown(text: str) -> str:
    return one_line(text.strip())[:_SHOWN]
