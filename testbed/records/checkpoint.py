"""Everything that a run needs to go on after a round, in one file that is replaced whole."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from testbed.core.coding import State
from testbed.core.units import Array
from testbed.records import tensor_file

_GROUPS = ("optimizer", "scheme", "planned", "clients")


@dataclass(frozen=True)
class Checkpoint:
    record: dict[str, Any]
    """The round's line of ``rounds.jsonl``, which may not have got there."""
    model: Array
    optimizer: State
    scheme: State
    planned: State
    """What a user's scheme was told in this round, and what it answered."""
    totals: dict[str, Any]
    uplink: dict[str, Any]
    outcome: dict[str, Any] | None = None
    """Which of a coding's memory counts. The memory itself is with the nodes."""
    clients: State = field(default_factory=dict)
    """What it takes to ask a user's clients for this round again."""

    @property
    def round(self) -> int:
        return self.record["round"]

    def encode(self) -> bytes:
        fields = dict(vars(self))
        tensors = {"model": fields.pop("model")}
        for group in _GROUPS:
            tensors |= {f"{group}.{name}": values for name, values in fields.pop(group).items()}
        return tensor_file.encode(
            tensors, {key: one for key, one in fields.items() if one is not None}
        )

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        tensors, state = tensor_file.read(path)
        try:
            groups = {group: tensor_file.within(tensors, group) for group in _GROUPS}
            return cls(model=tensors["model"], **groups, **state)
        except (KeyError, TypeError) as error:
            raise tensor_file.damaged(path, error) from error
