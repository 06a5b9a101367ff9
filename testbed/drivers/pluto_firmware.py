"""The files that set a Pluto up for its bench. Nothing here writes a file or touches a radio.

Both are scripts that change only what the bench decides. A whole config.txt would not do: the
firmware removes every stored setting that the file omits, and we do not know the user's.
"""

import re
from importlib.resources import files
from string import Template

from testbed.core.config.bench import Bench, RadioSpec
from testbed.drivers.hosted.pluto_device import REFERENCE_HZ
from testbed.drivers.pluto_address import network_address
from testbed.drivers.pluto_options import read_options

_STOCK_TUNING_HZ = (325e6, 3.8e9)
_HOST_NUMBER = 10


def firmware_files(spec: RadioSpec, bench: Bench) -> dict[str, str]:
    """File names and their text. The clock's source and the tuning range are not in config.txt."""
    options = read_options(spec, bench)
    low_hz, high_hz = _STOCK_TUNING_HZ
    settings = _network(spec.address)
    if options.xo_correction_hz:
        settings["xo_correction"] = str(options.xo_correction_hz)
    values = {
        "address": spec.address,
        "bench": re.sub(r"[^A-Za-z0-9 ._-]", "_", bench.name),
        "serial": (options.serial or "").lower(),
        "reference_hz": str(REFERENCE_HZ),
        "shared_clock": "true" if bench.clock == "shared" else "false",
        "wide_tuning": "false" if low_hz <= (bench.carrier_hz or low_hz) <= high_hz else "true",
        "settings": "\n".join(f"fw_setenv {name} {value}" for name, value in settings.items()),
        "edits": "\n".join(f"set_line {name} {value}" for name, value in settings.items()),
    }
    folder = files("firmware_configs") / "pluto"
    return {
        name: Template((folder / name).read_text()).substitute(values).rstrip() + "\n"
        for name in ["fw_setenv.sh", *["edit_config.sh"] * bool(settings)]
    }


def _network(uri: str) -> dict[str, str]:
    """The Pluto's end of its USB network is the bench's address, if that can be a Pluto's own."""
    address = network_address(uri)
    if address is None or address.is_loopback:
        return {}
    subnet, _, number = str(address).rpartition(".")
    return {
        "ipaddr": str(address),
        "ipaddr_host": f"{subnet}.{_HOST_NUMBER + (int(number) == _HOST_NUMBER)}",
        "netmask": "255.255.255.0",
    }
