"""The Coding interface: which symbols carry a device's vector, and how their sum is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from testbed.core.seeds import generator
from testbed.core.units import Array

Access = Literal["coherent", "energy", "exact", "orthogonal", "digital"]
"""What the link makes of the devices' symbols s_m, given a plan's weights w_m.

- ``coherent``: the sum of w_m s_m, plus noise.
- ``energy``: the same for energies s_m >= 0, on average over random phases, plus the noise's
  energy.
- ``exact``: the sum of w_m s_m, over the control plane.
- ``orthogonal``: each s_m plus noise, from a slot of its own.
- ``digital``: each s_m exactly. Its slot is modelled, as its bits over the plan's rate: they take
  the control plane, and no code is sent.
"""
IN_TURNS: tuple[Access, ...] = ("orthogonal", "digital")
OVER_CONTROL_PLANE: tuple[Access, ...] = ("exact", "digital")

State = Mapping[str, Array]
"""Named arrays that go in and come out. A name that does not come out keeps its value."""


@dataclass(frozen=True)
class CodingContext:
    """What every device and the server know alike."""

    round: int
    """Counted from 1."""
    dimension: int
    """The length of a device's vector."""
    seed: int
    """The experiment's seed, for what is to be drawn once for a whole run."""
    subcarriers: int
    """The link fills whole OFDM symbols of this width."""

    def generator(self, *indices: int) -> np.random.Generator:
        """A generator that is the same on every device and the server in this round. An index, such
        as a device, gives another."""
        return generator(self.seed, "coding", self.round, *indices)


@dataclass(frozen=True)
class Sender:
    """What one device alone knows when it encodes."""

    device: int
    """The device's id, from 0."""
    memory: State = field(default_factory=dict)
    """What ``encode`` remembered in the last finished round of this device; empty at first."""
    last_weight: float = 0.0
    """Its weight in that round's sum: 0 if it stayed silent."""
    secret: int | None = field(default=None, repr=False)
    """Seeds ``generator``. It is new each time on a node that you start by hand."""

    def generator(self, context: CodingContext) -> np.random.Generator:
        """For draws that the server must not know. On the nodes that the controller starts, it
        follows the experiment's seed. It is not cryptographic."""
        return generator(self.secret or context.seed, "sender", context.round, self.device)


@dataclass(frozen=True)
class Encoded:
    """What ``Coding.encode`` returns."""

    symbols: Array
    """Real ``[length]``, of one length for all devices in a round."""
    memory: State = field(default_factory=dict)
    """What the device is to remember, if this round is finished. It never leaves its node."""
    norm: float | None = None
    """A bound to report in place of the amplitudes' norm: |s|, or of energies sqrt(sum of s)."""
    bits: float | None = None
    """What the symbols take to write down, for the digital access."""


class Coding(Protocol):
    """Turns a device's vector into symbols, and what the server receives into an estimate.

    A scheme names it as its ``transport``, and a run makes it as ``Coding(**coding_options)``. Its
    arguments are read-only, and it keeps no state on itself. It may declare ``signs_only = True``
    if its estimate is a vote, whose size says nothing.
    """

    @property
    def access(self) -> Access:
        """What the link is to do with the symbols."""

    def encode(self, vector: Array, sender: Sender, context: CodingContext) -> Encoded:
        """Runs on each device before the plan is made. ``vector`` is float32 ``[dimension]``."""

    def decode(self, received: Array, weights: Array, context: CodingContext) -> Array:
        """The estimate ``[dimension]`` from the sum ``[length]``; ``weights`` is ``[devices]``.

        Devices that take turns are received apart and unweighted, ``[devices, length]``.
        """


@dataclass(frozen=True)
class CodingSource:
    """By which a node finds the coding."""

    name: str = "coherent"
    """A built-in transport, or the scheme whose ``transport`` is a coding of its own."""
    sha256: str | None = None
    """Of that scheme's file."""
    signature: tuple[float, ...] = ()
    """Of what its coding does in the controller's process."""


ANALOG = CodingSource()
