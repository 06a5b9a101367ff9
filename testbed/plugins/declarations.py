"""What a scheme, coding or channel may declare beside its protocol. The defaults are here alone."""

from dataclasses import dataclass

from testbed import plugins
from testbed.core.channel import Channel
from testbed.core.coding import Coding
from testbed.core.scheme import Transport
from testbed.core.units import Array


@dataclass(frozen=True)
class Declared:
    transport: Transport | None
    """None for a function, whose scheme has to be made to tell. A class is a coding to be made
    with the experiment's options."""
    steers: bool
    """An array is aimed anew in every round, and devices count by their samples."""
    per_subcarrier: bool
    """It is told each subcarrier's gain, and may plan for each."""


def declared_by(scheme: str) -> Declared:
    return declared_on(plugins.load("schemes", scheme))


def declared_on(scheme: object) -> Declared:
    """A class or function that makes schemes, or one that it has made."""
    transport = getattr(scheme, "transport", None)
    return Declared(
        None if isinstance(transport, property) else transport,
        steers=bool(getattr(scheme, "steers", False)),
        per_subcarrier=bool(getattr(scheme, "per_subcarrier", False)),
    )


def gives_signs_only(coding: Coding) -> bool:
    """Its estimate is a vote, whose size says nothing."""
    return bool(getattr(coding, "signs_only", False))


@dataclass(frozen=True)
class DeclaredOfChannel:
    snapshots: int | None
    """It has only so many rounds."""
    surveyed: tuple[Array, float] | None
    """The average power gains and the Rician factor that schemes are to be told."""


def declared_of_channel(channel: Channel) -> DeclaredOfChannel:
    return DeclaredOfChannel(
        getattr(channel, "snapshots", None), getattr(channel, "surveyed", None)
    )
