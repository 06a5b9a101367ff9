"""What tells one Pluto from the next: its board, its factory calibration, and its last program."""

from dataclasses import dataclass
from typing import Literal

from sim_backend.emulators.pluto import names
from testbed.core.radio import Clock
from testbed.core.seeds import generator

REFERENCE_HZ = 40_000_000

_FACTORY_SPREAD_HZ = 500
_SHARE = 0.25
"""Of units that are a Rev B, that have two channels, or that have any one of the leftovers."""
# Asleep, the transceiver takes no other setting, so that comes last.
_LEFTOVERS = (
    (names.POWERDOWN["tx"], "1"),
    (names.POWERDOWN["rx"], "1"),
    (names.CALIBRATION_MODE, "manual_tx_quad"),
    (names.RATE_GOVERNOR, "highest_osr"),
    (names.RF_DC_TRACKING, "0"),
    (names.LOOPBACK, "1"),
    (names.RATE, "2500000"),
    (names.ENSM_MODE, "sleep"),
)


@dataclass(frozen=True)
class Unit:
    """The defaults are a Rev C that has just booted on an external reference."""

    revision: Literal["B", "C"] = "C"
    chip: Literal["ad9363a", "ad9364"] = "ad9363a"
    """What the firmware takes the transceiver for."""
    channels: Literal[1, 2] = 1
    factory_hz: int = REFERENCE_HZ
    """``xo_correction`` at boot. The station's oscillator error is what that leaves uncorrected."""
    serial: str | None = None
    """If not given, it follows from the address, so that no two that are served have the same."""
    leftovers: tuple[tuple[str, str], ...] = ()
    """The attributes that programs have written since it booted."""

    @classmethod
    def drawn(cls, seed: int, station: int, clock: Clock) -> "Unit":
        """A Rev B has no reference input, and no calibration of its crystal."""
        rng = generator(seed, "pluto unit", station)
        older, two_channels, *left = rng.random(2 + len(_LEFTOVERS)) < _SHARE
        leftovers = tuple(one for one, chosen in zip(_LEFTOVERS, left, strict=True) if chosen)
        if older and clock == "free":
            return cls(revision="B", leftovers=leftovers)
        measured_hz = int(rng.integers(-_FACTORY_SPREAD_HZ, _FACTORY_SPREAD_HZ + 1))
        factory_hz = REFERENCE_HZ + measured_hz * (clock == "free")
        return cls(channels=2 if two_channels else 1, factory_hz=factory_hz, leftovers=leftovers)
