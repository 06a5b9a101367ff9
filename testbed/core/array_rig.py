"""The ArrayRig interface: a stage, and a way to hear the devices on each of its antennas."""

from dataclasses import dataclass
from typing import Protocol

from testbed.core.units import Array


@dataclass(frozen=True)
class ArraySounding:
    """On radios, each sounding turns each device by an unknown phase of its own, the same on all
    antennas, and each antenna has a receive chain of fixed, unknown gain and phase."""

    channels: Array
    """Estimates of h, complex ``[devices, antennas]``; weak ones too, noisy as they are."""
    error_powers: Array
    """The expected squared error of a device's estimates, ``[devices]``."""


class ArrayRig(Protocol):
    """Its stage is homed, or its fixed antennas are in place. Positions are ``[antennas]``."""

    @property
    def positions_m(self) -> Array:
        """As read back."""

    def move_to(self, positions_m: Array) -> Array:
        """Move, settle, and return the positions read back. A fading channel ages meanwhile."""

    def travel_s(self, start_m: Array, end_m: Array) -> float: ...

    def sound(self, round_index: int | None) -> ArraySounding:
        """``None`` is a survey, for which a simulated channel's fading is switched off."""

    def sound_fade(self, index: int) -> ArraySounding:
        """A survey in one of a simulated channel's independent fades, none of them a round's."""
