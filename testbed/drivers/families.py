"""The families of radios that the drivers know, and how a bench usually sets each."""

from dataclasses import dataclass
from typing import Any, Literal

Family = Literal["Pluto", "B2xx", "N2xx or X3xx"]
"""Radios of one family have one scale of gain, so one cap holds for all of them."""


@dataclass(frozen=True)
class Usual:
    """The gains put three radios at full power near -20 dBFS, through about 40 dB of loss."""

    driver: str
    timing: str
    tx_gain_db: float
    rx_gain_db: float
    server_options: dict[str, Any]
    device_options: dict[str, Any]


USUAL: dict[Family, Usual] = {
    "Pluto": Usual("pluto", "ranged", -10.0, 30.0, {"directions": "rx"}, {"directions": "tx"}),
    "B2xx": Usual("usrp", "timed", 65.0, 30.0, {"receive_only": True}, {}),
    "N2xx or X3xx": Usual("usrp", "timed", 15.0, 14.0, {"receive_only": True}, {}),
}
