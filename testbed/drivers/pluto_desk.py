"""What a bench's Plutos share: names, subnets and USB. It opens no radio."""

import ipaddress
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from testbed.core.config.bench import Bench, RadioSpec
from testbed.core.errors import InputError, abridged
from testbed.drivers.pluto_address import listed, network_address, over_usb
from testbed.drivers.pluto_options import read_options
from testbed.drivers.usb import UsbDevice

_BYTES_PER_SAMPLE = 4
_PORT_RATE_HZ = 13 * 512 * 8000 / _BYTES_PER_SAMPLE
"""USB 2.0 has room for 13 packets of 512 bytes in each of its 8,000 microframes a second."""
_DEPENDABLE_RATE_HZ = 8e6
"""Assumed, of a bus that also carries libiio's requests."""
_LESS = "lower sample_rate_hz, set options.directions to 'tx' or 'rx', or"
_NAMED = 4


@dataclass(frozen=True)
class _Pluto:
    address: str
    computer: str
    """Its node if that is started by hand, and so may be on a computer of its own."""
    serial: str | None
    streams: int
    usb: UsbDevice | None
    subnet: str | None


def check_plutos(bench: Bench, sample_rate_hz: float | None) -> list[str]:
    """Refuses what cannot work, and returns warnings of what may not."""
    nodes = {"server": bench.server} | {f"devices-{k}": s for k, s in enumerate(bench.radios)}
    plutos = [
        _described(spec, bench, spec.node or node)
        for node, spec in nodes.items()
        if spec and spec.driver == "pluto"
    ]
    for serial, same in _sharing(plutos, lambda one: one.serial):
        raise InputError(f"{_named(same)} are one Pluto, with the serial {serial}; list it once")
    warnings = []
    for computer in dict.fromkeys(one.computer for one in plutos):
        here = [one for one in plutos if one.computer == computer]
        warnings += [
            f"the Plutos {_named(same)} are all in {subnet}, where a computer reaches only one of "
            "them over USB; give each its own subnet, or name them as serial=SERIAL"
            for subnet, same in _sharing(here, lambda one: one.subnet)
        ]
        warnings += _of_the_rates(here, sample_rate_hz or 0)
    return warnings


def _described(spec: RadioSpec, bench: Bench, node: str) -> _Pluto:
    options, host = read_options(spec, bench), network_address(spec.address)
    computer = node if node in bench.control.manual_nodes else ""
    usb = None if computer else listed(spec.address, options.serial)
    return _Pluto(
        spec.address,
        computer,
        (options.serial or (usb.serial if usb else "")).lower() or None,
        2 if options.directions == "both" else 1,
        usb,
        str(ipaddress.ip_network((host, 24), False)) if host and not host.is_loopback else None,
    )


def _of_the_rates(plutos: list[_Pluto], rate_hz: float) -> Iterator[str]:
    """Those behind one port surely share it. Those on one bus may, and so may any not listed."""
    for port, same in _sharing(plutos, _root_port):
        if (total_hz := rate_hz * sum(one.streams for one in same)) > _PORT_RATE_HZ:
            raise InputError(
                f"the Plutos {_named(same)} would stream {total_hz / 1e6:g} MS/s through the USB "
                f"port {port}, which carries {_PORT_RATE_HZ / 1e6:.1f} at most; {_LESS} plug them "
                "in without the hub"
            )
    unlisted = [one for one in plutos if not one.usb and (one.subnet or over_usb(one.address))]
    buses = {one.usb.bus for one in plutos if one.usb}
    groups = [[one for one in plutos if one.usb and one.usb.bus == bus] for bus in sorted(buses)]
    same = max(groups, key=lambda group: sum(one.streams for one in group), default=[]) + unlisted
    if same[1:] and (total_hz := rate_hz * sum(one.streams for one in same)) > _DEPENDABLE_RATE_HZ:
        yield (
            f"the Plutos {_named(same)} stream {total_hz / 1e6:g} MS/s together, and one USB bus "
            f"may lose samples above {_DEPENDABLE_RATE_HZ / 1e6:g}; {_LESS} spread them over the "
            "buses that `lsusb -t` shows"
        )


def _root_port(pluto: _Pluto) -> str | None:
    """The kernel names a device BUS-PORT, with .PORT for each hub."""
    return pluto.usb.folder.name.partition(".")[0] if pluto.usb else None


def _sharing(
    plutos: list[_Pluto], what: Callable[[_Pluto], str | None]
) -> list[tuple[str, list[_Pluto]]]:
    groups = defaultdict(list)
    for pluto in plutos:
        groups[what(pluto)].append(pluto)
    return [(shared, same) for shared, same in groups.items() if shared and same[1:]]


def _named(plutos: list[_Pluto]) -> str:
    return abridged([one.address for one in plutos], _NAMED)
