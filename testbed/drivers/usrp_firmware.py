"""Settings for the computer that a USRP is plugged into. Nothing is written or flashed here."""

import ipaddress
from importlib import resources
from string import Template

from testbed.core.config.bench import Bench, RadioSpec
from testbed.drivers.usrp_options import read_address, read_options

# No less than UHD asks the kernel for on any of these radios.
_RECEIVE_BYTES = 50_000_000
_SEND_BYTES = 33_554_432


def firmware_files(spec: RadioSpec, bench: Bench) -> dict[str, str]:
    """File names and their text. Of the bench's text only a parsed IP address gets into them."""
    arguments = read_address(spec.address)
    read_options(spec)
    names = ["limits.conf"]
    values: dict[str, object] = {}
    if arguments["type"] == "b200":
        names.append("udev.rules")
    elif "addr" in arguments:
        radio = ipaddress.IPv4Interface(f"{arguments['addr']}/24")
        host = next(address for address in radio.network.hosts() if address != radio.ip)
        names += ["sysctl.conf"] if radio.ip.is_loopback else ["sysctl.conf", "network.sh"]
        values = {
            "addr": radio.ip,
            "host_address": f"{host}/24",
            "receive_bytes": _RECEIVE_BYTES,
            "send_bytes": _SEND_BYTES,
        }
    templates = resources.files("firmware_configs") / "usrp"
    return {name: Template((templates / name).read_text()).substitute(values) for name in names}
