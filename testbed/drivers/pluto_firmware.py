"""The files that set a Pluto up for its bench. Nothing here writes a file or touches a radio."""

import re
import shlex
from importlib.resources import files
from string import Template

from testbed.core.config.bench import Bench, RadioSpec
from testbed.drivers.hosted.pluto_device import REFERENCE_HZ
from testbed.drivers.pluto_address import network_address
from testbed.drivers.pluto_options import read_options

_TEMPLATES = ("config.txt", "fw_setenv.sh")
_STOCK_TUNING_HZ = (325e6, 3.8e9)
_HOST_NUMBER = 10


def firmware_files(spec: RadioSpec, bench: Bench) -> dict[str, str]:
    """File names and their text."""
    options = read_options(spec, bench)
    shared = bench.clock == "shared"
    low_hz, high_hz = _STOCK_TUNING_HZ
    values = _network(spec.address) | {
        "address": spec.address,
        # The firmware passes config.txt through a shell, too.
        "bench": re.sub(r"[^A-Za-z0-9 ._-]", "_", bench.name),
        "refclk_source": "external" if shared else "internal",
        "refclk_override": shlex.quote(f"<{REFERENCE_HZ}>") if shared else "",
        "xo_correction": str(options.xo_correction_hz or ""),
        "wide_tuning": "false" if low_hz <= (bench.carrier_hz or low_hz) <= high_hz else "true",
    }
    folder = files("firmware_configs") / "pluto"
    return {name: Template((folder / name).read_text()).substitute(values) for name in _TEMPLATES}


def _network(uri: str) -> dict[str, str]:
    """The Pluto's end of its USB network is the bench's address, if that can be a Pluto's own."""
    address = network_address(uri)
    if address is None or address.is_loopback:
        return {"hostname": "pluto", "ipaddr": "", "ipaddr_host": ""}
    subnet, _, number = str(address).rpartition(".")
    return {
        "hostname": "pluto-" + str(address).replace(".", "-"),
        "ipaddr": str(address),
        "ipaddr_host": f"{subnet}.{_HOST_NUMBER + (int(number) == _HOST_NUMBER)}",
    }
