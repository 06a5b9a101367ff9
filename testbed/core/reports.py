"""What the controller and the devices tell each other of a round, beside the air."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from testbed.core.coding import ANALOG, Access, CodingSource
from testbed.core.units import Array

MAX_EXAMPLES = 10**12


@dataclass(frozen=True)
class Outcome:
    """Each device's part in the last committed round for which it encoded."""

    run_id: Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
    rounds: Array
    """int64 ``[devices]``: the round whose memory counts; 0 if there is none."""
    weights: Array
    """``[devices]``."""

    @classmethod
    def at_first(cls, devices: int) -> "Outcome":
        return cls(secrets.token_hex(8), np.zeros(devices, int), np.zeros(devices))

    def after(self, index: int, reports: "Reports", weights: Array) -> "Outcome":
        """A device whose node was lost has not encoded, and keeps the outcome that it had."""
        rounds, parts = self.rounds.copy(), self.weights.copy()
        encoded = [device for holding in reports.holdings for device in holding.devices]
        rounds[list(reports.remembering)], parts[encoded] = index, weights[encoded]
        return Outcome(self.run_id, rounds, parts)


@dataclass(frozen=True)
class Assignment:
    """Make your vector for this round, and encode it."""

    round: int
    model: Array
    collect: bool = False
    """Send it to the controller too."""
    coding: CodingSource = ANALOG
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Holding:
    """What the devices of one node learn from, as that node has read it."""

    devices: list[int]
    sample_counts: list[int]
    """How many samples each of them trains on."""
    sha256: dict[str, str]
    """Of the training split and of the user's code, by name."""


@dataclass(frozen=True)
class Fit:
    """What a user's client tells of its round, beside its vector and its examples."""

    device: int
    loss: float | None
    counted: dict[int, float]
    """The changes of the model's integers, by their place in it."""
    unsigned: list[int]
    """The arrays that it returned with no negative entry."""


@dataclass(frozen=True)
class Evaluation:
    """A client's test of the model on its own data."""

    device: int
    examples: Annotated[int, Meta(ge=0, le=MAX_EXAMPLES)]
    loss: float | None
    metrics: dict[str, float]


@dataclass(frozen=True)
class Reports:
    """What the devices say about their vectors. Arrays start with ``[devices]``."""

    losses: Array
    norms: Array
    access: Access
    length: int
    """Of each device's symbols."""
    symbol_norms: Array
    vectors: Array | None = None
    """Only when asked for, and if no node withholds its own."""
    symbols: Array | None = None
    """Likewise, and only of a coding that is not built in."""
    remembering: tuple[int, ...] = ()
    """Devices whose coding has memory to keep."""
    holdings: tuple[Holding, ...] = ()
    absent: tuple[int, ...] = ()
    """Devices that cannot take part now."""
    events: tuple[str, ...] = ()
    """Who has left or come back since the last reports, and why."""
    bits: Array | None = None
    """For the digital access."""
    fits: tuple[Fit, ...] = ()

    @property
    def planning_norms(self) -> Array:
        """A scheme scales symbols, except energies: the link brings those to full power."""
        return np.nan_to_num(self.norms, posinf=0) if self.access == "energy" else self.symbol_norms

    @property
    def collected(self) -> Array:
        """The symbols, of an assignment that asked for them."""
        symbols = self.vectors if self.symbols is None else self.symbols
        assert symbols is not None
        return symbols


def joined(parts: Sequence[tuple[list[int], Reports]], devices: int) -> Reports:
    """Each node's devices and reports, as one. Those of a node that is missing have zeros."""

    def rows(name: str) -> Any:
        given = [(hosted, vars(reports)[name]) for hosted, reports in parts]
        if any(values is None for _, values in given):
            return None
        whole = np.zeros((devices, *given[0][1].shape[1:]), given[0][1].dtype)
        for hosted, values in given:
            whole[hosted] = values
        return whole

    arrays = "losses", "norms", "symbol_norms", "vectors", "symbols", "bits"
    return replace(
        parts[0][1],
        **{name: rows(name) for name in arrays},
        remembering=tuple(device for _, reports in parts for device in reports.remembering),
        holdings=tuple(holding for _, reports in parts for holding in reports.holdings),
        fits=tuple(fit for _, reports in parts for fit in reports.fits),
    )
