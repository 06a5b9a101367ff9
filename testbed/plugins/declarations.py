"""What a part may declare beside its protocol. The defaults are here alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from testbed import plugins
from testbed.core.channel import Channel
from testbed.core.coding import Coding
from testbed.core.scheme import Scheme, Transport
from testbed.core.task import LocalTraining, Task
from testbed.core.units import Array

F = TypeVar("F", bound=Callable[..., object])


@dataclass(frozen=True)
class Declared:
    transport: Transport | None
    """None for a function, whose scheme has to be made to tell. A class is a coding to be made
    with the experiment's options."""
    steers: bool
    """An array is aimed anew in every round, and it weighs the devices by their samples itself."""
    per_subcarrier: bool
    """It is told each subcarrier's gain, and may plan for each."""
    evens_out: bool
    """Those that it schedules get the same mean weight, however unequal their channels."""


def declared_by(scheme: str) -> Declared:
    return declared_on(plugins.load("schemes", scheme))


def declared_on(scheme: object) -> Declared:
    """A class or function that makes schemes, or one that it has made."""
    transport = getattr(scheme, "transport", None)
    return Declared(
        None if isinstance(transport, property) else transport,
        steers=bool(getattr(scheme, "steers", False)),
        per_subcarrier=bool(getattr(scheme, "per_subcarrier", False)),
        evens_out=bool(getattr(scheme, "evens_out", False)),
    )


def evens_out(make: F) -> F:
    """Declares that of a function which makes schemes."""
    vars(make)["evens_out"] = True
    return make


def gives_signs_only(coding: Coding) -> bool:
    """Its estimate is a vote, whose size says nothing."""
    return bool(getattr(coding, "signs_only", False))


def participation_of(scheme: Scheme, devices: int) -> Array | None:
    """Each device's mean weight, if that is fixed in advance. They add up to 1."""
    given = getattr(scheme, "participation", None)
    return given if isinstance(given, np.ndarray) and given.shape == (devices,) else None


def own_training(task: Task) -> Callable[[LocalTraining], object] | None:
    return getattr(task, "train", None)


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
