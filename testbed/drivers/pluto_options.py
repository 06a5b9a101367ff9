"""What a bench may say about a Pluto: its address and the driver's options."""

import ipaddress
import re
from typing import Annotated, Literal, Self

from pydantic import model_validator

from testbed.core.config.bench import Bench, RadioSpec
from testbed.core.config.fields import AnyCase, Number, Section, Whole, setting
from testbed.core.config.reading import validate
from testbed.core.errors import InputError

_NETWORK_URI = re.compile(r"ip:([0-9.]+)(?::([1-9][0-9]{0,4}))?")
_USB_URI = re.compile(r"usb:[0-9]+\.[0-9]+(\.[0-9]+)?")
_MAX_PORT = 65535


class PlutoOptions(Section):
    streaming: Annotated[Literal["gr-iio", "pyadi"], AnyCase] = setting(
        "gr-iio", "Through a 'gr-iio' flowgraph, or directly through 'pyadi'."
    )
    python: str | None = setting(None, "GNU Radio's interpreter, for gr-iio; found if not given.")
    directions: Annotated[Literal["both", "tx", "rx"], AnyCase] = setting(
        "both", "Streaming only 'tx' or 'rx' halves the load on USB and the computer."
    )
    buffer_s: Number = setting(
        0.008, "A buffer's length, rounded down to 1,024 samples.", ge=0.002, le=0.5
    )
    kernel_buffers: Whole = setting(
        7, "Buffers queued in the radio; the computer may pause for all but one.", ge=2, le=64
    )
    lead_s: Number = setting(
        0.1, "From now to a shot: the queues, and the control plane's round trip.", gt=0, le=60
    )
    timeout_s: Number = setting(5.0, "How long the radio may stay silent.", ge=0.5, le=600)
    xo_correction_hz: Whole | None = setting(
        None, "The crystal's true frequency, on a free clock.", ge=39_992_000, le=40_008_000
    )

    @property
    def queue_s(self) -> float:
        """The most that lies between a count and the antenna: the kernel's buffers and ours."""
        return (self.kernel_buffers + 1) * self.buffer_s

    @model_validator(mode="after")
    def _lead_covers_the_queues(self) -> Self:
        # A shot is planned from the server's receive count, which is up to a buffer behind.
        shortest_s = round(self.queue_s + self.buffer_s, 9)
        if self.lead_s < shortest_s:
            raise ValueError(
                f"lead_s must be at least (kernel_buffers + 2) x buffer_s = {shortest_s:g}"
            )
        return self


def read_options(spec: RadioSpec, bench: Bench) -> PlutoOptions:
    """Also refuses every address that libiio would look for instead of connecting to."""
    name = f"Pluto {spec.address!r:.60}"
    options = validate(PlutoOptions, spec.options, lambda _location: f"{name}, options")
    if _USB_URI.fullmatch(spec.address):
        if options.streaming == "gr-iio":
            raise InputError(
                f"{name}: gr-iio opens a second connection, which a usb: address does not allow; "
                "give the radio's ip: address, or set options.streaming = 'pyadi'"
            )
    elif network_address(spec.address) is None:
        raise InputError(
            f"{name}: write the address as ip:A.B.C.D, ip:A.B.C.D:PORT or "
            "usb:BUS.DEVICE.INTERFACE; names and empty addresses make libiio search for radios"
        )
    if options.xo_correction_hz and bench.clock == "shared":
        raise InputError(
            f"{name}: options.xo_correction_hz would pull this radio off the shared reference; "
            "remove it, or set clock = 'free'"
        )
    return options


def network_address(uri: str) -> ipaddress.IPv4Address | None:
    match = _NETWORK_URI.fullmatch(uri)
    if not match or int(match[2] or 0) > _MAX_PORT:
        return None
    try:
        address = ipaddress.IPv4Address(match[1])
    except ValueError:
        return None
    return (
        None if address.is_unspecified or address.is_multicast or address.is_reserved else address
    )
