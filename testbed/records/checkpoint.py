"""Everything that a run needs to go on after a round, in one file that is replaced whole."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from testbed.core.errors import InputError
from testbed.core.units import Array

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    record: dict[str, Any]
    """The round's line of ``rounds.jsonl``, which may not have got there."""
    model: Array
    optimizer: dict[str, Array]
    totals: dict[str, Any]
    uplink: dict[str, Any]

    @property
    def round(self) -> int:
        return self.record["round"]

    def encode(self) -> bytes:
        tensors = {f"optimizer.{key}": value for key, value in self.optimizer.items()}
        state = json.dumps({"record": self.record, "totals": self.totals, "uplink": self.uplink})
        metadata = {"format_version": str(FORMAT_VERSION), "state": state}
        metadata["sha256"] = _digest(state, {"model": self.model} | self.optimizer)
        return save({"model": self.model} | tensors, metadata)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        try:
            with safe_open(path, "numpy") as file:
                metadata, names = file.metadata(), file.keys()
                tensors = {name.removeprefix("optimizer."): file.get_tensor(name) for name in names}
            if (version := metadata["format_version"]) != str(FORMAT_VERSION):
                raise InputError(
                    f"{path}: this release reads version {FORMAT_VERSION}, not {version:.20}; "
                    "upgrade ota-testbed"
                )
            digest = _digest(metadata["state"], tensors)
            if metadata.get("sha256", digest) != digest:
                raise ValueError("its checksum does not match")
            model = tensors.pop("model")
            return cls(model=model, optimizer=tensors, **json.loads(metadata["state"]))
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path}: damaged ({error}); restore it from a copy, or start a new run"
            ) from error


def _digest(state: str, tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256(state.encode())
    for name, values in sorted(tensors.items()):
        digest.update(f"{name} {values.dtype} {values.shape}".encode())
        digest.update(values.tobytes())
    return digest.hexdigest()
