"""Named arrays and some JSON in one safetensors file, with a version and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from testbed.core.errors import InputError
from testbed.core.units import Array

FORMAT_VERSION = 1


def encode(tensors: Mapping[str, Array], state: dict[str, Any]) -> bytes:
    text = json.dumps(state)
    metadata = {"format_version": str(FORMAT_VERSION), "state": text}
    return save(dict(tensors), metadata | {"sha256": _digest(text, tensors)})


def read(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    try:
        with safe_open(path, "numpy") as file:
            metadata, names = file.metadata(), file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
        if (version := metadata["format_version"]) != str(FORMAT_VERSION):
            raise InputError(
                f"{path}: this release reads version {FORMAT_VERSION}, not {version:.20}; "
                "upgrade ota-testbed"
            )
        digest = _digest(metadata["state"], tensors)
        if metadata.get("sha256", digest) != digest:
            raise ValueError("its checksum does not match")
        return tensors, json.loads(metadata["state"])
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from error


def within(tensors: Mapping[str, Array], group: str) -> dict[str, Array]:
    """Those whose names start with ``group.``, without that."""
    named = ((*name.partition("."), values) for name, values in tensors.items())
    return {name: values for first, _, name, values in named if first == group}


def damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path}: damaged ({error}); restore it from a copy, or start a new run")


def _digest(state: str, tensors: Mapping[str, Array]) -> str:
    """Version 1 hashes the optimizer's arrays under their bare names."""
    digest = hashlib.sha256(state.encode())
    bare = {name.removeprefix("optimizer."): values for name, values in tensors.items()}
    for name, values in sorted(bare.items()):
        digest.update(f"{name} {values.dtype} {values.shape}".encode())
        digest.update(values.tobytes())
    return digest.hexdigest()
