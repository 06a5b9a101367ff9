"""What a bench may say about a USRP: its address and its options."""

import ipaddress
import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from testbed.core.config.bench import RadioSpec
from testbed.core.config.fields import AnyCase, Number, Section, Switch, Whole, setting
from testbed.core.config.reading import validate
from testbed.core.errors import InputError

Source = Annotated[Literal["internal", "external", "gpsdo"], AnyCase]
TimeSource = Annotated[Literal["none", "internal", "external", "gpsdo"], AnyCase]
Channel = Annotated[Whole, Field(ge=0, le=3)]

_IDENTIFIED_BY = {"b200": ("serial",), "usrp2": ("addr",), "x300": ("addr", "resource")}
_ARGUMENT = re.compile(r"\s*([a-z_]+)\s*=\s*([\w./:+-]+)\s*", re.ASCII)


class UsrpOptions(Section):
    python: str | None = setting(None, "GNU Radio's interpreter; found if not given.")
    clock_source: Source | None = setting(
        None, "The 10 MHz reference; 'external' on a shared clock, else 'internal'."
    )
    time_source: TimeSource = setting(
        "none",
        "A PPS that all radios share, 'external' or 'gpsdo'; with 'none', ranging aligns them.",
    )
    tx_channel: Channel = setting(0, "The channel that transmits.")
    rx_channels: tuple[Channel, ...] = setting((0,), "The channels that receive.", min_length=1)
    tx_antenna: str | None = setting(None, "The transmit port; UHD's choice if not given.")
    rx_antenna: str | None = setting(None, "The receive port; UHD's choice if not given.")
    tx_subdev: str | None = setting(None, "UHD's transmit subdevice specification.")
    rx_subdev: str | None = setting(None, "UHD's receive subdevice specification.")
    receive_only: Switch = setting(False, "Never key the transmitter, not even to warm it up.")
    lo_offset_hz: Number = setting(
        0.0, "Tunes the oscillator, and its leakage, away from the carrier.", ge=-2e7, le=2e7
    )
    rx_full_scale_dbm: Number = setting(
        -10.0, "Nominal input power of a full-scale sample at 0 dB of gain.", ge=-100, le=40
    )
    lead_s: Number | None = setting(
        None, "How far ahead a shot is scheduled; found if not given.", ge=0.01, le=10
    )
    timeout_s: Number = setting(10.0, "How long a call to UHD may take.", gt=0, le=600)

    @property
    def pps(self) -> bool:
        """A radio's internal PPS is its own, and aligns it with no other."""
        return self.time_source in ("external", "gpsdo")

    @model_validator(mode="after")
    def _channels_differ(self) -> Self:
        if len(set(self.rx_channels)) < len(self.rx_channels):
            raise ValueError("rx_channels must name each channel once")
        return self


def read_options(spec: RadioSpec) -> UsrpOptions:
    return validate(UsrpOptions, spec.options, lambda _: f"options of USRP {spec.address}")


def read_address(address: str) -> dict[str, str]:
    """UHD's device arguments, if they name one radio. Given less, UHD searches the network."""
    matches = [_ARGUMENT.fullmatch(part) for part in address.split(",")]
    arguments = {match[1]: match[2] for match in matches if match}
    identifiers = _IDENTIFIED_BY.get(arguments.get("type", ""), ())
    if (
        len(arguments) < len(matches)
        or not any(key in arguments for key in identifiers)
        or not all(_is_one_host(value) for key, value in arguments.items() if key.endswith("addr"))
    ):
        raise InputError(
            f"USRP address {address!r} does not name exactly one radio, and nothing is ever "
            "discovered; write 'type=b200,serial=SERIAL' (B2xx), 'type=usrp2,addr=IP' (N210) or "
            "'type=x300,addr=IP' (X310)"
        )
    return arguments


def _is_one_host(text: str) -> bool:
    try:
        address = ipaddress.IPv4Address(text)
    except ValueError:
        return False
    return not (address.is_multicast or address.is_unspecified or text.endswith(".255"))
